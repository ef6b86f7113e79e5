"""The default learner for the ideal instrument: the mixture network on features pooled over sightlines."""

from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np

from fastsim.probes.forest.recipe import ForestRecipe
from learners.data.examples import Examples
from learners.forest.encoders import MOST_SIGHTLINES
from learners.forest.sightline_counts import USUAL_SIGHTLINES, CountChances
from learners.forest.sloped_prior import SlopedPosterior, ceiling_table, squeeze
from learners.models.calibration import jointly_calibrating_factors
from learners.models.layers import Values, Weights, dense, new_layer, silu
from learners.models.mixture import CALIBRATION_ONE_IN, MixtureNetwork, MixtureSettings
from learners.parts import NotNegative, Positive, Size, Training, settled
from learners.posterior import Mixture

_COUNT_CHANCES = CountChances(group=0.4, one=0.12, any_number=0.48)
_COUNT_FEATURES = 2
_CALIBRATED_COUNTS, _CALIBRATION_GROUPS = (1, 3, 10), 3000
_NEW_BOXES = 1.03  # calibration rows share their boxes with training rows; errors on other boxes are this much wider
_LEAST_RMS = 0.5  # of a feature: that of pure noise is near 1
_PASSES, _BATCH, _STEPS = 40, 256, (200, 14_000)
_LOG_FX_STEP = 0.5  # over which the slope of ln temperature is taken
_LEAST_SLOPE = 0.1  # where the gas is unheated, no log_fx could stand for an error in its temperature


class PoolingSettings(MixtureSettings):
    mixture: Size = 6
    learning_rate: Positive = 4e-3
    weight_decay: NotNegative = 0.2
    sightline_width: Size = 64


class PoolingNetwork(MixtureNetwork):
    """A deep set (Zaheer et al. 2017): one small network encodes each sightline, and the mean of that goes on."""

    recipe: ForestRecipe
    settings: PoolingSettings
    joint_weight, marginal_weight, error_weight = 1.0, 0.0, 0.0

    @cached_property
    def ceiling(self) -> np.ndarray:
        return ceiling_table(self.prior)

    def _size_for(self, rows: int) -> dict[str, int]:
        return {"width": 96, "batch": _BATCH, "steps": int(np.clip(_PASSES * rows // _BATCH, *_STEPS))}

    def _inputs(self, each: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each sightline's standardised features, and those of the stack, where a weak signal shows first."""
        count = each.shape[1]
        grown = np.exp(each)  # which is vector code, unlike np.sinh
        stacked = np.arcsinh((grown - 1 / grown).sum(axis=1) / np.float32(2 * np.sqrt(count)))
        counts = np.tile(np.array([np.log(count / USUAL_SIGHTLINES), count**-0.5], np.float32), (len(each), 1))
        mean, rms = self.state["feature_mean"], self.state["feature_rms"]
        return (each - mean) / rms, np.hstack([(stacked - mean) / rms, counts])

    def _embedded(self, weights: Weights, inputs: tuple) -> Values:
        each, stacked = inputs
        pooled = silu(dense(weights, "each", each)).mean(1)
        return dense(weights, "first", stacked) + dense(weights, "pooled", pooled)

    def _with_model_error(self, truth: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
        """Merging groups averages their temperature errors away. This puts that `share` back, as a shift of log_fx."""
        if not len(self.ceiling) or self.recipe.igm.source:
            return truth
        x_hi, log_fx = self.prior.unscaled(truth).T
        steps = -_LOG_FX_STEP / 2, _LOG_FX_STEP / 2
        cold, warm = (np.log(self.recipe.neutral_temperature_k(x_hi, log_fx + step)) for step in steps)
        slope = np.maximum((warm - cold) / _LOG_FX_STEP, _LEAST_SLOPE)
        shift = share * self.recipe.igm.model_scatter * rng.standard_normal(len(truth)) / slope
        moved = 1 - np.abs(1 - np.abs(truth[:, 1] + shift / self.prior.span[1]))  # reflected at the prior's ends
        return np.c_[truth[:, 0], moved]

    def _batches(self, examples: Examples, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, ...]]:
        """Each batch has its own number of sightlines. More than a group holds come from its nearest neighbours in
        the prior, under their mean parameters."""
        from scipy.spatial import KDTree

        statistics, batch = len(self.state["feature_mean"]), settled(self.settings.batch)
        group = examples.features // statistics
        for features, truth in examples.batches(max(batch, examples.block_rows), rng):
            each, tree = features.reshape(len(features), group, statistics), KDTree(truth)
            for rows in np.array_split(np.arange(len(each)), max(1, len(each) // batch)):
                count = _COUNT_CHANCES.draw(rng, group, MOST_SIGHTLINES)
                if count <= group:
                    chosen, target = each[rows[:, None], rng.permutation(group)[:count]], truth[rows]
                else:
                    merged = min(-(-count // group), len(each))
                    _, near = tree.query(
                        truth[rows[:: min(merged, 2)]], range(1, merged + 1)
                    )  # half as many: they are large
                    chosen = each[near].reshape(len(near), -1, statistics)[:, :count]
                    target = np.repeat(truth[near], group, axis=1)[:, :count].mean(axis=1)
                    target = self._with_model_error(target, np.sqrt(1 - group / count), rng)
                yield *self._inputs(chosen), (target / squeeze(self.ceiling, target)).astype(np.float32)

    def fit(self, examples: Examples, training: Training) -> None:
        (features, truth), examples = examples.set_aside(CALIBRATION_ONE_IN, most=_CALIBRATION_GROUPS)
        each = features.reshape(len(features), min(self.recipe.group_size, MOST_SIGHTLINES), -1)
        _, group, statistics = each.shape
        rms = np.maximum(each.std(axis=(0, 1)), _LEAST_RMS)
        self.state = {"feature_mean": each.mean(axis=(0, 1)), "feature_rms": rms}
        rng = np.random.default_rng(training.seed)
        weights = self._new_weights(rng, len(examples), statistics + _COUNT_FEATURES)
        weights |= new_layer(rng, "each", statistics, self.settings.sightline_width)
        weights |= new_layer(rng, "pooled", self.settings.sightline_width, settled(self.settings.width))
        self.state |= self._trained(weights, partial(self._batches, examples), training)
        counts, on_square = np.unique(np.minimum(_CALIBRATED_COUNTS, group)), truth / squeeze(self.ceiling, truth)
        stretches = [jointly_calibrating_factors(self._mixture(self._inputs(each[:, :n])), on_square) for n in counts]
        self.state |= {"counts": counts, "stretch": _NEW_BOXES * np.array(stretches)}

    def predict(self, features: np.ndarray) -> Mixture:
        each = features.astype(np.float32).reshape(len(features), -1, len(self.state["feature_mean"]))
        log_count, log_counts = np.log(each.shape[1]), np.log(self.state["counts"])
        stretch = np.array([np.interp(log_count, log_counts, column) for column in self.state["stretch"].T])
        posterior = self._mixture(self._inputs(each)).widened(stretch)
        return SlopedPosterior(**vars(posterior), ceiling=self.ceiling) if len(self.ceiling) else posterior
