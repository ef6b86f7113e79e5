"""What every posterior offers, and posteriors as Gaussian mixtures."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.special import logsumexp, ndtr, ndtri

from fastsim.errors import InputError
from fastsim.recipes.prior import Prior

if TYPE_CHECKING:
    import pandas as pd

QUANTILES = {"low95": 0.025, "low68": 0.16, "median": 0.5, "high68": 0.84, "high95": 0.975}
EDGE = 1e-4  # of a prior's range: values nearer to its ends count as this near
_ROUNDING = 1e-9
_CREDIBILITY_POINTS = 89  # for each Gaussian: a Fibonacci number, which a sunflower spiral fills evenly
_TAIL_SHARE = 0.1
_NEWTON_STEPS, _MOST_STEPS = 12, 52


@dataclass(frozen=True, kw_only=True, repr=False)
class Posterior(ABC):
    """One posterior for each of n observations, over p parameters, from `Model.posterior`.

    Its methods take and return the parameters' own units, in the order of `parameter_names`.

    Examples
    --------
    >>> data = fastsim.generate("global", "data/sky", 2000, settings={"channels": 64})
    >>> posterior = learners.fit(data, "models/sky").posterior(data["spectrum"][:2])
    >>> posterior
    <Posterior of J_z0, J_dz, T_z0, T_dz, X_z0, X_dz, a0, a1, a2, a3, for 2 observations>
    >>> summary = posterior.to_dataframe().loc[0, "T_z0"]
    >>> bool(summary["low68"] < summary["median"] < summary["high68"])
    True
    """

    bounded: bool = False  # whether no probability lies outside the prior
    prior: Prior | None = None  # without one, as a learner gives it, its parameters are scaled

    @abstractmethod
    def __len__(self) -> int:
        """The number of observations."""

    @property
    def parameter_names(self) -> list[str]:
        """The names of its p parameters."""
        return self.prior.free_names if self.prior else []

    def __repr__(self) -> str:
        names = ", ".join(self.parameter_names) or "scaled parameters"
        return f"<Posterior of {names}, for {len(self):,} observation{'s' * (len(self) != 1)}>"

    def to_dataframe(self) -> "pd.DataFrame":
        """A row for each observation and parameter, with its mean as `estimate`, its median and its intervals."""
        import pandas as pd

        columns = {"estimate": self.mean()} | {key: self.quantile(level) for key, level in QUANTILES.items()}
        index = pd.MultiIndex.from_product([range(len(self)), self.parameter_names], names=["observation", "parameter"])
        return pd.DataFrame({key: values.ravel() for key, values in columns.items()}, index=index)

    def _scaled(self, params: np.ndarray) -> np.ndarray:
        return self.prior.scaled(params) if self.prior else params

    def _unscaled(self, scaled: np.ndarray) -> np.ndarray:
        return self.prior.unscaled(scaled) if self.prior else scaled

    @property
    def _log_volume(self) -> float:
        """Of the box that the prior's ranges span."""
        return float(np.log(self.prior.span).sum()) if self.prior else 0.0

    @abstractmethod
    def joined(self, others: Sequence[Any]) -> Self:
        """With the observations of others of its kind after its own."""

    @abstractmethod
    def mean(self) -> np.ndarray:
        """The mean of each parameter, (n, p)."""

    @abstractmethod
    def cdf(self, params: np.ndarray) -> np.ndarray:
        """The marginal probability below `params`, (n, p)."""

    def quantile(self, level: float) -> np.ndarray:
        """The value of each parameter that has `level`, from 0 to 1, of its marginal below it, (n, p)."""
        if np.ndim(level) or not 0 <= level <= 1:
            raise InputError(f"a quantile's level is one number from 0 to 1, such as 0.16 for 16%, not {level}")
        return self._quantile(level)

    @abstractmethod
    def _quantile(self, level: float) -> np.ndarray: ...

    @abstractmethod
    def sample(self, count: int, seed: int = 0) -> np.ndarray:
        """Draws from the joint posterior, (n, count, p)."""

    @abstractmethod
    def credibility(self, params: np.ndarray) -> np.ndarray:
        """The probability of the smallest joint region that holds `params`, (n,), for one or two parameters."""

    def log_density(self, params: np.ndarray) -> np.ndarray:
        """ln of the joint density at `params`, (n, p) or (n, points, p). If `bounded`, -inf outside the prior."""
        params = np.asarray(params)
        logs = self.log_density_nearby(params)
        if not self.bounded:
            return logs
        scaled = self._scaled(params)
        is_inside = ((scaled >= -_ROUNDING) & (scaled <= self._upper_edge(scaled) + _ROUNDING)).all(axis=-1)
        return np.where(is_inside, logs, -np.inf)

    @abstractmethod
    def log_density_nearby(self, params: np.ndarray) -> np.ndarray:
        """As `log_density`, but a point outside the prior counts as one at its edge. Simulated truth can be there."""

    def _upper_edge(self, scaled: np.ndarray) -> np.ndarray | float:
        """Of the prior at these places, which like it are scaled to [0, 1]."""
        return 1.0


