"""Signals that a user has computed already, such as a published training set. A *line* is one of them."""

import hashlib
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from fastsim.cache import build_once, shared_array
from fastsim.errors import InputError
from fastsim.names import known_name
from fastsim.observations.columns import Column, Table, array_column, listed, only_column, without
from fastsim.observations.files import naming, read_table
from fastsim.observations.frequencies import axis_columns, frequency_mhz
from fastsim.observations.units import converted, without_brackets
from fastsim.probes.global_signal.own_functions import MOST_TYPICAL_SIGNAL_K
from fastsim.probes.global_signal.recipe import GlobalRecipe
from fastsim.progress import say
from fastsim.recipes import designs

_ROUNDING = 1e-6  # of a parameter that was saved in float32
_RINGING = 0.01  # of a signal's peak; a spline overshoots a jump by a tenth of it
_BLOCK_LINES = 1024
_BAND_ROUNDING_MHZ = 1e-3
_LAYOUT = "it needs the frequencies or redshifts, the signals as (lines, channels), and a list for each parameter"


def _signals_k(column: Column, values: np.ndarray, channels: int) -> np.ndarray:
    values = values if values.shape[1] == channels else values.T
    if not (is_finite := np.isfinite(values).all(axis=1)).all():
        raise ValueError(f"{column.name!r} is not finite in line {is_finite.argmin()}")
    if column.unit:
        return converted(values, column.unit, "K")
    if np.median(np.abs(values).max(axis=1)) > MOST_TYPICAL_SIGNAL_K:
        raise ValueError(f"{column.name!r} looks like mK, and states no unit; name it signal_mK, or give it in K")
    return values


def _parameter_columns(table: Table, matrix: Column, lines: int) -> list[Column]:
    """Those of an array of (lines, parameters), which a list of text must name."""
    values = matrix.read()
    values = values if len(values) == lines else values.T
    if not (names := next((c.labels for c in table.columns if len(c.labels) == values.shape[1]), None)):
        raise ValueError(f"{matrix.name!r} does not name its parameters; add a list of names, or save each on its own")
    return [array_column(name, column) for name, column in zip(names, values.T, strict=True)]


def _contents(table: Table) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    """The frequencies in MHz, the signals in K, (lines, channels), and each parameter's values, (lines,)."""
    values = {column: column.read() for column in table.columns if not column.labels}
    shapes = {column: each.shape for column, each in values.items()}
    matrices = [column for column, shape in shapes.items() if len(shape) == 2]
    # A parameter may have a name like that of an axis, such as nu_min. It has a value for each line.
    widths = [{shapes[matrix][side] for matrix in matrices} for side in (1, 0)]
    candidates = (axis_columns([c for c, shape in shapes.items() if len(shape) == 1 and shape[0] in w]) for w in widths)
    if not (axis := next(filter(None, candidates), None)):
        raise ValueError(f"{_LAYOUT}; it has {listed(table.columns)}")
    signals = only_column([matrix for matrix in matrices if shapes[axis[0]][0] in shapes[matrix]], "the signals")
    assert signals
    mhz = frequency_mhz(axis[0], values[axis[0]])
    signals_k = _signals_k(signals, values[signals], len(mhz))
    others = without(list(shapes), axis, matrices)
    for matrix in without(matrices, [signals]):
        others += _parameter_columns(table, matrix, len(signals_k))
    if misfits := [column for column in others if column.read().shape != (len(signals_k),)]:
        raise ValueError(f"{listed(misfits)} must have one value for each of the {len(signals_k):,} signals")
    if not others or len(set(mhz)) < max(len(mhz), 2):
        raise ValueError(_LAYOUT if not others else "it needs two or more frequencies, each once")
    return mhz, signals_k, {without_brackets(column.heading): table.whole(column) for column in others}


def _interpolated(mhz: np.ndarray, signals_k: np.ndarray, wanted_mhz: np.ndarray) -> np.ndarray:
    """A spline is far the more exact for a smooth signal, but rings at a jump, where Akima's curve does not."""
    from scipy.interpolate import Akima1DInterpolator, CubicSpline

    spline = CubicSpline(mhz, signals_k, axis=1)(wanted_mhz)
    akima = Akima1DInterpolator(mhz, signals_k, axis=1, method="makima")(wanted_mhz.clip(mhz[0], mhz[-1]))
    rings = np.abs(spline - akima).max(axis=1) > _RINGING * np.abs(signals_k).max(axis=1)
    return np.where(rings[:, None], akima, spline)


