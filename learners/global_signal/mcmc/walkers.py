"""The ensemble of emcee's walkers, and how it learns its proposals."""

import emcee
import numpy as np

from fastsim.errors import InputError
from learners.global_signal.likelihood import Likelihood
from learners.global_signal.mcmc.moves import RidgeProposal
from learners.global_signal.mcmc.target import Target

WALKERS = 64
_PATCHES = 256  # of the ridge proposal
_PATCH_REACH = (0.1, 1)  # along the ridge, over the samples' spread
_BURN_IN_ROUNDS, _ROUND_STEPS = 8, 100
_REMEMBERED_ROUNDS = 3  # from whose samples the patches are laid
_LOST = 12.0  # in ln weight below the median walker: stuck outside the posterior
_START_SCATTER, _INSIDE = 1e-6, 1e-9  # so that no two walkers start alike, and none on an edge
_FIRST_SPREAD, _LEAST_SPREAD = 1e-3, 1e-14  # variances that keep the samples' covariance invertible
# The share of steps that each move makes. Differential evolution, with long and short steps, covers what patches miss.
_RIDGE_SHARE, _LONG_SHARE, _SHORT_SHARE = 0.6, 0.2, 0.2
_SHORT_STEP, _STEP_SCATTER = 0.1, 0.5


class Walkers:
    """They start from the better of some fitted `points`, whose chi-squared is `chi2`."""

    def __init__(self, likelihood: Likelihood, points: np.ndarray, chi2: np.ndarray, seed: int) -> None:
        self.likelihood, self.rng = likelihood, np.random.default_rng(seed)
        self.target = Target(likelihood, points[chi2.argmin()], self.rng)
        self.is_walked = ~likelihood.is_foreground  # the foreground's parameters are drawn, given the others
        self.dimensions = int(self.is_walked.sum())
        good = self.rng.choice(points[chi2 < chi2.min() + 2 * _LOST], WALKERS)
        start = good[:, self.is_walked] + _START_SCATTER * self.rng.standard_normal((WALKERS, self.dimensions))
        self.state = emcee.State(start.clip(_INSIDE, 1 - _INSIDE), random_state=np.random.RandomState(seed).get_state())
        self._learn(good, _FIRST_SPREAD)

    def _learn(self, samples: np.ndarray, least_variance: float) -> None:
        """Lay the proposal's patches along these samples."""
        spread = np.atleast_2d(np.cov(samples[:, self.is_walked].T)) + least_variance * np.eye(self.dimensions)
        reach = np.geomspace(*_PATCH_REACH, _PATCHES)
        proposal = RidgeProposal(self.likelihood, self.rng.choice(samples, _PATCHES), spread, reach)
        self.moves = [
            (emcee.moves.MHMove(proposal), _RIDGE_SHARE),
            (emcee.moves.DEMove(sigma=_STEP_SCATTER), _LONG_SHARE),
            (emcee.moves.DEMove(gamma0=_SHORT_STEP, sigma=_STEP_SCATTER), _SHORT_SHARE),
        ]

    def _log_weights(self, walkers: np.ndarray) -> list | np.ndarray:
        """As emcee wants them: with the foreground's parameters as blobs, if any is free."""
        weights_and_blobs = self.target(walkers)
        return weights_and_blobs[:, 0] if self.is_walked.all() else weights_and_blobs.tolist()

    def advance(self, steps: int) -> np.ndarray:
        """The next steps, scaled, (steps, walkers, free)."""
        sampler = emcee.EnsembleSampler(
            WALKERS, self.dimensions, self._log_weights, moves=self.moves, vectorize=True, blobs_dtype=float
        )
        with np.errstate(invalid="ignore"):  # a walker whose first foreground falls outside the prior
            self.state = sampler.run_mcmc(self.state, steps, skip_initial_state_check=True)
        chain = np.empty((steps, WALKERS, len(self.is_walked)))
        chain[..., self.is_walked] = sampler.get_chain()
        if not self.is_walked.all():
            chain[..., ~self.is_walked] = sampler.get_blobs().reshape(steps, WALKERS, -1)
        return chain

    def _rescue_lost(self) -> np.ndarray:
        """Move each walker that is stuck outside the posterior to one that is not. Returns which were not."""
        state = self.state
        is_found = np.isfinite(state.log_prob)
        if not is_found.any():
            raise InputError("no walker finds a foreground inside its prior; widen the foreground's priors")
        is_found &= state.log_prob > np.median(state.log_prob[is_found]) - _LOST
        donors = self.rng.choice(np.flatnonzero(is_found), (~is_found).sum())
        for values in state.coords, state.log_prob, state.blobs:
            if values is not None:
                values[~is_found] = values[donors]
        return is_found

    def burn_in(self) -> None:
        history: list[np.ndarray] = []
        for _ in range(_BURN_IN_ROUNDS):
            settled_steps = self.advance(_ROUND_STEPS)[_ROUND_STEPS // 4 :]
            history.append(settled_steps[:, self._rescue_lost()].reshape(-1, len(self.is_walked)))
            self._learn(np.vstack(history[-_REMEMBERED_ROUNDS:]).clip(0, 1), _LEAST_SPREAD)
