"""The default learner for the ideal instrument: the mixture network on features pooled over sightlines."""

from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from learners.calibration import jointly_calibrating_factors
from learners.encoders.sightlines import MOST_SIGHTLINES
from learners.examples import Examples
from learners.models.layers import dense, new_layer, silu
from learners.models.mixture import MixtureNetwork
from learners.parts import State, Training
from learners.posterior import Mixture
from learners.sloped_prior import SlopedPosterior, room, unit_ceiling

_CALIBRATED_COUNTS = (1, 3, 10)
_NEW_BOXES = 1.03  # calibration rows share their boxes with training rows; errors on other boxes are this much wider


class PoolingNetwork(MixtureNetwork):
    """A deep set (Zaheer et al. 2017): one small network encodes each sightline, and the mean of that goes on."""

    defaults = MixtureNetwork.defaults | {
        "mixture": 6,
        "learning_rate": 4e-3,
        "weight_decay": 0.2,
        "sightline_width": 64,
    }
    joint_weight, marginal_weight, error_weight = 1.0, 0.0, 0.0

    @cached_property
    def ceiling(self) -> np.ndarray:
        return unit_ceiling(self.recipe)

    def _size_for(self, rows: int) -> dict[str, int]:
        return {"width": 96, "batch": 256, "steps": int(np.clip(40 * rows // 256, 200, 14_000))}

    def _inputs(self, each: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each sightline's standardised features, and those of the stack, where a weak signal shows first."""
        count = each.shape[1]
        grown = np.exp(each)  # which is vector code, unlike np.sinh
        stacked = np.arcsinh((grown - 1 / grown).sum(axis=1) / np.float32(2 * np.sqrt(count)))
        counts = np.tile(np.array([np.log(count / 10), count**-0.5], np.float32), (len(each), 1))
        mean, rms = self.state["feature_mean"], self.state["feature_rms"]
        return (each - mean) / rms, np.hstack([(stacked - mean) / rms, counts])

    def _embedded(self, weights: Mapping[str, Any], inputs: tuple) -> Any:
        each, stacked = inputs
        pooled = silu(dense(weights, "each", each)).mean(1)
        return dense(weights, "first", stacked) + dense(weights, "pooled", pooled)

    def _with_model_error(self, unit: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
        """Merging groups averages their temperature errors away. This puts that `share` back, as a shift of log_fx."""
        if not len(self.ceiling) or self.recipe.igm.source:
            return unit
        low, high = np.array(list(self.recipe.priors.values())).T
        x_hi, log_fx = (low + (high - low) * unit).T
        cold, warm = (np.log(self.recipe.neutral_temperature_k(x_hi, log_fx + step)) for step in (-0.25, 0.25))
        shift = (
            share * self.recipe.igm.model_scatter * rng.standard_normal(len(unit)) / np.maximum(2 * (warm - cold), 0.1)
        )
        moved = 1 - np.abs(1 - np.abs(unit[:, 1] + shift / (high - low)[1]))  # reflected at the prior's ends
        return np.c_[unit[:, 0], moved]

    def _batches(self, examples: Examples, rng: np.random.Generator) -> Iterator[tuple]:
        """Each batch has its own number of sightlines. More than a group holds come from its nearest neighbours in
        the prior, under their mean parameters."""
        from scipy.spatial import KDTree

        statistics, batch = len(self.state["feature_mean"]), self.settings["batch"]
        group = examples.features // statistics
        for features, unit in examples.batches(max(batch, examples.block_rows), rng):
            each, tree = features.reshape(len(features), group, statistics), KDTree(unit)
            for rows in np.array_split(np.arange(len(each)), max(1, len(each) // batch)):
                count = rng.choice(
                    [group, 1, round(np.exp(rng.uniform(0, np.log(MOST_SIGHTLINES + 0.5))))], p=[0.4, 0.12, 0.48]
                )
                if count <= group:
                    chosen, target = each[rows[:, None], rng.permutation(group)[:count]], unit[rows]
                else:
                    merged = min(-(-count // group), len(each))
                    near = tree.query(unit[rows[:: min(merged, 2)]], range(1, merged + 1))[1]
                    chosen = each[near].reshape(len(near), -1, statistics)[:, :count]
                    target = np.repeat(unit[near], group, axis=1)[:, :count].mean(axis=1)
                    target = self._with_model_error(target, np.sqrt(1 - group / count), rng)
                yield *self._inputs(chosen), (target / room(self.ceiling, target)).astype(np.float32)

    def fit(self, examples: Examples, training: Training) -> None:
        from learners.descent import descend

        (features, unit), examples = examples.set_aside(10, most=3000)
        each = features.reshape(len(features), min(self.recipe.group_size, MOST_SIGHTLINES), -1)
        self.state = {"feature_mean": each.mean(axis=(0, 1)), "feature_rms": np.maximum(each.std(axis=(0, 1)), 0.5)}
        rng = np.random.default_rng(training.seed)
        weights: State = self._new_weights(rng, len(examples), each.shape[2] + 2, examples.targets)
        weights |= new_layer(rng, "each", each.shape[2], self.settings["sightline_width"])
        weights |= new_layer(rng, "pooled", self.settings["sightline_width"], self.settings["width"])
        batches = partial(self._batches, examples)
        self.state |= descend(weights, self._loss, batches, self.settings, training)
        counts = np.unique(np.minimum(_CALIBRATED_COUNTS, each.shape[1]))
        square = unit / room(self.ceiling, unit)
        stretches = [
            jointly_calibrating_factors(self._mixture(self._inputs(each[:, :n]), unit.shape[1]), square) for n in counts
        ]
        self.state |= {"counts": counts, "stretch": _NEW_BOXES * np.array(stretches)}

    def predict(self, features: np.ndarray) -> Mixture:
        each = features.astype(np.float32).reshape(len(features), -1, len(self.state["feature_mean"]))
        logs = np.log(each.shape[1]), np.log(self.state["counts"])
        stretch = np.array([np.interp(*logs, column) for column in self.state["stretch"].T])
        posterior = self._mixture(self._inputs(each), len(stretch)).widened(stretch)
        return SlopedPosterior(**vars(posterior), ceiling=self.ceiling) if len(self.ceiling) else posterior