class PrecomputedSignals:
    """Each row takes one line. Training rows go through the training lines in turn, and held-out rows through theirs.

    `recipe` has the parameters of the file, with their ranges there unless the user's priors select fewer lines.
    """

    def __init__(self, recipe: GlobalRecipe, seed: int) -> None:
        self._source, self._seed, self._every = recipe.given("signal"), seed, recipe.held_out_every
        self._wanted_mhz = np.linspace(*recipe.band_mhz, recipe.channels)
        with naming(self._name):
            mhz, signals_k, columns = _contents(read_table(self._source))
            self.digest = self._digest(mhz, signals_k, columns)
            self._check_band(mhz)
            self.recipe = self._settled(recipe, columns)
        self._params = np.stack([columns[name] for name in self.recipe.own_parameters()], axis=1)
        self._sides = self._split()
        self.lines = sum(map(len, self._sides))
        self.scratch_bytes, self.memory_bytes = 4 * len(signals_k) * recipe.channels, 2 * signals_k.nbytes

    @property
    def _name(self) -> str:
        return str(self._source) if isinstance(self._source, str | os.PathLike) else "signal"

    @staticmethod
    def _digest(mhz: np.ndarray, signals_k: np.ndarray, columns: dict[str, np.ndarray]) -> str:
        digest = hashlib.sha256(repr(list(columns)).encode())
        for values in mhz, signals_k, *columns.values():
            digest.update(np.ascontiguousarray(values).data)
        return digest.hexdigest()[:24]

    def _check_band(self, mhz: np.ndarray) -> None:
        least, most = mhz.min(), mhz.max()
        if self._wanted_mhz[0] < least - _BAND_ROUNDING_MHZ or self._wanted_mhz[-1] > most + _BAND_ROUNDING_MHZ:
            raise ValueError(f"its signals cover {least:.6g} to {most:.6g} MHz; set band_mhz within that")

    def _settled(self, recipe: GlobalRecipe, columns: dict[str, np.ndarray]) -> GlobalRecipe:
        if taken := [name for name in columns if name.casefold() in map(str.casefold, recipe.built_in_parameters())]:
            raise ValueError(f"its parameter {taken[0]} has the name of one of the recipe's; rename it")
        ranges = {name: (float(values.min()), float(values.max())) for name, values in columns.items()}
        given = {
            known_name(name, columns, "parameter in priors"): recipe.priors[name] for name in recipe.own_parameters()
        }
        built_in = {name: recipe.priors[name] for name in recipe.built_in_parameters()}
        return recipe.changed({"priors": ranges | given | built_in}, self._name)

    def _split(self) -> tuple[np.ndarray, np.ndarray]:
        """The lines inside the priors that train, and those that test, each in an order that covers the prior early."""
        low, high = np.array([self.recipe.priors[name] for name in self.recipe.own_parameters()]).T
        is_inside = np.isclose(self._params, self._params.clip(low, high), rtol=_ROUNDING, atol=0).all(axis=1)
        # By its values, so that a line is on the same side in every dataset and in every file that holds it.
        words = (hashlib.blake2b(line.tobytes(), digest_size=8).digest() for line in self._params)
        is_held = np.array([int.from_bytes(word) % self._every == 0 for word in words])
        order = np.argsort(designs.random_words(self._seed, "lines", 0, len(is_held), 1)[:, 0], kind="stable")
        training, held = (order[(is_inside & side)[order]] for side in (~is_held, is_held))
        if not (len(training) and len(held)):
            raise InputError(
                f"{self._name}: {is_inside.sum()} of its signals lie in the priors, too few to hold any out"
            )
        if not is_inside.all():
            say(f"{self._name}: {is_inside.sum():,} of its {len(is_inside):,} signals lie in the priors, and are used.")
        return training, held

    def _lines_of(self, rows: np.ndarray) -> np.ndarray:
        is_held, turn = designs.turns_on_each_side(self._seed, rows, self._every)
        training, held = self._sides
        return np.where(is_held, held[turn % len(held)], training[turn % len(training)])

    def parameters(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """The columns of these rows that the file sets."""
        return dict(zip(self.recipe.own_parameters(), self._params[self._lines_of(rows)].T, strict=True))

    def _on_channels(self) -> np.ndarray:
        with naming(self._name):
            mhz, signals_k, columns = _contents(read_table(self._source))
            if self._digest(mhz, signals_k, columns) != self.digest:
                raise ValueError("the file changed during the run")
        order, result = np.argsort(mhz), np.empty((len(signals_k), len(self._wanted_mhz)), np.float32)
        for start in range(0, len(result), _BLOCK_LINES):
            block = slice(start, start + _BLOCK_LINES)
            result[block] = _interpolated(mhz[order], signals_k[block][:, order], self._wanted_mhz)
        return result

    def _unpacked(self, scratch: Path) -> tuple[Path, Callable[[], np.ndarray]]:
        """Where workers map the signals on the recipe's channels, and how to make them."""
        channels = hashlib.sha256(self._wanted_mhz.data).hexdigest()[:8]
        return scratch / f"signals-{self.digest}-{channels}.npy", self._on_channels

    def preparation(self, scratch: Path) -> Callable[[], None]:
        return partial(build_once, *self._unpacked(scratch))

    def signal(self, first_row: int, scratch: Path, out: np.ndarray) -> np.ndarray:
        """Fill `out`, float32 (rows, channels), in K."""
        lines = self._lines_of(first_row + np.arange(len(out)))
        return shared_array(*self._unpacked(scratch)).take(lines, axis=0, out=out, mode="clip")
