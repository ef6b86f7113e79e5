"""The global signal on any channels, from Python."""

from collections import deque
from collections.abc import Mapping
from functools import cache, cached_property

import numpy as np
from numpy.typing import ArrayLike

from fastsim.errors import InputError, check_count
from fastsim.kernels.padding import pad
from fastsim.observations.units import plain_numbers
from fastsim.probes.global_signal import physics
from fastsim.probes.global_signal.kernels import fill_signal, fill_spectrum, fill_trough
from fastsim.probes.global_signal.recipe import FOREGROUND_PARAMETERS, TANH_PARAMETERS, GlobalRecipe
from fastsim.probes.global_signal.systematics import log_polynomial_terms, radiometer_fraction, sky_terms

_PARAMETERS = TANH_PARAMETERS | FOREGROUND_PARAMETERS
_RANGES = [parameter.limits for parameter in _PARAMETERS.values()]
_LIMITS = np.array(_RANGES).T
_DEFAULTS = {name: field.default for name, field in GlobalRecipe.model_fields.items()}
_HEIGHTS = tuple(float(_DEFAULTS[name]) for name in ("lyman_alpha_height", "heating_height_k", "ionised_height"))
_CUBIC_LAYOUT = (
    len(TANH_PARAMETERS),
    True,
)  # for `fill_spectrum`: a0 follows the signal's parameters, and is a logarithm
_NO_OWN_FOREGROUND = np.empty((0, 0))
_BLOCK_ROWS = 64  # whose signal stays in the CPU's cache
_rate_lines = cache(physics.rate_lines)
_bands: "deque[tuple[bytes, Band]]" = deque(maxlen=8)


class Band:
    """Channels, with all that the kernels need to know about them."""

    def __init__(self, frequency_mhz: np.ndarray) -> None:
        least, most = physics.BAND_LIMITS_MHZ
        if not frequency_mhz.size or not ((frequency_mhz >= least) & (frequency_mhz <= most)).all():
            raise InputError(f"frequency_mhz must lie within the model's range, {least:.1f} to {most:.1f} MHz")
        self.frequency_mhz = frequency_mhz
        self._background = pad(physics.background(frequency_mhz))
        self._padded_mhz = pad(frequency_mhz, np.float64)

    def _output(self, params: np.ndarray, out: np.ndarray | None) -> np.ndarray:
        return np.empty((len(params), len(self.frequency_mhz)), np.float32) if out is None else out

    def signal(self, params: np.ndarray, heights: tuple[float, ...], out: np.ndarray | None = None) -> np.ndarray:
        out = self._output(params, out)
        fill_signal(params, heights, self._background, _rate_lines(), out)
        return out

    def trough(self, params: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        out = self._output(params, out)
        fill_trough(params, self._padded_mhz, out)
        return out

    @cached_property
    def width_hz(self) -> float:
        """Of evenly spaced channels, and 0 for others."""
        steps_hz = np.abs(np.diff(self.frequency_mhz)) * 1e6
        return float(steps_hz.mean()) if steps_hz.size and np.ptp(steps_hz) < 1e-2 * steps_hz.mean() else 0.0

    @cached_property
    def cubic_terms(self) -> tuple[np.ndarray, ...]:
        return sky_terms(log_polynomial_terms(self.frequency_mhz, 3))


def band(frequency_mhz: ArrayLike) -> Band:
    """The Band of these frequencies. The last few are kept, and found by comparing bytes, which beats hashing them."""
    values = np.asarray(plain_numbers(frequency_mhz, "frequency_mhz"), np.float64)
    if values.ndim > 1:
        raise InputError(f"frequency_mhz must have one axis, not shape {values.shape}")
    key = values.tobytes()
    for known, channels in tuple(_bands):
        if known == key:
            return channels
    _bands.appendleft((key, channels := Band(np.frombuffer(key))))
    return channels


def _columns(params: Mapping[str, ArrayLike], names: Mapping[str, object]) -> np.ndarray:
    if not _PARAMETERS.keys() >= set(params.keys()):
        unknown = next(name for name in params if name not in _PARAMETERS)
        raise InputError(f"params: unknown parameter {unknown!r}; the model has {', '.join(names)}")
    try:
        values = [params[name] for name in names]
        if all(
            isinstance(v, float | int) and low <= v <= high for v, (low, high) in zip(values, _RANGES, strict=False)
        ):
            return np.array([values], np.float64)
        columns = (np.atleast_1d(plain_numbers(params[name], name)) for name in names)
        table = np.stack(np.broadcast_arrays(*columns), axis=-1, dtype=np.float64)
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"params: {error.args[0]} is missing; the model needs {', '.join(names)}") from None
    except (ValueError, TypeError):
        table = np.empty(0)
    if table.ndim != 2:
        raise InputError("params: each value must be a number, or an array of one axis and the same length")
    inside = (table >= _LIMITS[0, : len(names)]) & (table <= _LIMITS[1, : len(names)])
    if not inside.all():
        row, column = np.argwhere(~inside)[0]
        low, high = _RANGES[column]
        raise InputError(f"params: {list(names)[column]} is {table[row, column]:g}; it must be {low:g} to {high:g}")
    return table


