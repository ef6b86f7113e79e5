"""The default learner: a residual network whose output is a Gaussian mixture inside the prior."""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastsim.recipes.settings import Settings
from learners.data.examples import Examples
from learners.models.calibration import calibrating_factors
from learners.models.layers import Values, Weights, dense, new_layer, residual_layers
from learners.parts import Batches, Learner, NotNegative, Positive, Size, State, Training, settled
from learners.posterior import EDGE, Mixture

CALIBRATION_ONE_IN = 10  # of the training rows
_LOG_WIDTH_LIMITS = (-8, 2)  # in the probit of a prior: from far below any posterior to far beyond the prior
_LAST_GAIN = 0.1  # so that training starts from answers that are near the prior

# How a fit grows with its rows. These were chosen for the best score in about a minute at 50,000 rows.
_MEDIUM_ROWS, _LARGE_ROWS = 25_000, 250_000
_MOST_PASSES, _FEWEST_STEPS = 60, 100
_USUAL_ROWS, _USUAL_STEPS, _STEPS_EXPONENT = 45_000, 4500, 0.3


class MixtureSettings(Settings):
    width: Size | None = None
    depth: Size = 3
    mixture: Size = 2  # Gaussians
    steps: Size | None = None
    batch: Size | None = None
    learning_rate: Positive = 7e-3
    weight_decay: NotNegative = 0.1


class _Outputs(NamedTuple):
    """For each observation and Gaussian."""

    logits: Values  # ln of its weight, up to a constant
    centres: Values
    log_widths: Values
    lower: Values  # the triangle below the diagonal of its correlation's Cholesky factor, before that is normalised


class MixtureNetwork(Learner):
    settings: MixtureSettings
    search = {"width": (64, 256), "depth": (2, 5), "learning_rate": (1e-3, 2e-2), "weight_decay": (0.01, 1.0)}

    # In the loss. Among ten parameters, the joint likelihood at full weight would starve the marginal ones.
    joint_weight, marginal_weight, error_weight = 0.3, 1.0, 1.0

    def _size_for(self, rows: int) -> dict[str, int]:
        batch = 256 if rows < _MEDIUM_ROWS else 512 if rows < _LARGE_ROWS else 1024
        steps = min(_MOST_PASSES * rows // batch, int(_USUAL_STEPS * (rows / _USUAL_ROWS) ** _STEPS_EXPONENT))
        return {"width": 128 if rows < _LARGE_ROWS else 192, "batch": batch, "steps": max(steps, _FEWEST_STEPS)}

    def _embedded(self, weights: Weights, inputs: tuple) -> Values:
        (features,) = inputs
        return dense(weights, "first", features)

    def _outputs(self, weights: Weights, inputs: tuple) -> _Outputs:
        hidden, free = residual_layers(weights, "hidden", self._embedded(weights, inputs)), len(self.prior.low)
        out = dense(weights, "last", hidden).reshape(len(hidden), self.settings.mixture, -1)
        centres, log_widths = out[..., 1 : 1 + free], out[..., 1 + free : 1 + 2 * free]
        return _Outputs(out[..., 0], centres, log_widths.clip(*_LOG_WIDTH_LIMITS), out[..., 1 + 2 * free :])

    def _loss(self, weights: Weights, *batch: Values) -> Values:
        import torch

        truth, free = batch[-1], len(self.prior.low)
        logits, centres, log_widths, lower = self._outputs(weights, batch[:-1])
        log_weights, widths = logits.log_softmax(1), log_widths.exp()
        z = (torch.special.ndtri(truth.clip(EDGE, 1 - EDGE))[:, None] - centres) / widths
        marginal = (log_weights[..., None] - 0.5 * z**2 - log_widths).logsumexp(1).mean()

        factor = torch.eye(free, device=z.device).repeat(*z.shape[:2], 1, 1)
        factor[(..., *torch.tril_indices(free, free, -1))] = lower
        norms = factor.norm(dim=-1)
        white = torch.linalg.solve_triangular(factor, (z * norms)[..., None], upper=False, unitriangular=True)
        joint = (log_weights + (norms.log() - 0.5 * white[..., 0] ** 2 - log_widths).sum(2)).logsumexp(1).mean()

        # A likelihood rewards sharpening the easy cases; the mean's error keeps effort on the hard ones.
        mean = (log_weights.exp()[..., None] * torch.special.ndtr(centres / (1 + widths**2).sqrt())).sum(1)
        error = ((mean - truth) ** 2).mean().log()
        return self.error_weight * error - self.marginal_weight * marginal - self.joint_weight * joint / free

    def _new_weights(self, rng: np.random.Generator, rows: int, inputs: int) -> State:
        self.settle(**self._size_for(rows))
        width, free = settled(self.settings.width), len(self.prior.low)
        weights = new_layer(rng, "first", inputs, width)
        for layer in range(self.settings.depth):
            weights |= new_layer(rng, f"hidden{layer}", width, width)
        each_gaussian = 1 + 2 * free + free * (free - 1) // 2
        return weights | new_layer(rng, "last", width, self.settings.mixture * each_gaussian, _LAST_GAIN)

    def _trained(self, weights: State, batches: Batches, training: Training) -> State:
        from learners.models.training import Schedule, trained_weights

        settings = self.settings
        schedule = Schedule(settled(settings.steps), settings.learning_rate, settings.weight_decay)
        return trained_weights(weights, self._loss, batches, schedule, training)

    def fit(self, examples: Examples, training: Training) -> None:
        (features, truth), examples = examples.set_aside(CALIBRATION_ONE_IN)
        weights = self._new_weights(np.random.default_rng(training.seed), len(examples), examples.features)
        self.state = self._trained(weights, partial(examples.batches, settled(self.settings.batch)), training)
        self.state["stretch"] = calibrating_factors(self._mixture((features,)), truth, tails=True)

    def _mixture(self, inputs: tuple) -> Mixture:
        logits, centres, log_widths, lower = (output.astype(float) for output in self._outputs(self.state, inputs))
        weights, free = np.exp(logits - logits.max(axis=1, keepdims=True)), len(self.prior.low)
        factor = np.tile(np.eye(free), (*logits.shape, 1, 1))
        factor[(..., *np.tril_indices(free, -1))] = lower
        factor /= np.linalg.norm(factor, axis=-1, keepdims=True)
        return Mixture(weights / weights.sum(axis=1, keepdims=True), centres, np.exp(log_widths), factor, bounded=True)

    def predict(self, features: np.ndarray) -> Mixture:
        return self._mixture((features.astype(np.float32),)).widened(self.state["stretch"])
