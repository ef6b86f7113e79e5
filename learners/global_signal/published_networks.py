"""The networks of Tripathi et al. The paper gives no optimiser or length of training; those are ours."""

from functools import partial
from typing import ClassVar

import numpy as np

from fastsim.recipes.settings import Settings
from learners.data.examples import Examples
from learners.models.layers import Values, Weights, dense, new_layer, tanh
from learners.parts import Learner, NotNegative, Positive, Size, State, Training, settled
from learners.posterior import Mixture

_EPOCHS, _MOST_STEPS = 300, 30_000
_MIDDLE = 0.5  # of a scaled prior, where the answers start
_SIGMA_SCALE = 0.1  # so that a standard deviation starts at a twentieth of the prior


class PaperNetworkSettings(Settings):
    steps: Size | None = None
    batch: Size = 128
    learning_rate: Positive = 2e-3
    weight_decay: NotNegative = 0.0


class PaperNetwork(Learner):
    """Section 5.1: two ReLU layers and a tanh layer, on the mean squared error."""

    hidden: ClassVar[tuple[int, int, int]] = (64, 27, 18)
    outputs_per_parameter = 1
    settings: PaperNetworkSettings
    search = {"batch": (32, 512), "learning_rate": (2e-4, 1e-2), "weight_decay": (1e-3, 1.0)}

    def _outputs(self, weights: Weights, features: Values) -> Values:
        hidden = dense(weights, "1", dense(weights, "0", features).clip(min=0)).clip(min=0)
        return dense(weights, "3", tanh(dense(weights, "2", hidden))) + _MIDDLE

    def _loss(self, weights: Weights, features: Values, truth: Values) -> Values:
        return ((self._outputs(weights, features) - truth) ** 2).mean()

    def fit(self, examples: Examples, training: Training) -> None:
        from learners.models.optimisers import AdamW
        from learners.models.training import Schedule, trained_weights

        self.settle(steps=min(_EPOCHS * -(-len(examples) // self.settings.batch), _MOST_STEPS))
        settings, rng = self.settings, np.random.default_rng(training.seed)
        sizes, weights = (examples.features, *self.hidden, self.outputs_per_parameter * examples.targets), State()
        for layer in range(len(sizes) - 1):
            weights |= new_layer(rng, str(layer), sizes[layer], sizes[layer + 1])
        batches = partial(examples.batches, settings.batch)
        schedule = Schedule(settled(settings.steps), settings.learning_rate, settings.weight_decay, AdamW)
        self.state = trained_weights(weights, self._loss, batches, schedule, training)

    def predict(self, features: np.ndarray) -> np.ndarray | Mixture:
        return self._outputs(self.state, features.astype(np.float32))


class MomentNetwork(PaperNetwork):
    """Appendix A: the mean and standard deviation of each marginal posterior (Jeffrey & Wandelt 2020)."""

    hidden = (128, 54, 36)
    outputs_per_parameter = 2

    def _moments(self, weights: Weights, features: Values) -> tuple[Values, Values]:
        outputs = self._outputs(weights, features).reshape(len(features), 2, -1)
        return outputs[:, 0], _SIGMA_SCALE * outputs[:, 1]

    def _loss(self, weights: Weights, features: Values, truth: Values) -> Values:
        mean, sigma = self._moments(weights, features)
        squared = (truth - mean) ** 2
        return squared.sum(0).log().sum() + ((squared - sigma**2) ** 2).sum(0).log().sum()  # eq. 18

    def predict(self, features: np.ndarray) -> Mixture:
        mean, sigma = self._moments(self.state, features.astype(np.float32))
        return Mixture.gaussian(mean, np.abs(sigma) + 1e-9)
