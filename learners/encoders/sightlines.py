"""Encoders of forest observations, each of which is a few sightlines."""

import zlib
from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

import fastsim
from learners.continuum import Continuum
from learners.fresh_noise import CLEAN, NOISY
from learners.loader import Loader
from learners.parts import Encoder, Training

MOST_SIGHTLINES = 50
_NOISE_ROWS = 1000  # as in Patil et al., section 3.2
_NOISE_SEED = 2**62 + 21
_FILLER_STARTS = 2**18
_SCALES = 5  # of the level counts: 1, 4, 16, 64 and 256 channels
_STEPS_PER_SIGMA = 8
# In standard deviations of the noise on that scale: close where noise matters, and logarithmic beyond.
_LEVELS = np.array([-2, -1, 0, 1, 2, 3, 4, 5.5, 7.5, 10, 14, 19, 26, 36, 50, 75, 120])


def check_sightlines(rows: int) -> None:
    if not 1 <= rows <= MOST_SIGHTLINES:
        raise fastsim.InputError(
            f"an observation has 1 to {MOST_SIGHTLINES} sightlines, not {rows}; choose some with --first"
        )


class SightlineEncoder(Encoder):
    defaults = {"continuum": "fitted", "sightlines": None}
    choices = {"continuum": ("fitted", "known")}
    observation_axes, observation_unit = 2, "1"

    @cached_property
    def instrument(self) -> Any:
        return fastsim.ForestInstrument(self.recipe, self.axes["frequency_mhz"])

    @cached_property
    def continuum(self) -> Continuum:
        return Continuum(self.axes["frequency_mhz"])

    @property
    def observation_rows(self) -> int:
        return self.settings["sightlines"] or self.recipe.group_size

    def arrays(self) -> list[str]:
        return [NOISY]

    def observed(self, absorption: np.ndarray) -> np.ndarray:
        """What is left of 1 - F for an observer."""
        absorption = absorption.astype(np.float32, copy=False)
        left = self.continuum.removed(absorption) if self.settings["continuum"] == "fitted" else absorption
        if not (flagged := np.isnan(left)).any():
            return left
        # A flagged channel gets the sightline's mean and some noise, so that flags never pass for a quieter telescope.
        starts = np.array([zlib.crc32(row) for row in np.ascontiguousarray(absorption)]) % _FILLER_STARTS
        noise = np.lib.stride_tricks.sliding_window_view(self._filler, left.shape[1])[starts]
        return np.where(
            flagged,
            np.nanmean(left, axis=1, keepdims=True) + noise * np.resize(self.instrument.noise_rms, left.shape),
            left,
        )

    @cached_property
    def _filler(self) -> np.ndarray:
        return np.random.RandomState(0).standard_normal(_FILLER_STARTS + self.recipe.channels).astype(np.float32)

    def noise_ratios(self, rows: int) -> np.ndarray:
        """Each sightline's noise over the mean of all sources, (rows, 1)."""
        sigma = np.atleast_2d(self.instrument.noise_rms).mean(axis=1)
        return np.resize(sigma / sigma.mean(), rows)[:, None]

    def levelled(self, absorption: np.ndarray) -> np.ndarray:
        """Scaled so that the sightlines of all sources have the same noise."""
        return absorption / self.noise_ratios(len(absorption)) if self.recipe.sources else absorption

    def pure_noise(self) -> np.ndarray:
        return self.observed(self.instrument.observe(np.zeros((_NOISE_ROWS, self.recipe.channels)), _NOISE_SEED))

    def as_rows(self, observations: np.ndarray) -> tuple[dict[str, np.ndarray], int]:
        groups, channels = np.array(observations, ndmin=3, copy=None), self.recipe.channels
        if groups.shape[2] != channels:
            raise fastsim.InputError(
                f"the model takes 1 - F as (sightlines, {channels}), not {observations.shape[-2:]}"
            )
        self.check_rows(groups.shape[1])
        return {NOISY: self.without_continuum(groups.reshape(-1, channels))}, groups.shape[1]

    def without_continuum(self, rows: np.ndarray) -> np.ndarray:
        """A float32 copy of a user's 1 - F, whose continuum is divided out unless it is known."""
        return self.continuum.normalised(rows) if self.settings["continuum"] == "fitted" else rows.astype(np.float32)

    def fit(self, loader: Loader, training: Training) -> None:
        pass

    def encode(self, batch: Mapping[str, np.ndarray], rows: int) -> np.ndarray:
        features = self._features(batch)
        return features.reshape(-1, rows, features.shape[1]).mean(axis=1)

    @abstractmethod
    def _features(self, batch: Mapping[str, np.ndarray]) -> np.ndarray:
        """Of each sightline."""


