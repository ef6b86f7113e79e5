"""The checks of forest sightlines."""

from collections.abc import Iterable

import numpy as np

from fastsim.observations.noise import white_noise
from fastsim.probes.forest.faults import plateau_noise
from learners.forest.contrasts import NO_NOISE, Contrasts
from learners.forest.encoders import SightlineEncoder
from learners.forest.fresh_noise import NOISY
from learners.guard import IN_TRAINING, LIKE, Check, Guard
from learners.parts import Batch

_LEVEL = f"its mean 1 - F is {{value:.3g}} {IN_TRAINING}; check its unit and continuum"
_LEAST_SEEN = 0.1  # of the channels that the recipe's sightlines have
_NOISE_MARGIN = 1.3  # over the faintest source in training, whose noise level is itself uncertain
_POWER_FLOOR = 1e-5  # a variance that keeps the covariance of ln power invertible
_CLEAR_SHARE = 10  # one channel in this many is taken to be free of absorption


class SightlineGuard(Guard):
    """For a model that knows only its recipe's noise."""

    encoder: SightlineEncoder

    def checks(self) -> dict[str, Check]:
        return {
            "level": Check(_LEVEL, margin_below=0.3, margin_above=1, least_margin=1e-3),
            "flags": Check(
                f"{{value:.0%}} of its channels are flagged, against {{high:.0%}} at most in training; {LIKE}",
                margin_below=0.5,
                margin_above=0.5,
                least_margin=0.02,
            ),
            "noise": Check(
                f"its noise is {{value:.3g}} times the trained level {IN_TRAINING}; {LIKE}",
                margin_below=0.1,
                margin_above=0.3,
                least_margin=0.1,
            ),
            "spike": Check(
                f"one channel is {{value:.3g}} sigma too bright {IN_TRAINING}; flag it",
                margin_above=0.6,
                least_margin=2.5,
            ),
            "distance": Check(
                f"its power lies {{value:.3g}} sigma from the training set {IN_TRAINING}",
                margin_above=1,
                least_margin=3,
            ),
        }

    def _observed(self, batch: Batch) -> np.ndarray:
        return self.encoder.levelled(self.encoder.observed(batch[NOISY]))

    def _log_power(self, observed: np.ndarray) -> np.ndarray:
        power, _ = self.encoder.instrument.summaries(observed)
        return np.log(power / self.state["noise_power"] + 1)

    def prepare(self, batch: Batch) -> None:
        noise_power, _ = self.encoder.instrument.summaries(self.encoder.levelled(self.encoder.pure_noise()))
        self.state["noise_power"] = noise_power.mean(axis=0)
        power = self._log_power(self._observed(batch))
        covariance = np.atleast_2d(np.cov(power.T)) + _POWER_FLOOR * np.eye(power.shape[1])
        self.state |= {"mean": power.mean(axis=0), "whitening": np.linalg.inv(np.linalg.cholesky(covariance)).T}

    def _brightest(self, depth: np.ndarray) -> np.ndarray:
        """How far any channel stands above its surroundings, from 1 - F in sigma.

        It is judged against the brighter side, since a fitted continuum lifts all clear channels above 1.
        """
        left, middle, right = depth[:, :-4], depth[:, 2:-2], depth[:, 4:]
        inside = (np.minimum(left, right).clip(max=0) - middle).max(axis=1)
        rank = depth.shape[1] // _CLEAR_SHARE
        clear, ends = np.partition(depth, rank)[:, rank], depth[:, [0, 1, -2, -1]]
        return np.maximum(inside, clear.clip(max=0) - ends.min(axis=1))

    def measure(self, batch: Batch) -> dict[str, np.ndarray]:
        observed = self._observed(batch)
        depth = observed / self.encoder.instrument.noise_rms.mean()
        white_power = (self._log_power(observed) - self.state["mean"]) @ self.state["whitening"]
        return {
            "level": observed.mean(axis=1),
            "flags": np.isnan(batch[NOISY]).mean(axis=1),
            "noise": white_noise(depth),
            "spike": self._brightest(depth),
            "distance": np.sqrt(np.mean(white_power**2, axis=1)),
        }


class CampaignGuard(Guard):
    """For a model that has learnt a telescope's faults. It stops only what lies far beyond any of them."""

    encoder: Contrasts

    def checks(self) -> dict[str, Check]:
        noise_range, noise = self.encoder.recipe.systematics.noise_range, "its noise is {value:.3g} times the recipe's"
        return {
            "level": Check(_LEVEL, margin_below=1, margin_above=1, least_margin=0.05),
            # `fit` sets the limits of these three.
            "flags": Check(f"{{value:.0%}} of the model's band is flagged or lies beyond its source; {LIKE}"),
            "silence": Check(f"{noise}, so it is no measurement; is it a column of errors, or a model?"),
            "noise": Check(f"{noise}, beyond the {noise_range:g} that was trained; {LIKE}"),
            "structure": Check(
                f"its rms is {{value:.3g}} of the flux {IN_TRAINING}; flag spikes, or {LIKE}", margin_above=3
            ),
        }

    def fit(self, batches: Iterable[Batch]) -> None:
        """Training strays from the dataset's rows, so the limits on flags and noise follow from how far it does."""
        super().fit(batches)
        flags, silence, noise, structure = map(self.limits, ("flags", "silence", "noise", "structure"))
        _, faintest_noise = self.encoder.noise_limits
        most_noise, stretch = _NOISE_MARGIN * faintest_noise, self.encoder.recipe.systematics.stretch
        self.set_limits("flags", flags._replace(most=1 - _LEAST_SEEN * (1 - flags.low)))
        self.set_limits("silence", silence._replace(least=NO_NOISE))
        self.set_limits("noise", noise._replace(most=noise.high + most_noise / self.encoder.nominal.mean()))
        self.set_limits("structure", structure._replace(most=structure.most + most_noise * stretch))

    def measure(self, batch: Batch) -> dict[str, np.ndarray]:
        rows, nominal = self.encoder.in_front(batch), self.encoder.nominal.mean()
        seen, filled = np.count_nonzero(~np.isnan(rows), axis=1), np.nan_to_num(rows)
        mean, square = filled.sum(axis=1) / seen.clip(1), np.vecdot(filled, filled) / seen.clip(1)
        return {
            "level": mean * (self.encoder.settings.continuum == "known"),
            "flags": 1 - seen / rows.shape[1],
            "silence": np.nan_to_num(plateau_noise(rows) / nominal, nan=1),
            "noise": np.nan_to_num(white_noise(rows) / nominal, nan=1),
            "structure": np.sqrt((square - mean**2).clip(0)),
        }
