"""The encoder that serves any probe."""

from collections.abc import Iterable

import numpy as np

from fastsim.errors import InputError
from fastsim.probes.registry import probe_named
from learners.data.loader import Loader
from learners.parts import Batch, Encoder, Training

_LEAST_VARIANCE = 1e-14  # of the largest, for a value that never changes


def moments(blocks: Iterable[np.ndarray], full: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """The mean of all rows of (rows, values) blocks, and their variances or `full` covariance, in one pass."""
    count, shift, total, squares = 0, None, 0.0, 0.0
    for values in blocks:
        shift = values.mean(axis=0) if shift is None else shift  # so that the squares do not swamp the variance
        values = values - shift
        count, total = count + len(values), total + values.sum(axis=0)
        squares = squares + (values.T @ values if full else (values**2).sum(axis=0))
    mean = np.divide(total, count)
    return mean + shift, np.divide(squares, count) - (np.outer(mean, mean) if full else mean**2)


def standardising(blocks: Iterable[np.ndarray]) -> dict[str, np.ndarray]:
    """The mean and rms of each value."""
    mean, variance = moments(blocks)
    return {"mean": mean, "rms": np.sqrt(np.maximum(variance, _LEAST_VARIANCE * variance.max()))}


class Standardised(Encoder):
    """Each value of the probe's observed array less its mean, over its rms. A flagged one gets the mean."""

    def arrays(self) -> list[str]:
        return list(probe_named(self.recipe.probe).observed_arrays[:1])

    def _values(self, batch: Batch) -> np.ndarray:
        (name,) = self.arrays()
        return batch[name].reshape(len(batch[name]), -1).astype(float)

    def fit(self, loader: Loader, training: Training) -> None:
        filler = np.nan_to_num(np.nanmean(self._values(next(iter(loader))), axis=0))
        self.state = standardising(np.where(np.isnan(each), filler, each) for each in map(self._values, loader))

    def encode(self, batch: Batch, rows: int) -> np.ndarray:
        return np.nan_to_num((self._values(batch) - self.state["mean"]) / self.state["rms"])

    def as_rows(self, observations: np.ndarray) -> tuple[dict[str, np.ndarray], int]:
        values, wanted = np.atleast_2d(observations), len(self.state["mean"])
        if values.shape[1] != wanted:
            raise InputError(f"the model takes observations of {wanted} values, not {values.shape[1]}")
        return {self.arrays()[0]: values}, 1
