"""The one object that a probe's folder hands to shared code."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

import numpy as np

from fastsim.errors import InputError
from fastsim.observations.spectra import Spectra
from fastsim.probes.simulator import Simulator
from fastsim.recipes.recipe import Recipe

if TYPE_CHECKING:
    from matplotlib.axes import Axes

RecipeT = TypeVar("RecipeT", bound=Recipe)
Panel = Callable[["Axes"], None]

_DRAWN_ROWS = 30


@dataclass(frozen=True)
class Sample(Generic[RecipeT]):
    """Some `rows` of a dataset, by array name, with its `recipe` and `axes`."""

    recipe: RecipeT
    axes: Mapping[str, np.ndarray]
    rows: Mapping[str, np.ndarray]


class Probe(ABC, Generic[RecipeT]):
    """One kind of observation, such as the global signal or the forest.

    A subclass sets the attributes below and defines `simulator`; the other methods have plain defaults. It becomes
    known through `fastsim.register_probe`.

    Attributes
    ----------
    name : str
        What a recipe's key `probe` holds.
    recipe_class : type
        Its subclass of Recipe.
    observed_arrays : tuple of str
        The arrays that can stand for an observation, in order of preference.
    built_in : dict
        From the name of each ready recipe to a sentence about it and its settings.
    """

    name: ClassVar[str]
    recipe_class: type[RecipeT]
    observed_arrays: ClassVar[tuple[str, ...]]
    built_in: ClassVar[dict[str, tuple[str, dict[str, Any]]]] = {}
    joins_spectra: ClassVar[bool] = False  # whether all spectra of a user's file make one observation

    @abstractmethod
    def simulator(self, recipe: RecipeT, seed: int) -> Simulator:
        """What makes the rows. It checks every file and function that the recipe names."""

    def panels(self, sample: Sample[RecipeT]) -> list[Panel]:
        """For `fastsim.plot`: functions that each draw on one of Matplotlib's axes."""

        def panel(name: str) -> Panel:
            def draw(axes: "Axes") -> None:
                axes.plot(sample.rows[name][:_DRAWN_ROWS].T, linewidth=0.7)
                axes.set(xlabel="channel", ylabel=name)

            return draw

        return [panel(name) for name in sample.recipe.arrays or () if sample.rows[name].ndim == 2]

    def as_spectra(self, path: Path, sample: Sample[RecipeT]) -> Spectra:
        """One group of a dataset's rows, which hold one of `observed_arrays`, as if an observer had saved it."""
        (values,) = sample.rows.values()
        return Spectra(path, sample.axes.get("frequency_mhz"), values, None)

    def like(self, recipe: RecipeT, spectra: Spectra, keep: Collection[str]) -> RecipeT:
        """The recipe, fitted to a file. The dotted keys in `keep` stay as they are."""
        raise InputError(f"a recipe of the {self.name} probe cannot be fitted to a file")
