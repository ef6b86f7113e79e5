"""What Gaussian processes and support vector regressions share: a weighted sum of kernels around centres."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from learners.parts import Learner
from learners.posterior import Mixture

BLOCK_VALUES = 2**21
_METRIC_POWER = 0.35  # the method has 0.5, which drops weak directions too soon


def row_blocks(rows: int, columns: int) -> Iterator[slice]:
    step = max(1, BLOCK_VALUES // columns)
    return (slice(start, start + step) for start in range(0, rows, step))


def _squared_distances(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    squared = points @ (-2 * centres.T)
    squared += (points**2).sum(axis=1)[:, None]
    squared += (centres**2).sum(axis=1)
    return np.maximum(squared, 0, out=squared)


def matern(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The Matern kernel of order 5/2 and unit length."""
    r = np.sqrt(_squared_distances(points * 5**0.5, centres * 5**0.5))
    return np.exp(-r) * (1 + r * (1 + r * (1 / 3)))


def gaussian(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return np.exp(-_squared_distances(points, centres))


KERNELS = {"matern": matern, "gaussian": gaussian}


def kernel_matrix(kernel: str, points: np.ndarray) -> np.ndarray:
    matrix = np.empty((len(points), len(points)))
    for rows in row_blocks(*matrix.shape):
        matrix[rows] = KERNELS[kernel](points[rows], points)
    return matrix


def learn_metric(features: np.ndarray, truth: np.ndarray, rounds: int, ridge: float) -> np.ndarray:
    """A matrix that stretches the directions in which the parameters change; its result has an rms length of 1.

    It is the average outer product of a kernel fit's gradients, refitted a few times (Radhakrishnan et al. 2024).
    """
    metric = np.eye(features.shape[1])
    for remaining in range(rounds, -1, -1):
        metric /= np.sqrt((features @ metric).var(axis=0).sum())
        if not remaining:
            break
        points = features @ metric / 2
        factor = cho_factor(matern(points, points) + ridge * np.eye(len(points)), overwrite_a=True)
        weights = cho_solve(factor, truth - truth.mean(axis=0))
        r = np.sqrt(5 * _squared_distances(points, points))
        slope, outer = np.exp(-r) * (1 + r), np.zeros_like(metric)
        for column in weights.T:
            gradients = (slope @ (column[:, None] * points) - (slope @ column)[:, None] * points) @ metric.T
            outer += gradients.T @ gradients
        values, vectors = np.linalg.eigh(outer)
        metric = vectors * np.maximum(values, 0) ** _METRIC_POWER
    return metric


class KernelMachine(Learner):
    """State: `metric` (a matrix or a number), `centres`, `weights` and `offset`.

    With error bars also `scale` and `explained`, where the variance is scale^2 (1 + noise - |k explained|^2).
    """

    kernel: ClassVar[str]

    def _kernels(self, features: np.ndarray) -> np.ndarray:
        return KERNELS[self.kernel](np.dot(features.astype(float), self.state["metric"]), self.state["centres"])

    def predict(self, features: np.ndarray) -> np.ndarray | Mixture:
        state, means, variances = self.state, [], []
        for rows in row_blocks(len(features), len(state["centres"])):
            kernels = self._kernels(features[rows])
            means.append(kernels @ state["weights"] + state["offset"])
            if "explained" in state:
                explained = kernels.astype(state["explained"].dtype) @ state["explained"]
                variances.append(np.maximum(1 - np.square(explained, dtype=float).sum(axis=1), 0) + state["noise"])
        if not variances:
            return np.vstack(means)
        sigma = np.sqrt(np.concatenate(variances))[:, None] * np.ones(len(state["offset"]))
        return Mixture.gaussian(np.vstack(means), sigma).widened(state["scale"])
