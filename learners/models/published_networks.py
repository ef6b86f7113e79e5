"""The networks of Tripathi et al. The paper gives no optimiser or length of training; those are ours."""

from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

import numpy as np

from learners.examples import Examples
from learners.models.layers import dense, new_layer, tanh
from learners.parts import Learner, State, Training
from learners.posterior import Mixture


class PaperNetwork(Learner):
    """Section 5.1: two ReLU layers and a tanh layer, on the mean squared error."""

    hidden: ClassVar[tuple[int, int, int]] = (64, 27, 18)
    outputs_per_parameter = 1
    defaults = {"steps": None, "batch": 128, "learning_rate": 2e-3, "weight_decay": 0.0}
    search = {"batch": (32, 512), "learning_rate": (2e-4, 1e-2), "weight_decay": (1e-3, 1.0)}

    def _outputs(self, weights: Mapping[str, Any], features: Any) -> Any:
        hidden = dense(weights, "1", dense(weights, "0", features).clip(min=0)).clip(min=0)
        return dense(weights, "3", tanh(dense(weights, "2", hidden))) + 0.5

    def _loss(self, weights: Mapping[str, Any], features: Any, unit: Any) -> Any:
        return ((self._outputs(weights, features) - unit) ** 2).mean()

    def fit(self, examples: Examples, training: Training) -> None:
        from learners.descent import descend
        from learners.optimisers import adam_step

        settings, rng = self.settings, np.random.default_rng(training.seed)
        settings["steps"] = settings["steps"] or min(300 * -(-len(examples) // settings["batch"]), 30_000)
        sizes, weights = (examples.features, *self.hidden, self.outputs_per_parameter * examples.targets), State()
        for layer in range(4):
            weights |= new_layer(rng, str(layer), sizes[layer], sizes[layer + 1])
        batches = partial(examples.batches, settings["batch"])
        self.state = descend(weights, self._loss, batches, settings, training, adam_step)

    def predict(self, features: np.ndarray) -> np.ndarray | Mixture:
        return self._outputs(self.state, features.astype(np.float32))


class MomentNetwork(PaperNetwork):
    """Appendix A: the mean and standard deviation of each marginal posterior (Jeffrey & Wandelt 2020)."""

    hidden = (128, 54, 36)
    outputs_per_parameter = 2

    def _moments(self, weights: Mapping[str, Any], features: Any) -> tuple[Any, Any]:
        outputs = self._outputs(weights, features).reshape(len(features), 2, -1)
        return outputs[:, 0], 0.1 * outputs[:, 1]

    def _loss(self, weights: Mapping[str, Any], features: Any, unit: Any) -> Any:
        mean, sigma = self._moments(weights, features)
        squared = (unit - mean) ** 2
        return squared.sum(0).log().sum() + ((squared - sigma**2) ** 2).sum(0).log().sum()  # eq. 18

    def predict(self, features: np.ndarray) -> Mixture:
        mean, sigma = self._moments(self.state, features.astype(np.float32))
        return Mixture.gaussian(mean, np.abs(sigma) + 1e-9)
