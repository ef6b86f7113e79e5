"""Whether an observation is of the kind that a model was trained on.

Each check measures the observation, and accepts what training rows gave with a margin so wide that a model's own
kind of data hardly ever fails. `best_fit` has the one check that needs the model's answer.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

import fastsim
from learners.fresh_noise import NOISY
from learners.parts import State

UNLIKE = "is not like the model's training data"
_LIKE = "fit a model to a recipe from fastsim recipe NAME --like FILE"
_LEAST_SEEN = 0.1  # of the channels that the recipe's sightlines have
_NOISE_ROOM = 1.3  # over the faintest source in training, whose noise level is itself uncertain


class RefusedError(fastsim.InputError):
    """An observation that the model must not answer."""

    observation, reason = 0, ""  # its number among those that were given, and the message without that


def refuse(reasons: Iterable[str | None], first: int, count: int) -> None:
    """Raise RefusedError for the earliest of `count` observations, numbered from `first`, that has a reason."""
    for number, reason in enumerate(reasons, first):
        if reason:
            unlike = f"{UNLIKE}: {reason}"
            error = RefusedError(f"observation {number} {unlike}" if first + count > 1 else f"this {unlike}")
            error.observation, error.reason = number, f"this {unlike}"
            raise error


@dataclass(frozen=True)
class Check:
    """The margins are in units of the range that the training rows gave; None leaves that side open."""

    reason: str  # with the fields value, low and high
    below: float | None
    above: float | None
    least_margin: float = 0.0


class Guard(ABC):
    def __init__(self, encoder: Any) -> None:
        self.encoder, self.state = encoder, State()

    @abstractmethod
    def checks(self) -> dict[str, Check]:
        """In the order in which their reasons are most telling."""

    @abstractmethod
    def prepare(self, batch: Mapping[str, np.ndarray]) -> None:
        """Learn what `measure` needs from training rows."""

    @abstractmethod
    def measure(self, batch: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """For each check, a value for each row."""

    def fit(self, batches: Iterable[Mapping[str, np.ndarray]]) -> None:
        measured: list[dict[str, np.ndarray]] = []
        for batch in batches:
            if not measured:
                self.prepare(batch)
            measured.append(self.measure(batch))
        for name, check in self.checks().items():
            values = np.concatenate([each[name] for each in measured])
            low, high = values.min(), values.max()
            margins = (
                np.inf if m is None else max(m * (high - low), check.least_margin) for m in (check.below, check.above)
            )
            self.state[f"limits.{name}"] = np.array([low, high, low - next(margins), high + next(margins)])

    def reasons(self, batch: Mapping[str, np.ndarray]) -> list[str | None]:
        """For each row, why it is refused."""
        with np.errstate(all="ignore"):
            measured = self.measure(batch)
        reasons: list[str | None] = [None] * len(next(iter(measured.values())))
        for name, check in self.checks().items():
            (low, high, least, most), values = self.state[f"limits.{name}"], measured[name]
            for row in np.flatnonzero(~((values >= least) & (values <= most))):
                reasons[row] = reasons[row] or check.reason.format(value=values[row], low=low, high=high)
        return reasons


_RANGE = "({low:.3g} to {high:.3g} in training)"


class SpectrumGuard(Guard):
    def _foreground(self) -> list[str]:
        return [name for name in self.encoder.recipe.foreground_names() if name in self.encoder.parameter_names]

    def checks(self) -> dict[str, Check]:
        exact = not self.encoder.recipe.noise
        level = "its level is {value:.3g} K " + _RANGE + "; check its unit, or widen the foreground's priors"
        return {
            "level": Check(level, 0.15, 0.5, 1e-9),
            "flags": Check("its flags widen the errors {value:.3g} times " + _RANGE + f"; {_LIKE}", None, 1, 0.12),
            "spike": Check(
                "one channel stands {value:.3g} sigma out " + _RANGE + "; flag it", None, 3 if exact else 0.8, 2.5
            ),
            "noise": Check(
                "its noise, or structure that the model lacks, is {value:.3g} times the trained noise",
                None,
                3 if exact else 0.6,
                0.1,
            ),
            **{
                name: Check(
                    f"its foreground has {name} near {{value:.5g}}, outside the model's prior", 0.04, 0.04, 1e-9
                )
                for name in self._foreground()
            },
            "distance": Check("its shape lies {value:.3g} sigma from the training set " + _RANGE, None, 2, 5),
        }

    def prepare(self, batch: Mapping[str, np.ndarray]) -> None:
        coefficients = self.encoder.basis.project(batch[self.encoder.observed])[0] / self.encoder.basis.rms
        columns = [list(self.encoder.recipe.priors).index(name) for name in self._foreground()]
        # The leading shapes suffice, and few rows could not fit them all.
        design = np.c_[np.ones(len(coefficients)), coefficients[:, : len(coefficients) // 20 + 4]]
        self.state["to_foreground"] = np.linalg.lstsq(design, batch["params"][:, columns])[0]

    def measure(self, batch: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        spectra, basis, solution = batch[self.encoder.observed], self.encoder.basis, self.state["to_foreground"]
        coefficients, residuals = basis.project(spectra)
        flagged, coefficients = np.isnan(spectra), coefficients / np.hypot(basis.rms, 1)
        scatter, levels = fastsim.white_noise(residuals[:, ::4], order=0), np.abs(spectra)
        residuals[flagged] = levels[flagged] = 0
        channels = spectra.shape[1] - np.count_nonzero(flagged, axis=1)
        noise = np.sqrt(np.vecdot(residuals, residuals) / np.maximum(channels - len(basis.rms), 1))
        foreground = solution[0] + (coefficients * np.hypot(1, 1 / basis.rms))[:, : len(solution) - 1] @ solution[1:]
        return {
            "level": levels.sum(axis=1) / channels,
            "flags": basis.inflation(flagged),
            "spike": np.maximum(residuals.max(axis=1), -residuals.min(axis=1)) / np.fmax(scatter, 1),
            "noise": noise,
            **dict(zip(self._foreground(), foreground.T, strict=True)),
            "distance": np.sqrt(np.mean(coefficients**2, axis=1)),
        }


class SightlineGuard(Guard):
    def checks(self) -> dict[str, Check]:
        return {
            "level": Check("its mean 1 - F is {value:.3g} " + _RANGE + "; check its unit and continuum", 0.3, 1, 1e-3),
            "flags": Check(
                "{value:.0%} of its channels are flagged, against {high:.0%} at most in training; " + _LIKE,
                0.5,
                0.5,
                0.02,
            ),
            "noise": Check("its noise is {value:.3g} times the trained level " + _RANGE + f"; {_LIKE}", 0.1, 0.3, 0.1),
            "spike": Check("one channel is {value:.3g} sigma too bright " + _RANGE + "; flag it", None, 0.6, 2.5),
            "distance": Check("its power lies {value:.3g} sigma from the training set " + _RANGE, None, 1, 3),
        }

    def _power(self, observed: np.ndarray) -> np.ndarray:
        return np.log(self.encoder.instrument.summaries(observed)[0] / self.state["noise_power"] + 1)

    def prepare(self, batch: Mapping[str, np.ndarray]) -> None:
        encoder = self.encoder
        self.state["noise_power"] = encoder.instrument.summaries(encoder.levelled(encoder.pure_noise()))[0].mean(axis=0)
        power = self._power(encoder.levelled(encoder.observed(batch[NOISY])))
        covariance = np.atleast_2d(np.cov(power.T)) + 1e-5 * np.eye(power.shape[1])
        self.state |= {"mean": power.mean(axis=0), "whitening": np.linalg.inv(np.linalg.cholesky(covariance)).T}

    def measure(self, batch: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        observed = self.encoder.levelled(self.encoder.observed(batch[NOISY]))
        z = observed / self.encoder.instrument.noise_rms.mean()
        noise = fastsim.white_noise(z)
        # Against the brighter neighbour, since a fitted continuum lifts all clear channels above 1.
        spike = (np.minimum(z[:, :-4], z[:, 4:]).clip(max=0) - z[:, 2:-2]).max(axis=1)
        bright = np.partition(z, z.shape[1] // 10)[:, z.shape[1] // 10]
        return {
            "level": observed.mean(axis=1),
            "flags": np.isnan(batch[NOISY]).mean(axis=1),
            "noise": noise,
            "spike": np.maximum(spike, -z[:, [0, 1, -2, -1]].min(axis=1) + bright.clip(max=0)),
            "distance": np.sqrt(
                np.mean(((self._power(observed) - self.state["mean"]) @ self.state["whitening"]) ** 2, axis=1)
            ),
        }


class CampaignGuard(Guard):
    """For a model that has learnt a telescope's faults. It stops only what lies far beyond any of them."""

    def checks(self) -> dict[str, Check]:
        noise_range, noise = self.encoder.recipe.systematics.noise_range, "its noise is {value:.3g} times the recipe's"
        return {
            "level": Check("its mean 1 - F is {value:.3g} " + _RANGE + "; check its unit and continuum", 1, 1, 0.05),
            "flags": Check("{value:.0%} of the model's band is flagged or lies beyond its source; " + _LIKE, None, 0),
            "silence": Check(noise + ", so it is no measurement; is it a column of errors, or a model?", 0, None),
            "noise": Check(f"{noise}, beyond the {noise_range:g} that was trained; {_LIKE}", None, 0),
            "structure": Check("its rms is {value:.3g} of the flux " + _RANGE + f"; flag spikes, or {_LIKE}", None, 3),
        }

    def prepare(self, batch: Mapping[str, np.ndarray]) -> None:
        pass

    def fit(self, batches: Iterable[Mapping[str, np.ndarray]]) -> None:
        """Training strays from the dataset's rows, so the limits on flags and noise follow from how far it does."""
        super().fit(batches)
        encoder, limits = self.encoder, {name: self.state[f"limits.{name}"] for name in self.checks()}
        limits["flags"][3] = 1 - _LEAST_SEEN * (1 - limits["flags"][0])
        limits["silence"][2] = encoder.no_noise
        limits["noise"][3] = limits["noise"][1] + _NOISE_ROOM * encoder.noise_limits[1] / encoder.nominal.mean()
        limits["structure"][3] += _NOISE_ROOM * encoder.noise_limits[1] * encoder.recipe.systematics.stretch

    def measure(self, batch: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        rows = self.encoder.in_front(batch)
        seen = np.count_nonzero(rows == rows, axis=1)
        filled, nominal = np.nan_to_num(rows), self.encoder.nominal.mean()
        mean, noise = filled.sum(axis=1) / seen.clip(1), np.nan_to_num(fastsim.plateau_noise(rows) / nominal, nan=1)
        return {
            "level": mean * (self.encoder.settings["continuum"] == "known"),
            "flags": 1 - seen / rows.shape[1],
            "silence": noise,
            "noise": np.nan_to_num(fastsim.white_noise(rows) / nominal, nan=1),
            "structure": np.sqrt((np.vecdot(filled, filled) / seen.clip(1) - mean**2).clip(0)),
        }


def guard_for(encoder: Any) -> Guard:
    if encoder.recipe.probe == "global":
        return SpectrumGuard(encoder)
    return CampaignGuard(encoder) if encoder.takes_any_source else SightlineGuard(encoder)
