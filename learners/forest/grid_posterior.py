"""Posteriors on the cells of a GasGrid."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from learners.forest.grid import GasGrid
from learners.posterior import Posterior

_BLOCK = 16  # observations whose cells stay in the CPU's cache
_NEGLIGIBLE = -60  # in ln likelihood below the peak; lower values would be slow denormal floats


@dataclass(frozen=True, repr=False)
class GridPosterior(Posterior):
    """`coefficients @ basis` is ln of the likelihood at the grid's points, over that of no forest at all."""

    coefficients: np.ndarray  # (n, terms)
    basis: np.ndarray  # (terms, points)
    grid: GasGrid

    def __len__(self) -> int:
        return len(self.coefficients)

    def joined(self, others: Sequence[Self]) -> Self:
        return replace(self, coefficients=np.vstack([part.coefficients for part in (self, *others)]))

    def _blocks(self) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Some observations, the probability of each cell for them, and their ln Bayes factors."""
        prior, basis = self.grid.cell_prior.astype(np.float32), self.grid.on_cells(self.basis)
        outside = np.where(prior > 0, 0, -np.inf).astype(np.float32)
        for start in range(0, len(self.coefficients), _BLOCK):
            logs = self.coefficients[start : start + _BLOCK] @ basis + outside
            peak = logs.max(axis=1, keepdims=True)
            mass = np.exp(np.maximum(logs - peak, _NEGLIGIBLE)) * prior
            total = mass.sum(axis=1, keepdims=True)
            yield slice(start, start + _BLOCK), mass / total, (peak + np.log(total))[:, 0].astype(float)

    @cached_property
    def _summaries(self) -> list[np.ndarray]:
        """ln Bayes factors, means, and for each parameter the probability below each edge of its cells."""
        parts, places = [], self.grid.points[self.grid.owner]
        for _, mass, log_factor in self._blocks():
            below = [marginal.cumsum(axis=1, dtype=float) for marginal in self.grid.marginals(mass)]
            below = [np.pad(each / each[:, -1:], [(0, 0), (1, 0)]) for each in below]
            parts.append([log_factor, mass @ places, *below])
        return [np.concatenate(each) for each in zip(*parts, strict=True)]

    @property
    def log_bayes_factor(self) -> np.ndarray:
        """ln of how much likelier each observation is with gas from the prior than with no forest, (n,)."""
        return self._summaries[0]

    def mean(self) -> np.ndarray:
        return self._unscaled(self._summaries[1])

    def cdf(self, params: np.ndarray) -> np.ndarray:
        rows, columns = np.arange(len(self.coefficients)), []
        for below, scaled, cells in zip(self._summaries[2:], self._scaled(params).T, self.grid.shape, strict=True):
            place = scaled.clip(0, 1) * cells
            cell = place.astype(int).clip(max=cells - 1)
            columns.append(below[rows, cell] + (place - cell) * (below[rows, cell + 1] - below[rows, cell]))
        return np.stack(columns, axis=1)

    def _quantile(self, level: float) -> np.ndarray:
        rows, columns = np.arange(len(self.coefficients)), []
        for below, cells in zip(self._summaries[2:], self.grid.shape, strict=True):
            cell = (below[:, 1:-1] < level).sum(axis=1)
            share = (level - below[rows, cell]) / (below[rows, cell + 1] - below[rows, cell] + 1e-300)
            columns.append((cell + share.clip(0, 1)) / cells)
        return self._unscaled(np.stack(columns, axis=1))

    def sample(self, count: int, seed: int = 0) -> np.ndarray:
        rng = np.random.default_rng(seed)
        edges = (row.cumsum(dtype=float) for _, mass, _ in self._blocks() for row in mass)
        cells = np.array([edge.searchsorted(edge[-1] * rng.random(count)) for edge in edges])
        return self._unscaled(self.grid.scatter(cells, rng))

    def _upper_edge(self, scaled: np.ndarray) -> np.ndarray:
        return np.ones(scaled.shape) if self.grid.is_discrete else self.grid.prior.upper_edge(scaled)

    def log_density_nearby(self, params: np.ndarray) -> np.ndarray:
        cells = self.grid.cell(self._scaled(params if params.ndim == 3 else params[:, None]))
        logs = (self.coefficients[:, None] @ self.basis.T[self.grid.owner[cells]].mT)[:, 0]
        logs = logs - self.log_bayes_factor[:, None] + np.log(self.grid.density[cells]) - self._log_volume
        return logs if params.ndim == 3 else logs[:, 0]

    def credibility(self, params: np.ndarray) -> np.ndarray:
        cells, result = self.grid.cell(self._scaled(params)), np.empty(len(self.coefficients))
        basis, log_prior = self.grid.on_cells(self.basis), np.log(self.grid.density, dtype=np.float32)
        for rows, mass, _ in self._blocks():
            logs = self.coefficients[rows] @ basis + log_prior
            own = np.take_along_axis(logs, cells[rows, None], axis=1)
            result[rows] = np.vecdot(mass, np.sign(logs - own) + 1) / 2  # a tie counts half
        return result
