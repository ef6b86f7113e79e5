"""Kernel machines on a few thousand centres (Nystrom's feature map), fitted to any number of rows in a stream."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import blas, cho_factor, cho_solve, cholesky, lapack

from fastsim.progress import Progress
from fastsim.recipes.settings import Settings
from learners.data.examples import Examples
from learners.models.calibration import calibrating_factors
from learners.models.kernel_machines import BLOCK_VALUES, KernelMachine, kernel_matrix, learn_metric
from learners.parts import NotNegative, Positive, Size, Training
from learners.posterior import Mixture

_BYTES_PER_PAIR = 48  # of centres: six square matrices
_JITTER = 1e-6  # keeps the kernel matrix of near centres invertible
_METRIC_RIDGE = 1e-3
_CALIBRATION_ONE_IN = 20


class SparseSettings(Settings):
    centres: Size = 3600
    length: Positive = 2.0  # of the kernel, over the features' rms length
    noise: Positive = 1e-3
    metric_rounds: Size = 3


class SupportVectorSettings(SparseSettings):
    epsilon: NotNegative = 0.01  # errors below this cost nothing
    huber: Positive = 0.1  # over which the loss is rounded off
    passes: Size = 8


class _Sparse(KernelMachine):
    settings: SparseSettings
    kernel = "matern"

    def _blocks(self, examples: Examples) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for features, truth in examples.blocks(BLOCK_VALUES // len(self.state["centres"])):
            yield self._kernels(features), truth - self.state["offset"]

    def _least_squares(self, examples: Examples, training: Training) -> tuple[np.ndarray, tuple]:
        """Fit the weights. Returns the centres' kernel matrix, and the Cholesky factor of the normal equations."""
        centres = min(self.settings.centres, int(np.sqrt(training.memory_bytes / _BYTES_PER_PAIR)), len(examples))
        settings = self.settings = self.settings.model_copy(update={"centres": centres})
        features, truth = (array.astype(float) for array in examples.read(0, settings.centres))
        metric = learn_metric(features, truth, settings.metric_rounds, _METRIC_RIDGE) / settings.length
        self.state = {"metric": metric, "centres": features @ metric, "offset": truth.mean(axis=0)}
        centre_kernels = kernel_matrix(self.kernel, self.state["centres"])
        centre_kernels[np.diag_indices(len(centre_kernels))] += _JITTER
        normal, right = (settings.noise * centre_kernels).T, np.zeros(truth.shape)
        with Progress("Fitting", len(examples), quiet=training.quiet) as progress:
            for kernels, target in self._blocks(examples):
                normal = blas.dsyrk(1.0, kernels.T, beta=1.0, c=normal, overwrite_c=True)
                right += kernels.T @ target
                progress.advance(len(target))
        normal[np.diag_indices(len(normal))] *= 1 + 1e-12
        factor = cho_factor(normal, overwrite_a=True)
        self.state["weights"] = cho_solve(factor, right)
        return centre_kernels, factor


class SparseGaussianProcess(_Sparse):
    """The projected-process approximation (Rasmussen & Williams 2006, section 8.3.4), with a learned metric."""

    search = {"length": (0.5, 8.0), "noise": (1e-5, 0.1)}

    def fit(self, examples: Examples, training: Training) -> None:
        (features, truth), rest = examples.set_aside(_CALIBRATION_ONE_IN)
        centre_kernels, (upper, _) = self._least_squares(rest, training)
        # The variance that the data explain is k (centre_kernels^-1 - noise normal^-1) k.
        inverse = lapack.dpotri(cholesky(centre_kernels.T, overwrite_a=True), overwrite_c=True)[0]
        inverse -= self.settings.noise * lapack.dpotri(upper, overwrite_c=True)[0]
        values, vectors = np.linalg.eigh(inverse, UPLO="U")
        vectors *= np.sqrt(np.maximum(values, 0))
        self.state |= {"explained": vectors, "noise": np.array(self.settings.noise), "scale": np.ones(truth.shape[1])}
        uncalibrated = self.predict(features)
        assert isinstance(uncalibrated, Mixture)
        scale = np.sqrt(np.mean(((uncalibrated.mean() - truth) / uncalibrated.widths[:, 0]) ** 2, axis=0)) + 1e-9
        self.state["scale"] = scale * calibrating_factors(uncalibrated.widened(scale), truth, tails=True)


class SparseSupportVectors(_Sparse):
    """The epsilon-insensitive loss, rounded off over `huber`, minimised by passes that reuse one factorisation."""

    settings: SupportVectorSettings
    search = SparseGaussianProcess.search | {"epsilon": (1e-3, 0.1)}

    def fit(self, examples: Examples, training: Training) -> None:
        centre_kernels, factor = self._least_squares(examples, training)
        settings, weights = self.settings, self.state["weights"]
        with Progress("Refining", settings.passes * len(examples), quiet=training.quiet) as progress:
            for _ in range(settings.passes):
                # The squared loss bounds this one's curvature, so each step lowers it.
                downhill = -settings.noise * (centre_kernels @ weights)
                for kernels, target in self._blocks(examples):
                    error = target - kernels @ weights
                    beyond = error - error.clip(-settings.epsilon, settings.epsilon)
                    downhill += kernels.T @ beyond.clip(-settings.huber, settings.huber)
                    progress.advance(len(target))
                weights += cho_solve(factor, downhill)
