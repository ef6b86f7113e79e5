"""A user's function as the signal or the foreground."""

import time

import numpy as np

from fastsim.errors import InputError
from fastsim.observations.units import plain_numbers, unit_of_array
from fastsim.probes.global_signal.recipe import GlobalRecipe
from fastsim.recipes.functions import UserFunction

# No model of the signal comes near this in most of its prior, so one that does is in mK.
MOST_TYPICAL_SIGNAL_K = 10
_TRIAL_ROWS = 16
_SAME_RESULT = 1e-5  # of the peak: threads may add up in another order
_TRIAL_BASES = 3  # places from which each parameter is moved, to see whether it matters


class SpectrumFunction:
    """The function of one key of a recipe, whose every result is checked."""

    def __init__(self, recipe: GlobalRecipe, key: str) -> None:
        self._function, self._is_signal = UserFunction(key, recipe.given(key)), key == "signal"
        self._prior, self.name, self.digest = recipe.prior, self._function.name, self._function.digest
        self._columns = {name: self._prior.names.index(name) for name in recipe.own_parameters()}

    def _result(self, params: np.ndarray, frequency_mhz: np.ndarray) -> object:
        return self._function({name: params[:, column] for name, column in self._columns.items()}, frequency_mhz)

    def _in_kelvin(self, result: object, shape: tuple[int, ...]) -> np.ndarray:
        try:
            values = np.asarray(plain_numbers(result, f"the result of {self.name}", "K"))
        except (TypeError, RuntimeError, ValueError) as error:
            if isinstance(error, InputError):
                raise
            raise InputError(f"{self.name} must return a NumPy array: {error}") from None
        if values.dtype.kind not in "fiu":
            found = "None" if result is None else f"{values.dtype} values"
            raise InputError(f"{self.name} must return real numbers in K, and returned {found}")
        if values.shape != shape:
            raise InputError(
                f"{self.name} returned shape {values.shape} for {shape[0]} rows of {shape[1]} channels, and must "
                "return (rows, channels); each parameter is an array, so index it as params[name][:, None]"
            )
        return values

    def fill(self, params: np.ndarray, frequency_mhz: np.ndarray, out: np.ndarray) -> np.ndarray:
        """Fill `out`, (rows, channels), in K."""
        if not len(out):
            return out
        values = self._in_kelvin(self._result(params, frequency_mhz), out.shape)
        with np.errstate(over="ignore"):
            out[:] = values
        # Two passes that make no array find any NaN, any infinity, and any sky that is not positive.
        least = -np.inf if self._is_signal else 0
        if not (out.min() > least and out.max() < np.inf):
            row, channel = np.argwhere(~((out > least) & (out < np.inf)))[0]
            place = ", ".join(f"{name} = {params[row, column]:.6g}" for name, column in self._columns.items())
            needed = "finite" if self._is_signal else "finite and positive"
            raise InputError(
                f"{self.name} returned {values[row, channel]:g} at {frequency_mhz[channel]:.6g} MHz for {place}; "
                f"it must be {needed} everywhere in the priors"
            )
        return out

    def _spectra(self, scaled: np.ndarray, frequency_mhz: np.ndarray) -> np.ndarray:
        return self.fill(self._prior.all_parameters(scaled), frequency_mhz, np.empty((len(scaled), len(frequency_mhz))))

    def _trial_places(self, count: int) -> np.ndarray:
        return np.random.default_rng(0).random((count, len(self._prior.free_names)))

    def tried(self, frequency_mhz: np.ndarray) -> float:
        """Raise InputError, before anything is written, for a fault that a few rows show. Returns the seconds a row."""
        places = self._trial_places(_TRIAL_ROWS)
        first = self._spectra(places, frequency_mhz)
        peak_k = np.median(np.abs(first).max(axis=1))
        started = time.perf_counter()  # a first call may load an emulator
        result = self._result(self._prior.all_parameters(places), frequency_mhz)
        seconds = (time.perf_counter() - started) / _TRIAL_ROWS
        if not np.allclose(self._in_kelvin(result, first.shape), first, rtol=0, atol=_SAME_RESULT * peak_k):
            raise InputError(
                f"{self.name} gives other values at each call, and a row must follow from its parameters alone; "
                "turn off its dropout or noise, or make its seed a parameter"
            )
        if self._is_signal and peak_k > MOST_TYPICAL_SIGNAL_K and unit_of_array(result) is None:
            raise InputError(
                f"{self.name} typically reaches {peak_k:.3g}, which looks like mK; return K, or an astropy Quantity"
            )
        return seconds

    def names_in_use(self, frequency_mhz: np.ndarray) -> list[str]:
        """The user's free parameters that change its result."""
        free = self._prior.free_names
        bases, targets = np.split(self._trial_places(2 * _TRIAL_BASES), 2)
        before, names = self._spectra(bases, frequency_mhz), []
        for name in (name for name in self._columns if name in free):
            moved = np.where(np.array(free) == name, targets, bases)
            if not np.array_equal(self._spectra(moved, frequency_mhz), before):
                names.append(name)
        return names
