"""The first network of `ratio`, which reads from one sightline's features what its clean spectrum is like.

The clean spectrum is known in training, and says far more about a sightline than its two parameters do. So this
network learns more from each row, and more alike from seed to seed, than one that is taught the parameters.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from learners.data.examples import Examples
from learners.forest.campaigns import LABELS
from learners.forest.contrasts import FEATURES, QUALITY_FEATURES
from learners.models.layers import Values, Weights, dense, hidden_layers, new_layer
from learners.parts import State, Training

if TYPE_CHECKING:
    from learners.models.training import Schedule

_LOG_WIDTH_LIMITS = (-6, 2)  # of a standardised label
_SIZE_LABELS = 4  # the first labels, whose whole distribution matters
_THRESHOLDS = (0.35, 0.5, 0.65, 0.8)  # quantiles of those: the network also says whether each is passed
_SAMPLE_SIGHTLINES = 50_000
_LEAST_RMS = 0.05  # of a feature
_BATCH = 1024
_RATE = 0.4  # of the learning rate


def _inputs(state: State, features: np.ndarray) -> np.ndarray:
    """Held to the range of training, where the network's answers mean something."""
    return (features.clip(*state["reader.range"]) - state["reader.mean"]) / state["reader.rms"]


def _outputs(weights: Weights, inputs: Values) -> tuple[Values, Values, Values]:
    """The labels' means, ln of their widths, and the logits of the thresholds."""
    out = dense(weights, "reader.last", hidden_layers(weights, "reader", inputs))
    labels = LABELS.stop - LABELS.start
    return out[:, :labels], out[:, labels : 2 * labels].clip(*_LOG_WIDTH_LIMITS), out[:, 2 * labels :]


def _loss(weights: Weights, inputs: Values, labels: Values, passed: Values) -> Values:
    from torch.nn.functional import binary_cross_entropy_with_logits

    means, log_widths, logits = _outputs(weights, inputs)
    widths = log_widths.exp()
    # Weighed by the width (Seitzer et al. 2022), or the easy sightlines would take all the effort.
    surprise = (0.5 * ((labels - means) / widths) ** 2 + log_widths) * widths.detach()
    return surprise.mean() + binary_cross_entropy_with_logits(logits, passed)


def _sightlines(features: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    each = features.reshape(-1, FEATURES)
    return each, targets.reshape(len(each), -1)[:, LABELS]


def _batches(state: State, examples: Examples, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, ...]]:
    for block in examples.batches(examples.block_rows, rng):
        features, labels = _sightlines(*block)
        for rows in np.array_split(rng.permutation(len(labels)), max(1, len(labels) // _BATCH)):
            passed = (labels[rows, None, :_SIZE_LABELS] > state["reader.thresholds"]).reshape(len(rows), -1)
            scaled = (labels[rows] - state["reader.label_mean"]) / state["reader.label_rms"]
            yield _inputs(state, features[rows]), scaled, passed.astype(np.float32)


def fit_reader(examples: Examples, width: int, depth: int, schedule: "Schedule", training: Training) -> State:
    """Its weights and scales, under names that start with "reader"."""
    from learners.models.training import trained_weights

    sample = min(examples.block_rows, _SAMPLE_SIGHTLINES * FEATURES // examples.features)
    features, labels = _sightlines(*examples.read(0, sample))
    rms = np.maximum(features.std(axis=0), _LEAST_RMS)
    state = {
        "reader.mean": features.mean(axis=0),
        "reader.rms": rms,
        "reader.range": np.stack([features.min(axis=0) - rms, features.max(axis=0) + rms]),
        "reader.label_mean": labels.mean(axis=0),
        "reader.label_rms": np.maximum(labels.std(axis=0), _LEAST_RMS),
        "reader.thresholds": np.quantile(labels[:, :_SIZE_LABELS], _THRESHOLDS, axis=0).astype(np.float32),
    }
    rng = np.random.default_rng(training.seed)
    weights = new_layer(rng, "reader.first", FEATURES, width, gain=0.3)
    for layer in range(depth):
        weights |= new_layer(rng, f"reader.hidden{layer}", width, width)
    weights |= new_layer(rng, "reader.last", width, 2 * labels.shape[1] + _SIZE_LABELS * len(_THRESHOLDS), gain=0.1)
    schedule = replace(schedule, learning_rate=_RATE * schedule.learning_rate)
    return state | trained_weights(weights, _loss, partial(_batches, state, examples), schedule, training)


def read(state: State, features: np.ndarray) -> np.ndarray:
    """(..., readings) from (..., FEATURES): what the network says, and how good the sightline is."""
    inputs = _inputs(state, features.reshape(-1, FEATURES))
    means, log_widths, logits = _outputs(state, inputs)
    readings = np.hstack([means, log_widths + 1, np.arcsinh(logits) / 2, inputs[:, QUALITY_FEATURES]])
    return readings.reshape(*features.shape[:-1], -1)
