"""Kernel machines on a few thousand centres (Nystrom's feature map), fitted to any number of rows in a stream."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import blas, cho_factor, cho_solve, cholesky, lapack

import fastsim
from learners.calibration import calibrating_factors
from learners.examples import Examples
from learners.models.kernel_machines import KernelMachine, kernel_matrix, learn_metric
from learners.parts import Training
from learners.posterior import Posterior

_BYTES_PER_PAIR = 48  # of centres: six square matrices
_JITTER = 1e-6


class _Sparse(KernelMachine):
    kernel = "matern"

    def _blocks(self, examples: Examples) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for features, unit in examples.blocks(2**21 // len(self.state["centres"])):
            yield self._kernels(features), unit - self.state["offset"]

    def _least_squares(self, examples: Examples, training: Training) -> tuple[np.ndarray, tuple]:
        """Fit the weights. Returns the centres' kernel matrix, and the Cholesky factor of the normal equations."""
        settings = self.settings
        affordable = int(np.sqrt(training.memory_bytes / _BYTES_PER_PAIR))
        settings["centres"] = min(settings["centres"], affordable, len(examples))
        features, unit = (array.astype(float) for array in examples.read(0, settings["centres"]))
        metric = learn_metric(features, unit, settings["metric_rounds"], 1e-3) / settings["length"]
        self.state = {"metric": metric, "centres": features @ metric, "offset": unit.mean(axis=0)}
        prior = kernel_matrix(self.kernel, self.state["centres"])
        prior[np.diag_indices(len(prior))] += _JITTER
        normal, right = (settings["noise"] * prior).T, np.zeros(unit.shape)
        with fastsim.Progress("Fitting", len(examples), quiet=training.quiet) as progress:
            for kernels, target in self._blocks(examples):
                normal = blas.dsyrk(1.0, kernels.T, beta=1.0, c=normal, overwrite_c=True)
                right += kernels.T @ target
                progress.advance(len(target))
        normal[np.diag_indices(len(normal))] *= 1 + 1e-12
        factor = cho_factor(normal, overwrite_a=True)
        self.state["weights"] = cho_solve(factor, right)
        return prior, factor


class SparseGaussianProcess(_Sparse):
    """The projected-process approximation (Rasmussen & Williams 2006, section 8.3.4), with a learned metric."""

    defaults = {"centres": 3600, "length": 2.0, "noise": 1e-3, "metric_rounds": 3}
    search = {"length": (0.5, 8.0), "noise": (1e-5, 0.1)}

    def fit(self, examples: Examples, training: Training) -> None:
        (features, unit), rest = examples.set_aside(20)
        prior, (upper, _) = self._least_squares(rest, training)
        # The variance that the data explain is k (prior^-1 - noise normal^-1) k.
        inverse = lapack.dpotri(cholesky(prior.T, overwrite_a=True), overwrite_c=True)[0]
        inverse -= self.settings["noise"] * lapack.dpotri(upper, overwrite_c=True)[0]
        values, vectors = np.linalg.eigh(inverse, UPLO="U")
        vectors *= np.sqrt(np.maximum(values, 0))
        self.state |= {"explained": vectors, "noise": np.array(self.settings["noise"]), "scale": np.ones(unit.shape[1])}
        unscaled = self.predict(features)
        assert isinstance(unscaled, Posterior)
        scale = np.sqrt(np.mean(((unscaled.mean() - unit) / unscaled.widths[:, 0]) ** 2, axis=0)) + 1e-9
        self.state["scale"] = scale * calibrating_factors(unscaled.widened(scale), unit, tails=True)


class SparseSupportVectors(_Sparse):
    """The epsilon-insensitive loss, rounded off over `huber`, minimised by passes that reuse one factorisation."""

    defaults = SparseGaussianProcess.defaults | {"epsilon": 0.01, "huber": 0.1, "passes": 8}
    search = SparseGaussianProcess.search | {"epsilon": (1e-3, 0.1)}

    def fit(self, examples: Examples, training: Training) -> None:
        prior, factor = self._least_squares(examples, training)
        settings, weights = self.settings, self.state["weights"]
        with fastsim.Progress("Refining", settings["passes"] * len(examples), quiet=training.quiet) as progress:
            for _ in range(settings["passes"]):
                # The squared loss bounds this one's curvature, so each step lowers it.
                downhill = -settings["noise"] * (prior @ weights)
                for kernels, target in self._blocks(examples):
                    error = target - kernels @ weights
                    beyond = error - error.clip(-settings["epsilon"], settings["epsilon"])
                    downhill += kernels.T @ beyond.clip(-settings["huber"], settings["huber"])
                    progress.advance(len(target))
                weights += cho_solve(factor, downhill)
