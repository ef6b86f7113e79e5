"""Methods A1 and A2 of Patil et al.: a Gaussian likelihood of the mean power, with its full covariance."""

from functools import cached_property

import numpy as np
from numpy.polynomial.chebyshev import chebvander2d

from fastsim.errors import InputError
from fastsim.probes.forest.recipe import ForestRecipe
from fastsim.progress import say
from fastsim.recipes.settings import Settings
from learners.data.examples import Examples
from learners.forest.sloped_prior import ceiling_table, squeeze
from learners.parts import Learner, Training
from learners.posterior import Mixture

_DEGREES = (5, 7)  # of ln(power / x_hi) in x_hi and log_fx
_SCATTER_BINS = 12
_GRID = (80, 125)
_LEAST_X = 2e-3  # of x_hi, by which the power is divided
_FEWEST_GROUPS = 300
_MOST_LOG_POWER = 30
_WALKERS = 32


def _design(places: np.ndarray) -> np.ndarray:
    return chebvander2d(2 * places[:, 0] - 1, 2 * places[:, 1] - 1, _DEGREES)


class PowerLikelihoodSettings(Settings):
    subtract_noise: bool = True


class PowerLikelihood(Learner):
    """The mean and covariance are smooth functions of the parameters, fitted to the training groups.

    Powers are in units of the noise's. Without `subtract_noise` the model of the data lacks the noise, as in A1.
    """

    recipe: ForestRecipe
    settings: PowerLikelihoodSettings

    def check(self, rows: int, memory_bytes: int) -> None:
        if self.recipe.igm.source:
            raise InputError("methods a1 and a2 need the built-in IGM, which fills the prior; use another model")
        if len(self.prior.free_names) < 2 or rows < _FEWEST_GROUPS:
            raise InputError(f"methods a1 and a2 need {_FEWEST_GROUPS} or more groups that cover both x_hi and log_fx")

    def _neutral(self, places: np.ndarray) -> np.ndarray:
        return np.maximum(self.prior.unscaled(places)[:, :1], _LEAST_X)

    def fit(self, examples: Examples, training: Training) -> None:
        from sklearn.linear_model import GammaRegressor

        affordable = training.memory_bytes // (32 * (_DEGREES[0] + 1) * (_DEGREES[1] + 1) + examples.row_bytes)
        if affordable < len(examples):
            say(f"Using {affordable:,} of the {len(examples):,} training groups; a larger --memory uses more.")
        features, places = (array.astype(float) for array in examples.read(0, affordable))
        _, clean, noise_variance = np.split(features, 3, axis=1)
        seen = (clean > 0).all(axis=1) & (self._neutral(places)[:, 0] > 5 * _LEAST_X)
        clean, places = clean[seen], places[seen]
        # A gamma regression fits the mean power, where one of the logarithm would fit the median.
        regression = GammaRegressor(alpha=1e-7, fit_intercept=False, solver="newton-cholesky")
        design, per_neutral = _design(places), clean / self._neutral(places)
        rough = np.linalg.lstsq(design, np.log(per_neutral), rcond=1e-6)[0]
        finer = [regression.fit(design, column).coef_ for column in (per_neutral / np.exp(design @ rough)).T]
        self.state = {"coefficients": rough + np.transpose(finer), "noise_variance": noise_variance[0]}
        scatter = (clean / self.mean_power(places) - 1) * np.sqrt(self._neutral(places))
        bins = np.array_split(np.argsort(places[:, 0]), _SCATTER_BINS)
        self.state["scatter_at"] = np.array([places[rows, 0].mean() for rows in bins])
        self.state["scatter"] = np.array([scatter[rows].T @ scatter[rows] / len(rows) for rows in bins])

    def mean_power(self, places: np.ndarray) -> np.ndarray:
        """Of the clean signal."""
        return self._neutral(places) * np.exp(np.minimum(_design(places) @ self.state["coefficients"], _MOST_LOG_POWER))

    def gaussians(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The likelihood's mean and covariance at each point: sample variance, noise and their cross term."""
        signal, at = self.mean_power(places), self.state["scatter_at"]
        shares = np.stack([np.interp(places[:, 0], at, corner) for corner in np.eye(len(at))], axis=1)
        scatter = np.tensordot(shares / self._neutral(places), self.state["scatter"], 1)
        noise = (self.state["noise_variance"] * (1 + 2 * signal))[..., None] * np.eye(signal.shape[1])
        return signal + self.settings.subtract_noise, scatter * signal[:, None] * signal[..., None] + noise

    def _terms(self, places: np.ndarray) -> np.ndarray:
        """ln L is `_data_terms` times these, so a whole grid is one product."""
        mean, covariance = self.gaussians(places)
        precision = np.linalg.inv(covariance)
        pull = np.einsum("nij,nj->ni", precision, mean)
        constant = -0.5 * (np.vecdot(pull, mean) + np.linalg.slogdet(covariance)[1])
        return np.c_[-0.5 * precision.reshape(len(places), -1), pull, constant]

    def _data_terms(self, features: np.ndarray) -> np.ndarray:
        power = np.split(features.astype(float), 3, axis=1)[0]
        return np.c_[(power[:, None] * power[..., None]).reshape(len(power), -1), power, np.ones(len(power))]

    @cached_property
    def _ceiling(self) -> np.ndarray:
        return ceiling_table(self.prior)

    def _in_prior(self, places: np.ndarray) -> np.ndarray:
        return np.asarray(((places >= 0) & (places <= squeeze(self._ceiling, places))).all(axis=1))

    @cached_property
    def _grid(self) -> tuple[np.ndarray, np.ndarray]:
        points = np.stack(np.meshgrid(*((np.arange(n) + 0.5) / n for n in _GRID)), axis=-1).reshape(-1, 2)
        points = points[self._in_prior(points)]
        return points, self._terms(points)

    def predict(self, features: np.ndarray) -> Mixture:
        """The posterior summed over a grid, with a narrow Gaussian on each point."""
        points, terms = self._grid
        logs = self._data_terms(features) @ terms.T
        weights = np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -600))
        return Mixture(
            weights / weights.sum(axis=1, keepdims=True), points[None], np.full((1, *points.shape), 0.5) / _GRID
        )

    def sample(self, features: np.ndarray, seed: int, steps: int = 400) -> np.ndarray:
        """Draws for one observation by emcee, as in the paper, with each prior scaled to [0, 1]."""
        import emcee

        terms = self._data_terms(features[None])[0]

        def log_posterior(places: np.ndarray) -> np.ndarray:
            return np.where(self._in_prior(places), self._terms(places.clip(0, 1)) @ terms, -np.inf)

        draws = self.predict(features[None]).sample(8 * _WALKERS, seed)[0]
        start = emcee.State(
            draws[self._in_prior(draws)][:_WALKERS], random_state=np.random.RandomState(seed).get_state()
        )
        moves = [emcee.moves.DEMove(sigma=0.5), emcee.moves.DEMove(gamma0=0.2, sigma=0.5)]
        sampler = emcee.EnsembleSampler(_WALKERS, 2, log_posterior, moves=moves, vectorize=True)
        sampler.run_mcmc(start, steps)
        return sampler.get_chain(discard=steps // 4, flat=True)