def global_signal(params: Mapping[str, ArrayLike], frequency_mhz: ArrayLike) -> np.ndarray:
    """The global 21-cm signal of the tanh model of ARES.

    Parameters
    ----------
    params : mapping
        J_z0, J_dz, T_z0, T_dz, X_z0 and X_dz, each a number or an array of shape (rows,). Foreground terms are ignored.
    frequency_mhz : array, shape (channels,)
        Any frequencies from 14.1 to 236.7 MHz.

    Returns
    -------
    ndarray, shape (rows, channels)
        The brightness temperature in K, as float32.

    Examples
    --------
    >>> params = {"J_z0": [15, 20], "J_dz": 3.3, "T_z0": 9.8, "T_dz": 2.8, "X_z0": 8.7, "X_dz": 2.8}
    >>> signal_k = fastsim.global_signal(params, np.linspace(20, 220, 256))
    >>> signal_k.shape, bool(signal_k.min() < -0.1)
    ((2, 256), True)
    """
    return band(frequency_mhz).signal(_columns(params, TANH_PARAMETERS), _HEIGHTS)


def global_spectrum(
    params: Mapping[str, ArrayLike], frequency_mhz: ArrayLike, *, hours: float | None = None, seed: int = 0
) -> np.ndarray:
    """What a radiometer records: the tanh signal plus a foreground, and perhaps noise.

    Parameters
    ----------
    params : mapping
        As for `global_signal`, and a0 to a3: log10 T is the sum of a_i log10(nu / 80 MHz)^i.
    frequency_mhz : array, shape (channels,)
        In MHz. For noise they must be evenly spaced, and channels are as wide as that spacing.
    hours : float, optional
        The integration time. Without it there is no noise.
    seed : int
        Of the noise.

    Returns
    -------
    ndarray, shape (rows, channels)
        In K, as float64.

    Examples
    --------
    >>> params = {"J_z0": 18, "J_dz": 3.3, "T_z0": 9.8, "T_dz": 2.8, "X_z0": 8.7, "X_dz": 2.8}
    >>> params |= {"a0": 3.3, "a1": -2.4, "a2": -0.08, "a3": 0.028}
    >>> fastsim.global_spectrum(params, [80, 81], hours=1000)[0].round().tolist()
    [1995.0, 1937.0]
    """
    channels, table = band(frequency_mhz), _columns(params, _PARAMETERS)
    noise_fraction, seed = 0.0, check_count("the seed", seed, 0, 2**63 - 1)
    if (hours := plain_numbers(hours, "hours")) is not None:
        if not (hours > 0 and channels.width_hz):
            raise InputError("noise needs hours above 0 and evenly spaced frequency_mhz")
        noise_fraction = radiometer_fraction(channels.width_hz, hours)
    out = np.empty((len(table), len(channels.frequency_mhz)))
    for first in range(0, len(table), _BLOCK_ROWS):
        rows = slice(first, first + _BLOCK_ROWS)
        signal = channels.signal(table[rows], _HEIGHTS)
        noise = noise_fraction, seed, first
        fill_spectrum(table[rows], _CUBIC_LAYOUT, channels.cubic_terms, signal, _NO_OWN_FOREGROUND, *noise, out[rows])
    return out
