"""How many sightlines the observations of one training step have, for a model that takes any number."""

from typing import NamedTuple

import numpy as np

USUAL_SIGHTLINES = 10  # as in Patil et al.; a network is told the logarithm of its number over this


class CountChances(NamedTuple):
    """A whole group and one sightline are what users ask for most, so they get more than their share."""

    group: float
    one: float
    any_number: float  # evenly in the logarithm

    def draw(self, rng: np.random.Generator, group: int, most: int) -> int:
        return int(rng.choice([group, 1, round((most + 0.5) ** rng.random())], p=self))
