"""A proposal that follows thin, curved ridges."""

import numpy as np
from scipy.special import logsumexp

from learners.global_signal.likelihood import Likelihood
from learners.global_signal.mcmc.target import FLAT_PRIOR_PRECISION

_PARTS = 8  # in which the slopes are taken, to bound their memory
_FREEDOM = 6  # of the Student t distributions, whose tails reach what the patches miss


class RidgeProposal:
    """Draws from a fixed mixture of patches laid along the posterior, whatever the walker's position.

    Each patch sits on a past sample and has the likelihood's own curvature there, so it is as thin as the ridge.
    Along the ridge it is `reach` times the samples' spread.
    """

    def __init__(self, likelihood: Likelihood, samples: np.ndarray, spread: np.ndarray, reach: np.ndarray) -> None:
        drawn = likelihood.is_foreground
        jacobian = np.concatenate(
            [likelihood.jacobian(part, likelihood.residuals(part)) for part in np.array_split(samples, _PARTS)]
        )
        information = jacobian @ jacobian.mT + FLAT_PRIOR_PRECISION * np.diag(drawn)
        walked, cross = information[:, ~drawn][:, :, ~drawn], information[:, ~drawn][:, :, drawn]
        # With the foreground's parameters, which are drawn and not walked, integrated out.
        walked = walked - cross @ np.linalg.solve(information[:, drawn][:, :, drawn], cross.mT)
        values, vectors = np.linalg.eigh(walked + np.linalg.inv(spread) / reach[:, None, None] ** 2)
        values = np.maximum(values, 1.0)
        self.centres = samples[:, ~drawn]
        self.colouring = (vectors / np.sqrt(values)[:, None]).mT
        whitening = vectors * np.sqrt(values)[:, None]
        self.whitening = whitening.transpose(1, 2, 0).reshape(whitening.shape[1], -1)
        self.offsets = np.einsum("ki,kij->jk", self.centres, whitening).ravel()
        self.log_norms = 0.5 * np.log(values).sum(axis=1)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """Up to a constant."""
        white = (points @ self.whitening - self.offsets).reshape(len(points), points.shape[1], -1)
        distance = np.einsum("npk,npk->nk", white, white)
        return logsumexp(self.log_norms - (_FREEDOM + points.shape[1]) / 2 * np.log1p(distance / _FREEDOM), axis=1)

    def __call__(self, walkers: np.ndarray, random: np.random.RandomState) -> tuple[np.ndarray, np.ndarray]:
        """New points and the Hastings factors, as emcee's MHMove wants them."""
        patch = random.randint(len(self.centres), size=len(walkers))
        steps = random.standard_normal(walkers.shape) / np.sqrt(
            random.chisquare(_FREEDOM, (len(walkers), 1)) / _FREEDOM
        )
        points = self.centres[patch] + np.einsum("ni,nij->nj", steps, self.colouring[patch])
        return points, self.log_density(walkers) - self.log_density(points)
