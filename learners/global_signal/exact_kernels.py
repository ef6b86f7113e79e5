"""The exact Gaussian process and support vector regression of Tripathi et al., whose memory goes as rows squared."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from typing import ClassVar

import numpy as np
from scipy.linalg import cho_solve, cholesky, lapack

from fastsim.errors import OverBudgetError
from fastsim.probes.global_signal.recipe import GlobalRecipe
from fastsim.progress import format_bytes
from fastsim.recipes.settings import Settings
from learners.data.examples import Examples
from learners.models.kernel_machines import KernelMachine, kernel_matrix
from learners.parts import NotNegative, Training, threads

_HYPERPARAMETER_ROWS = 1000
# (epsilon, C) of table 1, whose rows we take to be in the order of table 2. Its other columns do not affect an
# RBF kernel on standardised features.
_SVR_WITH_FOREGROUND = {
    "J_z0": (0.001, 3.59), "X_z0": (0.001, 3.59), "T_z0": (0.001, 3.59), "J_dz": (0.06, 3.59), "T_dz": (0.001, 3.59),
    "X_dz": (0.167, 46.42), "a0": (0.003, 1e4), "a1": (0.003, 46.42), "a2": (0.003, 46.42), "a3": (0.06, 3.59),
}  # fmt: skip
_SVR_SIGNAL_ONLY = (0.01, 10.0)
# Section 5.3.
_GP_SIGNAL_ONLY = {"amplitude": 0.942, "length": 24.8, "noise": 0.00388}
_GP_WITH_FOREGROUND = {"amplitude": 0.7072, "length": 2.0, "noise": 0.5}


class GaussianProcessSettings(Settings):
    """0 stands for the paper's value."""

    amplitude: NotNegative = 0.0
    length: NotNegative = 0.0
    noise: NotNegative = 0.0
    optimise: bool = True


class SupportVectorSettings(Settings):
    """0 stands for the paper's value."""

    c: NotNegative = 0.0
    epsilon: NotNegative = 0.0
    gamma: NotNegative = 0.0


class _Exact(KernelMachine):
    recipe: GlobalRecipe
    bytes_per_pair: ClassVar[int]
    scalable: ClassVar[str]

    def check(self, rows: int, memory_bytes: int) -> None:
        features = self.recipe.channels
        if (needed := self.bytes_per_pair * rows**2 + 16 * rows * features) > memory_bytes:
            raise OverBudgetError(
                f"an exact fit to {rows:,} rows needs {format_bytes(needed)}, and the memory budget is "
                f"{format_bytes(memory_bytes)}; use --model {self.scalable}, which streams, or raise --memory"
            )


class ExactGaussianProcess(_Exact):
    """Section 5.3: a constant times a Matern kernel, plus white noise.

    As in scikit-learn, the paper's values are where the marginal likelihood's search starts; it uses 1,000 rows.
    """

    kernel, bytes_per_pair, scalable = "matern", 16, "gp"
    settings: GaussianProcessSettings
    search = {"length": (5.0, 300.0), "noise": (1e-7, 0.1)}

    def fit(self, examples: Examples, training: Training) -> None:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.gaussian_process import GaussianProcessRegressor
        from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

        features, truth = (array.astype(float) for array in examples.read())
        paper, offset = _GP_SIGNAL_ONLY if self.recipe.foreground == "none" else _GP_WITH_FOREGROUND, truth.mean(axis=0)
        amplitude, length, noise = (getattr(self.settings, name) or value for name, value in paper.items())
        if self.settings.optimise:
            start = ConstantKernel(amplitude) * Matern(length, nu=2.5) + WhiteKernel(noise)
            few = slice(_HYPERPARAMETER_ROWS)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                fitted = GaussianProcessRegressor(start).fit(features[few], truth[few] - offset)
            amplitude, length, noise = np.exp(fitted.kernel_.theta)
        centres = features / length
        matrix = kernel_matrix(self.kernel, centres)
        matrix[np.diag_indices(len(matrix))] += noise / amplitude
        upper = cholesky(matrix.T, overwrite_a=True, check_finite=False)
        self.state = {
            "metric": np.array(1 / length),
            "centres": centres,
            "weights": cho_solve((upper, False), truth - offset, check_finite=False),
            "offset": offset,
            "explained": lapack.dtrtri(upper, overwrite_c=True)[0].astype(np.float32, order="C"),
            "noise": np.array(noise / amplitude),
            "scale": np.full(len(offset), np.sqrt(amplitude)),
        }


class ExactSupportVectors(_Exact):
    """Section 5.2: one RBF regression for each parameter. They share one kernel matrix."""

    kernel, bytes_per_pair, scalable = "gaussian", 9, "svr"
    settings: SupportVectorSettings
    search = {"c": (1.0, 100.0), "epsilon": (3e-3, 0.2), "gamma": (1e-4, 0.02)}

    def fit(self, examples: Examples, training: Training) -> None:
        from sklearn.svm import SVR

        features, truth = (array.astype(float) for array in examples.read())
        metric = np.sqrt(self.settings.gamma or 1 / (features.shape[1] * features.var()))
        matrix = kernel_matrix(self.kernel, features * metric)
        weights, offset = np.zeros_like(truth), np.zeros(truth.shape[1])
        table = {} if self.recipe.foreground == "none" else _SVR_WITH_FOREGROUND

        def fit_one(column: int, name: str) -> None:
            epsilon, c = table.get(name, _SVR_SIGNAL_ONLY)
            svr = SVR(
                kernel="precomputed",
                C=self.settings.c or c,
                epsilon=self.settings.epsilon or epsilon,
                cache_size=50,
            )
            svr.fit(matrix, truth[:, column])
            weights[svr.support_, column], offset[column] = svr.dual_coef_[0], svr.intercept_[0]

        with ThreadPoolExecutor(threads()) as pool:
            list(pool.map(fit_one, range(len(offset)), self.prior.free_names))
        self.state = {"metric": np.array(metric), "centres": features * metric, "weights": weights, "offset": offset}