@dataclass(frozen=True, repr=False)
class Mixture(Posterior):
    """A mixture of k Gaussians. If `bounded`, they describe the probit of each parameter's place in its prior."""

    weights: np.ndarray  # (n, k)
    centres: np.ndarray  # (n, k, p), or (1, k, p) if all observations share them
    widths: np.ndarray  # (n, k, p)
    correlation: np.ndarray | None = None  # its Cholesky factor, (n, k, p, p)

    @classmethod
    def gaussian(cls, mean: np.ndarray, sigma: np.ndarray) -> Self:
        """Independent Gaussians, from (n, p) arrays."""
        return cls(np.ones((len(mean), 1)), mean[:, None].astype(float), sigma[:, None].astype(float))

    def __len__(self) -> int:
        return len(self.weights)

    def _own_arrays(self) -> list[str]:
        """Those that have a row for each observation."""
        given = (name for name in ("weights", "centres", "widths", "correlation") if getattr(self, name) is not None)
        return [name for name in given if len(getattr(self, name)) == len(self.weights)]

    def joined(self, others: Sequence[Self]) -> Self:
        each = self._own_arrays()
        arrays: dict = {name: np.concatenate([getattr(part, name) for part in (self, *others)]) for name in each}
        return replace(self, **arrays)

    def each(self) -> Iterator[Self]:
        """One observation at a time."""
        for row in range(len(self.weights)):
            arrays: dict = {name: getattr(self, name)[row : row + 1] for name in self._own_arrays()}
            yield replace(self, **arrays)

    def widened(self, factor: np.ndarray) -> Self:
        """With each Gaussian stretched by one factor for each parameter. A second row stretches a tenth of it."""
        if factor.ndim == 1:
            return replace(self, widths=self.widths * factor)
        return replace(
            self,
            weights=np.hstack([self.weights * (1 - _TAIL_SHARE), self.weights * _TAIL_SHARE]),
            centres=np.hstack([self.centres] * 2),
            widths=np.hstack([self.widths * row for row in factor]),
            correlation=None if self.correlation is None else np.hstack([self.correlation] * 2),
        )

    def _average(self, values: np.ndarray) -> np.ndarray:
        return (self.weights[:, None] @ values)[:, 0]

    def _to_scaled(self, inner: np.ndarray) -> np.ndarray:
        return ndtr(inner) if self.bounded else inner

    def _from_scaled(self, scaled: np.ndarray) -> np.ndarray:
        return ndtri(np.clip(scaled, EDGE, 1 - EDGE)) if self.bounded else scaled

    def _outward(self, inner: np.ndarray) -> np.ndarray:
        return self._unscaled(self._to_scaled(inner))

    def _inward(self, params: np.ndarray) -> np.ndarray:
        return self._from_scaled(self._scaled(params))

    def mean(self) -> np.ndarray:
        return self._average(self._outward(self.centres / np.sqrt(1 + self.bounded * self.widths**2)))

    def cdf(self, params: np.ndarray) -> np.ndarray:
        return self._average(ndtr((self._inward(params)[:, None] - self.centres) / self.widths))

    def _quantile(self, level: float) -> np.ndarray:
        ends = self.centres + ndtri(level) * self.widths
        if level in (0, 1):
            return self._outward(ends[:, 0].repeat(len(self.weights) // len(ends), axis=0))
        low, high = ends.min(axis=1), ends.max(axis=1)
        inner, target = self._average(ends), ndtri(level)
        # Newton's method on the probit, which is exact for one Gaussian. A step that leaves the bracket halves it.
        for turn in range(_MOST_STEPS):
            z = (inner[:, None] - self.centres) / self.widths
            score = ndtri(self._average(ndtr(z)).clip(1e-300, 1 - 1e-16))
            if (found := (np.abs(score - target) < 1e-9) | (high - low < 1e-12)).all():
                break
            low, high = np.where(score > target, low, inner), np.where(score > target, inner, high)
            slope = self._average(np.exp(-0.5 * z**2) / self.widths) + 1e-200
            step = inner + (target - score) * np.exp(-0.5 * score**2) / slope
            is_sound = (low < step) & (step < high) & (turn < _NEWTON_STEPS)
            inner = np.where(found, inner, np.where(is_sound, step, (low + high) / 2))
        return self._outward(inner)

    def sample(self, count: int, seed: int = 0) -> np.ndarray:
        rng, (n, k), p = np.random.default_rng(seed), self.weights.shape, self.centres.shape[2]
        edges = self.weights.cumsum(axis=1)
        chosen = np.array([edge.searchsorted(rng.random(count)) for edge in edges]).clip(max=k - 1)
        picks, z = (np.arange(n)[:, None] % len(self.centres), chosen), rng.standard_normal((n, count, p))
        if self.correlation is not None:
            z = np.stack([np.vecdot(self.correlation[..., row, :][picks], z) for row in range(p)], axis=-1)
        return self._outward(self.centres[picks] + self.widths[picks] * z)

    def weighted_points(self, each: int) -> tuple[np.ndarray, np.ndarray]:
        """A quadrature rule for one or two parameters: points (n, k x each, p) and their weights.

        Each Gaussian gets a sunflower spiral.
        """
        (n, k, p), share = self.centres.shape, (np.arange(each)[:, None] + 0.5) / each
        spiral = np.sqrt(-2 * np.log(share)) * np.exp(1j * np.pi * (5**0.5 - 1) * share * each)
        z = ndtri(share) if p == 1 else np.hstack([spiral.real, spiral.imag])
        z = z if self.correlation is None else z @ self.correlation.mT
        points = self._outward(self.centres[:, :, None] + self.widths[:, :, None] * z)
        return points.reshape(n, k * each, p), np.repeat(self.weights / each, each, axis=1)

    def credibility(self, params: np.ndarray) -> np.ndarray:
        points, weights = self.weighted_points(_CREDIBILITY_POINTS)
        return (weights * (self.log_density_nearby(points) > self.log_density_nearby(params)[:, None])).sum(axis=1)

    def log_density_nearby(self, params: np.ndarray) -> np.ndarray:
        inner = self._inward(params if params.ndim == 3 else params[:, None])
        z = (inner[:, None] - self.centres[:, :, None]) / self.widths[:, :, None]
        log_volume = np.log(self.widths * np.sqrt(2 * np.pi)).sum(axis=2) + self._log_volume
        if self.correlation is not None:
            z = z @ np.linalg.inv(self.correlation).mT
            log_volume += np.log(np.diagonal(self.correlation, axis1=2, axis2=3)).sum(axis=2)
        density = logsumexp(-0.5 * (z**2).sum(axis=3) - log_volume[..., None], axis=1, b=self.weights[..., None])
        if self.bounded:
            density += 0.5 * (inner**2 + np.log(2 * np.pi)).sum(axis=2)
        return density if params.ndim == 3 else density[:, 0]