class MeanPower(SightlineEncoder):
    """Method B1: the mean k P(k). `mean_flux` adds the mean of 1 - F, to show what that is worth."""

    defaults = SightlineEncoder.defaults | {"mean_flux": False}

    def _features(self, batch: Mapping[str, np.ndarray]) -> np.ndarray:
        power, moments = self.instrument.summaries(self.observed(batch[NOISY]))
        return np.hstack([power, moments[:, :1]]) if self.settings["mean_flux"] else power


class PowerAndNoise(SightlineEncoder):
    """Methods A1 and A2: the mean noisy power, then the clean one, which only training has; in units of the noise's."""

    defaults = SightlineEncoder.defaults | {"bins": 6}  # as in the authors' code

    def arrays(self) -> list[str]:
        return [NOISY, CLEAN]

    def _power(self, absorption: np.ndarray) -> np.ndarray:
        return self.instrument.summaries(self.observed(absorption))[0][:, : self.settings["bins"]]

    def fit(self, loader: Loader, training: Training) -> None:
        power = self._power(self.pure_noise()).astype(float)
        self.state = {"noise_power": power.mean(axis=0), "noise_scatter": power.std(axis=0) / power.mean(axis=0)}

    def _features(self, batch: Mapping[str, np.ndarray]) -> np.ndarray:
        noisy = self._power(batch[NOISY]) / self.state["noise_power"]
        clean = self._power(batch[CLEAN]) / self.state["noise_power"] if CLEAN in batch else 0 * noisy
        return np.hstack([noisy, clean])

    def encode(self, batch: Mapping[str, np.ndarray], rows: int) -> np.ndarray:
        """With a third part: the variance of the mean power of pure noise."""
        means = super().encode(batch, rows)
        return np.hstack([means, np.tile(self.state["noise_scatter"] ** 2 / rows, (len(means), 1))])


class Statistics(SightlineEncoder):
    """For each sightline: band power, moments, and how much of it lies above each level on five scales.

    Each is the asinh of its significance against pure noise. Observations are (sightlines x statistics) long.
    """

    defaults = {"continuum": "fitted"}

    @property
    def observation_rows(self) -> int:
        return min(self.recipe.group_size, MOST_SIGHTLINES)

    def check_rows(self, rows: int) -> None:
        if self.recipe.sources and rows != self.observation_rows:
            raise fastsim.InputError(
                f"the model takes one sightline for each of its {self.observation_rows} sources, in order"
            )
        check_sightlines(rows)

    def _level_counts(self, absorption: np.ndarray) -> np.ndarray:
        lowest, counts = _LEVELS[0] - 1, []
        level_of_step = np.searchsorted(
            (_LEVELS - lowest) * _STEPS_PER_SIGMA, np.arange((_LEVELS[-1] - lowest) * _STEPS_PER_SIGMA + 1), "right"
        )
        offsets = np.arange(len(absorption))[:, None] * (len(_LEVELS) + 1)
        sums = windows = absorption * np.float32(_STEPS_PER_SIGMA / self.instrument.noise_rms.mean())
        for scale in range(_SCALES):
            steps = (windows * np.float32(0.5**scale) - np.float32(lowest * _STEPS_PER_SIGMA)).astype(np.intp)
            levels = level_of_step.take(steps, mode="clip")
            levels += offsets
            histogram = np.bincount(levels.ravel(), minlength=offsets.size * (len(_LEVELS) + 1)).reshape(
                len(levels), -1
            )
            counts.append(windows.shape[1] - histogram.cumsum(axis=1)[:, :-1])
            pairs = sums[:, :-1:2] + sums[:, 1::2]
            windows = pairs[:, :-1] + pairs[:, 1:]  # four times as wide, and overlapping by half
            sums = windows[:, ::2]
            if windows.shape[1] < 4:
                break
        return np.hstack(counts)

    def _statistics(self, absorption: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        absorption = self.levelled(absorption)
        power, moments = self.instrument.summaries(absorption)
        mean = moments[:, :1] * (self.settings["continuum"] == "known")
        central = np.delete(moments, np.s_[::4], axis=1)
        return np.hstack([mean, power, central]), self._level_counts(absorption)

    def fit(self, loader: Loader, training: Training) -> None:
        summaries, counts = self._statistics(self.pure_noise())
        rms = np.r_[summaries.std(axis=0, dtype=float) + 1e-30, np.hypot(counts.std(axis=0), 1)]
        self.state = {"mean": np.hstack([summaries, counts]).mean(axis=0), "rms": rms}

    def _features(self, batch: Mapping[str, np.ndarray]) -> np.ndarray:
        statistics = np.hstack(self._statistics(self.observed(batch[NOISY])))
        significance = (statistics - self.state["mean"]) / self.state["rms"]
        if self.recipe.sources:
            significance = np.hstack([significance, 4 * np.log(self.noise_ratios(len(statistics)))])
        return np.arcsinh(significance.astype(np.float32))

    def encode(self, batch: Mapping[str, np.ndarray], rows: int) -> np.ndarray:
        features = self._features(batch)
        return features.reshape(-1, rows * features.shape[1])
