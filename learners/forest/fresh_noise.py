"""Forest sightlines under new noise."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fastsim.errors import InputError
from fastsim.probes.forest.instrument import ForestInstrument
from fastsim.probes.forest.recipe import ForestRecipe
from learners.data.loader import DataSource, Loader, as_dataset

NOISY, CLEAN = "noisy_absorption", "absorption"


class FreshNoiseLoader(Loader):
    """A Loader of forest sightlines whose `noisy_absorption` is drawn anew in each pass, over the stored `absorption`.

    Parameters
    ----------
    data, arrays, **options
        As for `Loader`.
    instrument : mapping, optional
        Another telescope or source than the dataset's, as in ``{"telescope": "SKA1-low", "hours": 50}``.

    Examples
    --------
    >>> small = {"igm.cells": 32, "igm.box_mpc": 16, "igm.boxes": 2, "igm.test_boxes": 1, "channels": 256}
    >>> data = fastsim.generate("forest", "data/forest", 1000, settings=small | {"instrument": "ideal"})
    >>> loader = learners.FreshNoiseLoader(data, ["noisy_absorption"], {"hours": 500}, shuffle=False)
    >>> first, second = (next(iter(loader))["noisy_absorption"] for _ in range(2))
    >>> bool((first == second).all())
    False
    """

    def __init__(
        self, data: DataSource, arrays: Sequence[str], instrument: Mapping[str, Any] | None = None, **options: Any
    ) -> None:
        data = as_dataset(data)
        if not isinstance(data.recipe, ForestRecipe):
            raise InputError(f"{data.path} is not a dataset of the forest, so it has no sightlines")
        stored = dict.fromkeys(CLEAN if name == NOISY else name for name in [*arrays, NOISY])
        super().__init__(data, list(stored), **options)
        self.instrument = ForestInstrument(data.recipe.changed(instrument or {}), data["frequency_mhz"])

    def batches(self, epoch: int, part: int = 0, parts: int = 1) -> Iterator[dict[str, np.ndarray]]:
        # No two splits, datasets, passes or readers share a draw.
        stream = [self.seed, self.data.seed, epoch, part, *self.split.encode()]
        seed, drawn = int(np.random.default_rng(stream).integers(2**63)), 0
        for batch in super().batches(epoch, part, parts):
            yield batch | {NOISY: self.instrument.observe(batch[CLEAN], seed, drawn)}
            drawn += len(batch[CLEAN])
