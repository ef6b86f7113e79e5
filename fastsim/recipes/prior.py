"""Parameters and their prior. A *scaled* value is one whose prior range has been mapped to [0, 1]."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fastsim.observations.units import PURE, unit_of_name

_CEILING_POINTS = 2049  # at which a ceiling is tabulated, to draw evenly from the area under it
_ROUNDING = 1e-9  # of a range: a value this far outside it still counts as inside


@dataclass(frozen=True)
class Parameter:
    """One number that a simulation depends on.

    Parameters
    ----------
    prior : (float, float), optional
        The default range. None for a user's own parameter, whose range the recipe or its files give.
    limits : (float, float)
        Beyond these the simulation itself is not valid.
    units : str
        "1" for a pure number.
    symbol : str
        For figures, in Matplotlib's mathtext. By default they show the name.
    """

    prior: tuple[float, float] | None = None
    limits: tuple[float, float] = (-np.inf, np.inf)
    units: str = PURE
    symbol: str = ""

    @classmethod
    def of_a_user(cls, name: str) -> "Parameter":
        """A parameter of a user's own physics. Its unit is that which its name ends with, as in depth_k."""
        if not re.fullmatch(r"[^\W\d]\w*", name):
            raise ValueError(f"the parameter {name!r} needs a name of letters, digits and underscores")
        return cls(units=unit_of_name(name))


@dataclass(frozen=True)
class Ceiling:
    """A corner that the prior excludes: `capped` stays below function(`by`), which must not rise."""

    capped: str
    by: str
    function: Callable[[np.ndarray], np.ndarray]


class Prior:
    """Uniform over a range for each parameter, less any excluded corner. A range of one value fixes its parameter.

    Attributes
    ----------
    ranges : dict
        (low, high) of every parameter, in the order of a dataset's `params`.
    free_names : list of str
        The parameters that are not fixed, which are those that a model infers.
    low, high : ndarray, shape (free,)
        The ends of their ranges.

    Examples
    --------
    >>> prior = fastsim.load_recipe("forest").prior
    >>> prior
    <Prior: x_hi 0 to 1, log_fx -4 to 1>
    >>> prior.contains([[0.5, -2], [0.95, 0.9]]).tolist()  # such strong X-rays leave no gas so neutral
    [True, False]
    >>> prior.sample(100).shape
    (100, 2)
    """

    def __init__(
        self,
        ranges: Mapping[str, tuple[float, float]],
        parameters: Mapping[str, Parameter],
        ceiling: Ceiling | None = None,
    ) -> None:
        self.ranges, self.parameters, self.ceiling = dict(ranges), dict(parameters), ceiling
        self.names = list(ranges)
        self._all_low, self._all_high = np.array(list(ranges.values()), float).reshape(-1, 2).T
        self._free = np.flatnonzero(self._all_high > self._all_low)
        self.free_names = [self.names[column] for column in self._free]
        self.low, self.high = self._all_low[self._free], self._all_high[self._free]
        self.span = self.high - self.low

    def __repr__(self) -> str:
        spans = (f"{low:g} to {high:g}" if low < high else f"= {low:g}" for low, high in self.ranges.values())
        return f"<Prior: {', '.join(map('{} {}'.format, self.names, spans))}>"

    def symbol(self, name: str) -> str:
        """For a figure. A user's own name stays plain text."""
        return self.parameters[name].symbol or name

    def label(self, name: str) -> str:
        """The symbol with its unit."""
        units = self.parameters[name].units
        return self.symbol(name) if units == PURE else f"{self.symbol(name)} [{units}]"

    def scaled(self, values: np.ndarray) -> np.ndarray:
        """From the free parameters' own units, (..., free)."""
        return (values - self.low) / self.span

    def unscaled(self, scaled: np.ndarray) -> np.ndarray:
        """Back to the free parameters' own units, (..., free)."""
        return self.low + self.span * scaled

    def scaled_free(self, params: np.ndarray) -> np.ndarray:
        """The free parameters, scaled, from rows of all parameters."""
        return self.scaled(params[..., self._free])

    def all_parameters(self, scaled: np.ndarray) -> np.ndarray:
        """Rows of all parameters, the fixed ones too, from the scaled free ones."""
        params = np.empty((*scaled.shape[:-1], len(self.names)))
        params[...] = self._all_low
        params[..., self._free] = self.unscaled(scaled)
        return params

    def upper_edge(self, scaled: np.ndarray) -> np.ndarray:
        """The largest scaled value that each free parameter may take at these places: 1, or the ceiling."""
        edge = np.ones(scaled.shape)
        if self.ceiling and self.ceiling.capped in self.free_names:
            capped = self.free_names.index(self.ceiling.capped)
            most = self.ceiling.function(self.all_parameters(scaled)[..., self.names.index(self.ceiling.by)])
            edge[..., capped] = np.clip((most - self.low[capped]) / self.span[capped], 0, 1)
        return edge

    def contains(self, values: ArrayLike) -> np.ndarray:
        """Whether each of (..., free) points, in the parameters' own units, lies in the prior."""
        scaled = self.scaled(np.asarray(values))
        return np.all((scaled >= -_ROUNDING) & (scaled <= self.upper_edge(scaled) + _ROUNDING), axis=-1)

    def sample(self, count: int, seed: int = 0) -> np.ndarray:
        """Random draws of the free parameters, (count, free)."""
        return self.from_cube(np.random.default_rng(seed).random((count, len(self.names))), {})[:, self._free]

    def from_cube(self, cube: np.ndarray, given: Mapping[str, np.ndarray]) -> np.ndarray:
        """Rows of all parameters: the `given` columns, and the rest spread as the points of the unit `cube` are."""
        params = cube * (self._all_high - self._all_low)
        params += self._all_low
        columns = {**self._under_ceiling(self.ceiling, cube, given), **given} if self.ceiling else given
        for name, values in columns.items():
            params[:, self.names.index(name)] = values
        return params

    def _under_ceiling(self, ceiling: Ceiling, cube: np.ndarray, given: Mapping[str, np.ndarray]) -> dict:
        """The two parameters of the ceiling, uniform over the area under it."""
        (capped_low, capped_high), (by_low, by_high) = self.ranges[ceiling.capped], self.ranges[ceiling.by]
        capped_chance, by_chance = cube[:, self.names.index(ceiling.capped)], cube[:, self.names.index(ceiling.by)]

        def headroom(by: np.ndarray) -> np.ndarray:
            return np.clip(ceiling.function(by), capped_low, capped_high) - capped_low

        steps = np.linspace(by_low, by_high, _CEILING_POINTS)
        heights = headroom(steps)
        if ceiling.by in given:
            by = given[ceiling.by]
        elif ceiling.capped in given or not heights.any():
            most = np.interp(given.get(ceiling.capped, capped_low), ceiling.function(steps)[::-1], steps[::-1])
            by = by_low + by_chance * (most - by_low)
        else:
            area = np.r_[0, np.cumsum(heights[1:] + heights[:-1])]
            by = np.interp(by_chance * area[-1], area, steps)
        return {ceiling.by: by, ceiling.capped: capped_low + capped_chance * headroom(by)}
