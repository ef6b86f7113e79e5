"""The default encoder for the ideal instrument."""

import numpy as np

from fastsim.errors import InputError
from learners.data.loader import Loader
from learners.forest.encoders import EachSightline
from learners.forest.fresh_noise import NOISY
from learners.parts import Batch, Training

_SCALES = 5  # of the level counts: 1, 4, 16, 64 and 256 channels
_FEWEST_WINDOWS = 4  # on a scale that is counted
# In standard deviations of the noise on that scale: close where noise matters, and logarithmic beyond.
LEVELS = np.array([-2, -1, 0, 1, 2, 3, 4, 5.5, 7.5, 10, 14, 19, 26, 36, 50, 75, 120])
# A depth is rounded down to a step, and a table gives each step's level: that is far quicker than a search.
_STEPS_PER_SIGMA, _LOWEST_SIGMA = 8, LEVELS[0] - 1
_LEVEL_STEPS = (LEVELS - _LOWEST_SIGMA) * _STEPS_PER_SIGMA
_LEVEL_OF_STEP = np.searchsorted(_LEVEL_STEPS, np.arange(_LEVEL_STEPS[-1] + 1), "right")
_MOMENTS_PER_SCALE = 4  # of which the first is the mean
_NOISE_RATIO_GAIN = 4  # brings ln of a source's noise to the size of the significances


def _counts_above(steps: np.ndarray) -> np.ndarray:
    """How many of each row's values pass each of LEVELS, (rows, levels)."""
    kinds = len(LEVELS) + 1
    levels = _LEVEL_OF_STEP.take(steps, mode="clip")
    levels += kinds * np.arange(len(steps))[:, None]  # so that one call counts every row
    histogram = np.bincount(levels.ravel(), minlength=kinds * len(steps)).reshape(-1, kinds)
    return steps.shape[1] - histogram.cumsum(axis=1)[:, :-1]


class Statistics(EachSightline):
    """For each sightline: band power, moments, and how much of it lies above each level on five scales.

    Each is the asinh of its significance against pure noise.
    """

    def check_rows(self, rows: int) -> None:
        if self.recipe.sources and rows != self.observation_rows:
            raise InputError(f"the model takes one sightline for each of its {self.observation_rows} sources, in order")
        super().check_rows(rows)

    def _level_counts(self, absorption: np.ndarray) -> np.ndarray:
        counts, lowest_step = [], np.float32(_LOWEST_SIGMA * _STEPS_PER_SIGMA)
        sums = windows = absorption * np.float32(_STEPS_PER_SIGMA / self.instrument.noise_rms.mean())
        for scale in range(_SCALES):
            # A sum of 4^scale channels has 2^scale times their noise.
            counts.append(_counts_above((windows * np.float32(0.5**scale) - lowest_step).astype(np.intp)))
            pairs = sums[:, :-1:2] + sums[:, 1::2]
            windows = pairs[:, :-1] + pairs[:, 1:]  # four times as wide, and overlapping by half
            sums = windows[:, ::2]
            if windows.shape[1] < _FEWEST_WINDOWS:
                break
        return np.hstack(counts)

    def _statistics(self, absorption: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The summaries, and the counts."""
        absorption = self.levelled(absorption)
        power, moments = self.instrument.summaries(absorption)
        mean = moments[:, :1] * (self.settings.continuum == "known")
        central = np.delete(moments, np.s_[::_MOMENTS_PER_SCALE], axis=1)
        return np.hstack([mean, power, central]), self._level_counts(absorption)

    def fit(self, loader: Loader, training: Training) -> None:
        summaries, counts = self._statistics(self.pure_noise())
        # Noise never reaches the high levels, so a count's scatter is taken to be 1 or more.
        rms = np.r_[summaries.std(axis=0, dtype=float) + 1e-30, np.hypot(counts.std(axis=0), 1)]
        self.state = {"mean": np.hstack([summaries, counts]).mean(axis=0), "rms": rms}

    def _features(self, batch: Batch) -> np.ndarray:
        statistics = np.hstack(self._statistics(self.observed(batch[NOISY])))
        significance = (statistics - self.state["mean"]) / self.state["rms"]
        if self.recipe.sources:
            significance = np.hstack([significance, _NOISE_RATIO_GAIN * np.log(self.noise_ratios(len(statistics)))])
        return np.arcsinh(significance.astype(np.float32))
