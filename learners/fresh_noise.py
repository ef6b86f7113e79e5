"""Forest sightlines under new noise."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

import fastsim
from learners.loader import DataSource, Loader, as_dataset

NOISY, CLEAN = "noisy_absorption", "absorption"


class FreshNoiseLoader(Loader):
    """A Loader whose `noisy_absorption` is drawn anew in each pass, over the stored `absorption`.

    `instrument` overrides the dataset's telescope and source, as in {"telescope": "SKA1-low", "hours": 50}.
    """

    def __init__(
        self, data: DataSource, arrays: Sequence[str], instrument: Mapping[str, Any] | None = None, **options: Any
    ) -> None:
        data = as_dataset(data)
        super().__init__(
            data, list(dict.fromkeys(CLEAN if name == NOISY else name for name in [*arrays, NOISY])), **options
        )
        self.instrument = fastsim.ForestInstrument(fastsim.load_recipe(data.recipe, instrument), data["frequency_mhz"])

    def batches(self, epoch: int, part: int = 0, parts: int = 1) -> Iterator[dict[str, np.ndarray]]:
        # No two splits, datasets, passes or readers share a draw.
        stream = [self.seed, self.data.seed, epoch, part, *self.split.encode()]
        seed, drawn = int(np.random.default_rng(stream).integers(2**63)), 0
        for batch in super().batches(epoch, part, parts):
            yield batch | {NOISY: self.instrument.observe(batch[CLEAN], seed, drawn)}
            drawn += len(batch[CLEAN])
