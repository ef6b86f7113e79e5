"""Encoders of forest observations, each of which is a group of sightlines."""

from collections.abc import Mapping

import numpy as np

import fastsim
from learners.loader import Loader
from learners.parts import Encoder, Training


class MeanSummaries(Encoder):
    """The group's mean band power and central moments.

    The mean flux is left out: dividing a real spectrum by its fitted continuum removes it.
    """

    def arrays(self, stored: list[str]) -> list[str]:
        return ["noisy_power", "noisy_moments"]

    def as_rows(self, observations: np.ndarray) -> tuple[dict[str, np.ndarray], int]:
        groups, shape = (
            np.array(observations, np.float32, ndmin=3),
            (self.recipe.group_size, self.recipe.channels),
        )
        if groups.shape[1:] != shape:
            raise fastsim.InputError(
                f"the model takes 1 - F as (sightlines, channels) = {shape}, not {observations.shape}"
            )
        summaries = fastsim.ForestSummaries(shape[1], self.recipe.channel_khz / 1e3)(groups.reshape(-1, shape[1]))
        return dict(zip(self.arrays([]), summaries, strict=True)), shape[0]

    def _pooled(self, batch: Mapping[str, np.ndarray], group_size: int) -> np.ndarray:
        power, moments = (batch[name].reshape(-1, group_size, batch[name].shape[1]).mean(1) for name in self.arrays([]))
        logs = np.log(np.hstack([power, moments[:, 1::4]]) + 1e-30)
        return np.hstack([logs, np.arcsinh(moments[:, 2::4]), np.arcsinh(moments[:, 3::4])])

    def fit(self, loader: Loader, training: Training) -> None:
        pooled = self._pooled(next(iter(loader)), loader.data.group_size)
        self.state = {"mean": pooled.mean(axis=0), "rms": pooled.std(axis=0) + 1e-6}

    def encode(self, batch: Mapping[str, np.ndarray], group_size: int) -> np.ndarray:
        return (self._pooled(batch, group_size) - self.state["mean"]) / self.state["rms"]
