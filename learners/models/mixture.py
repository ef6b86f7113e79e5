"""The default learner: a residual network whose output is a Gaussian mixture inside the prior."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from learners.calibration import calibrating_factors
from learners.examples import Examples
from learners.models.layers import dense, new_layer, residual_layers
from learners.parts import Learner, State, Training
from learners.posterior import EDGE, Mixture


class MixtureNetwork(Learner):
    defaults = {
        "width": None,
        "depth": 3,
        "mixture": 2,
        "steps": None,
        "batch": None,
        "learning_rate": 7e-3,
        "weight_decay": 0.1,
    }

    search = {"width": (64, 256), "depth": (2, 5), "learning_rate": (1e-3, 2e-2), "weight_decay": (0.01, 1.0)}

    # In the loss. Among ten parameters, the joint likelihood at full weight would starve the marginal ones.
    joint_weight, marginal_weight, error_weight = 0.3, 1.0, 1.0

    def _size_for(self, rows: int) -> dict[str, int]:
        batch = 256 if rows < 25_000 else 512 if rows < 250_000 else 1024
        steps = min(60 * rows // batch, int(4500 * (rows / 45_000) ** 0.3))
        return {"width": 128 if rows < 250_000 else 192, "batch": batch, "steps": max(steps, 100)}

    def _embedded(self, weights: Mapping[str, Any], inputs: tuple) -> Any:
        return dense(weights, "first", inputs[0])

    def _outputs(self, weights: Mapping[str, Any], inputs: tuple, p: int) -> tuple[Any, Any, Any, Any]:
        """Per Gaussian: log weight up to a constant, centres, log widths, and the correlations' lower triangle."""
        hidden = residual_layers(weights, "hidden", self._embedded(weights, inputs))
        out = dense(weights, "last", hidden).reshape(len(hidden), self.settings["mixture"], -1)
        return (out[..., 0], out[..., 1 : 1 + p], out[..., 1 + p : 1 + 2 * p].clip(-8, 2), out[..., 1 + 2 * p :])

    def _loss(self, weights: Mapping[str, Any], *batch: Any) -> Any:
        import torch

        unit, p = batch[-1], batch[-1].shape[1]
        logits, centres, log_widths, lower = self._outputs(weights, batch[:-1], p)
        log_weights, widths = logits.log_softmax(1), log_widths.exp()
        z = (torch.special.ndtri(unit.clip(EDGE, 1 - EDGE))[:, None] - centres) / widths
        marginal = (log_weights[..., None] - 0.5 * z**2 - log_widths).logsumexp(1).mean()

        factor = torch.eye(p, device=z.device).repeat(*z.shape[:2], 1, 1)
        factor[(..., *torch.tril_indices(p, p, -1))] = lower
        norms = factor.norm(dim=-1)
        white = torch.linalg.solve_triangular(factor, (z * norms)[..., None], upper=False, unitriangular=True)
        joint = (log_weights + (norms.log() - 0.5 * white[..., 0] ** 2 - log_widths).sum(2)).logsumexp(1).mean()

        # A likelihood rewards sharpening the easy cases; the mean's error keeps effort on the hard ones.
        mean = (log_weights.exp()[..., None] * torch.special.ndtr(centres / (1 + widths**2).sqrt())).sum(1)
        error = ((mean - unit) ** 2).mean().log()
        return self.error_weight * error - self.marginal_weight * marginal - self.joint_weight * joint / p

    def _new_weights(self, rng: np.random.Generator, rows: int, inputs: int, p: int) -> State:
        sizes = self._size_for(rows)
        settings = self.settings = {key: sizes[key] if value is None else value for key, value in self.settings.items()}
        weights = new_layer(rng, "first", inputs, width := settings["width"])
        for layer in range(settings["depth"]):
            weights |= new_layer(rng, f"hidden{layer}", width, width)
        return weights | new_layer(rng, "last", width, settings["mixture"] * (1 + p * (p + 3) // 2), gain=0.1)

    def fit(self, examples: Examples, training: Training) -> None:
        from learners.descent import descend

        (features, unit), examples = examples.set_aside(10)
        weights = self._new_weights(
            np.random.default_rng(training.seed), len(examples), examples.features, examples.targets
        )
        self.state = descend(
            weights, self._loss, partial(examples.batches, self.settings["batch"]), self.settings, training
        )
        self.state["stretch"] = calibrating_factors(self._mixture((features,), examples.targets), unit, tails=True)

    def _mixture(self, inputs: tuple, p: int) -> Mixture:
        outputs = self._outputs(self.state, inputs, p)
        logits, centres, log_widths, lower = (output.astype(np.float64) for output in outputs)
        weights = np.exp(logits - logits.max(axis=1, keepdims=True))
        factor = np.tile(np.eye(p), (*logits.shape, 1, 1))
        factor[(..., *np.tril_indices(p, -1))] = lower
        factor /= np.linalg.norm(factor, axis=-1, keepdims=True)
        return Mixture(weights / weights.sum(axis=1, keepdims=True), centres, np.exp(log_widths), factor, bounded=True)

    def predict(self, features: np.ndarray) -> Mixture:
        return self._mixture((features.astype(np.float32),), self.state["stretch"].shape[1]).widened(
            self.state["stretch"]
        )
