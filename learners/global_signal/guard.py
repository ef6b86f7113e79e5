"""The checks of a global spectrum."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from fastsim.observations.noise import white_noise
from learners.global_signal.best_fit import BestFit
from learners.global_signal.encoders import SpectrumEncoder
from learners.global_signal.known_signals import KnownSignals
from learners.guard import IN_TRAINING, LIKE, Check, Guard
from learners.parts import Batch, Prediction, point_estimate

_ROUNDING = 1e-9
_NOISELESS_MARGIN = 3  # without noise a residual is only what the basis misses, which has far heavier tails
_FEWEST_SHAPES, _ROWS_PER_SHAPE = 4, 20  # from which the foreground is read: few rows could not fit them all
_LEAST_DIFFERENCE_MK = 0.1  # between two signals, that could matter
_SCATTER_STEP = 4  # every fourth channel gives the scatter well enough


class SpectrumGuard(Guard):
    encoder: SpectrumEncoder

    def __init__(self, encoder: SpectrumEncoder) -> None:
        super().__init__(encoder)
        recipe = encoder.recipe
        # A stored model has no likelihood for a user's own physics, since it runs none of their code.
        self.judges_predictions = recipe.noise and not recipe.own_inputs()
        self._known = KnownSignals(encoder) if recipe.own_inputs() else None
        self._foreground = [name for name in recipe.foreground_names() if name in encoder.prior.free_names]

    @cached_property
    def best_fit(self) -> BestFit:
        return BestFit(self.encoder.sky, self.encoder.basis)

    def checks(self) -> dict[str, Check]:
        has_noise = self.encoder.recipe.noise
        level = Check(
            f"its level is {{value:.3g}} K {IN_TRAINING}; check its unit, or widen the foreground's priors",
            margin_below=0.15,
            margin_above=0.5,
            least_margin=_ROUNDING,
        )
        flags = Check(
            f"its flags widen the errors {{value:.3g}} times {IN_TRAINING}; {LIKE}", margin_above=1, least_margin=0.12
        )
        spike = Check(
            f"one channel stands {{value:.3g}} sigma out {IN_TRAINING}; flag it",
            margin_above=0.8 if has_noise else _NOISELESS_MARGIN,
            least_margin=2.5,
        )
        noise = Check(
            "its noise, or structure that the model lacks, is {value:.3g} times the trained noise",
            margin_above=0.6 if has_noise else _NOISELESS_MARGIN,
            least_margin=0.1,
        )
        term_margin = 0.25 if self._known else 0.04  # the terms are read less well beside a signal of any depth
        terms = {
            name: Check(
                f"its foreground has {name} near {{value:.5g}}, outside the model's prior",
                margin_below=term_margin,
                margin_above=term_margin,
                least_margin=_ROUNDING,
            )
            for name in self._foreground
        }
        distance = Check(
            f"its shape lies {{value:.3g}} sigma from the training set {IN_TRAINING}", margin_above=2, least_margin=5
        )
        nearest = Check(
            f"without its foreground it is {{value:.3g}} mK rms from the nearest training signals {IN_TRAINING}",
            margin_above=0.7,
            least_margin=_LEAST_DIFFERENCE_MK,
        )
        checks = {"level": level, "flags": flags, "spike": spike, "noise": noise, **terms, "distance": distance}
        return checks | ({"nearest": nearest} if self._known else {})

    def prepare(self, batch: Batch) -> None:
        """Learn to read the foreground's terms from a spectrum's leading shapes."""
        basis = self.encoder.basis
        coefficients, _ = basis.project(batch[self.encoder.observed])
        shapes = len(coefficients) // _ROWS_PER_SHAPE + _FEWEST_SHAPES
        design = np.c_[np.ones(len(coefficients)), (coefficients / basis.rms)[:, :shapes]]
        terms = batch["params"][:, [self.encoder.prior.names.index(name) for name in self._foreground]]
        self.state["to_foreground"] = np.linalg.lstsq(design, terms)[0]
        if self._known:
            self.state["signals"] = self._known.collect(batch)

    def measure(self, batch: Batch) -> dict[str, np.ndarray]:
        spectra, basis = batch[self.encoder.observed], self.encoder.basis
        coefficients, residuals = basis.project(spectra)
        flagged, levels = np.isnan(spectra), np.abs(spectra)
        scatter = white_noise(residuals[:, ::_SCATTER_STEP], order=0)
        residuals[flagged] = levels[flagged] = 0
        channels = spectra.shape[1] - np.count_nonzero(flagged, axis=1)
        offsets, slopes = self.state["to_foreground"][0], self.state["to_foreground"][1:]
        foreground = offsets + (coefficients / basis.rms)[:, : len(slopes)] @ slopes
        return {
            "level": levels.sum(axis=1) / channels,
            "flags": basis.inflation(flagged),
            "spike": np.maximum(residuals.max(axis=1), -residuals.min(axis=1)) / np.fmax(scatter, 1),
            "noise": np.sqrt(np.vecdot(residuals, residuals) / np.maximum(channels - len(basis.rms), 1)),
            **dict(zip(self._foreground, foreground.T, strict=True)),
            # A coefficient spreads with its shape, and by 1 with the noise.
            "distance": np.sqrt(np.mean((coefficients / np.hypot(basis.rms, 1)) ** 2, axis=1)),
            **({"nearest": self._known.distance_mk(batch, self.state["signals"])} if self._known else {}),
        }

    def misfits(self, batch: Batch, prediction: Prediction) -> Iterator[str | None]:
        if self.judges_predictions:
            yield from (reason for _, reason in self.best_fit(batch["spectrum"], point_estimate(prediction)))
