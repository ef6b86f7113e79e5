"""Running emcee to convergence."""

import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import emcee
import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

import fastsim
from learners.guard import RefusedError
from learners.likelihood import Likelihood
from learners.mcmc.chain import Chain
from learners.mcmc.moves import RidgeProposal
from learners.mcmc.target import Target
from learners.model import Model, load

WALKERS = 64
_PATCHES = 256
_BURN_IN_ROUNDS, _ROUND_STEPS = 8, 100
_LOST = 12.0  # in ln weight below the median walker: stuck outside the posterior
_MOST_STRUCTURE = 2.0  # a residual over its own white noise; EDGES has 1.4 after its published fit
_MOST_SPIKE_SIGMA = 6.5
_MOST_KEPT_STEPS = 100_000

Source = Model | fastsim.Recipe | str | os.PathLike[str]


def recipe_and_model(source: Source) -> tuple[fastsim.Recipe, Model | None]:
    if isinstance(source, Model) or (isinstance(source, str | os.PathLike) and Path(source).is_dir()):
        model = source if isinstance(source, Model) else load(source)
        return model.recipe, model
    return fastsim.load_recipe(source), None


def _starting_points(likelihood: Likelihood, model: Model | None, spectrum_k: np.ndarray, seed: int) -> np.ndarray:
    points = np.random.default_rng(seed).random((WALKERS, len(likelihood.free)))
    if model:
        # A quarter stay in the prior, for modes that the model lacks.
        points[WALKERS // 4 :] = model.starting_points(spectrum_k, WALKERS - WALKERS // 4, seed)
    return points


def _settle_noise(likelihood: Likelihood, best: np.ndarray, may_adapt: bool) -> None:
    """Refuse a spectrum that nothing in the prior fits. For a recipe, one whose residual is just noise of another
    level sets that level."""
    residuals = np.where(likelihood.per_sigma > 0, likelihood.residuals(best[None])[0], np.nan)
    chi2, white = np.nansum(residuals**2), fastsim.white_noise(residuals, 1)
    excess = np.sqrt(chi2 / max(likelihood.channels - len(best), 1))
    rms_k = np.sqrt(np.nanmean((residuals / np.where(likelihood.per_sigma > 0, likelihood.per_sigma, 1)) ** 2))
    rfi, worst = likelihood.probe.recipe.rfi, int(np.nanargmax(np.abs(residuals)))
    spike = abs(residuals[worst]) / max(white, 1, 1.48 * np.nanmedian(np.abs(residuals)))
    if spike > _MOST_SPIKE_SIGMA + rfi.spike_sigma * bool(rfi.spike_fraction):
        mhz = likelihood.probe.axes["frequency_mhz"].values[worst]
        raise RefusedError(f"the channel at {mhz:.6g} MHz stands {spike:.3g} sigma from the best fit; flag it")
    if chi2 <= likelihood.chi2_limit():
        return
    if not (may_adapt and excess < _MOST_STRUCTURE * white):
        raise RefusedError(
            f"no spectrum inside the priors fits it: the best leaves {rms_k:.3g} K rms, {excess:.3g} times the "
            f"recipe's noise and {excess / white:.3g} times the channels' scatter; check its unit, flags and the priors"
        )
    likelihood.per_sigma /= excess
    likelihood.noise_factor = float(excess)
    fastsim.say(
        f"The residual, {rms_k:.3g} K rms, is {excess:.3g} times the recipe's noise, and is taken as the noise."
    )


class _Walkers:
    def __init__(self, likelihood: Likelihood, points: np.ndarray, chi2: np.ndarray, seed: int) -> None:
        self.likelihood, self.rng = likelihood, np.random.default_rng(seed)
        self.target = Target(likelihood, points[chi2.argmin()], self.rng)
        self.slow = ~likelihood.is_foreground
        good = self.rng.choice(points[chi2 < chi2.min() + 2 * _LOST], WALKERS)
        start = (good[:, self.slow] + 1e-6 * self.rng.standard_normal((WALKERS, self.slow.sum()))).clip(1e-9, 1 - 1e-9)
        self.state = emcee.State(start, random_state=np.random.RandomState(seed).get_state())
        self.learn(good, 1e-3 * np.eye(self.slow.sum()))

    def learn(self, samples: np.ndarray, least_spread: np.ndarray) -> None:
        """Lay the proposal's patches along these samples."""
        spread = np.atleast_2d(np.cov(samples[:, self.slow].T)) + least_spread
        reach = np.geomspace(0.1, 1, _PATCHES)
        proposal = RidgeProposal(self.likelihood, self.rng.choice(samples, _PATCHES), spread, reach)
        self.moves = [(emcee.moves.MHMove(proposal), 0.6), (emcee.moves.DEMove(sigma=0.5), 0.2)]
        self.moves.append((emcee.moves.DEMove(gamma0=0.1, sigma=0.5), 0.2))

    def advance(self, steps: int) -> np.ndarray:
        """The next steps, (steps, walkers, parameters)."""
        has_blobs = self.likelihood.is_foreground.any()
        log_prob = (
            (lambda points: self.target(points).tolist()) if has_blobs else lambda points: self.target(points)[:, 0]
        )
        sampler = emcee.EnsembleSampler(
            WALKERS, self.slow.sum(), log_prob, moves=self.moves, vectorize=True, blobs_dtype=float
        )
        with np.errstate(invalid="ignore"):  # a walker whose first foreground falls outside the prior
            self.state = sampler.run_mcmc(self.state, steps, skip_initial_state_check=True)
        chain = np.empty((steps, WALKERS, len(self.slow)))
        chain[..., self.slow] = sampler.get_chain()
        if has_blobs:
            chain[..., ~self.slow] = sampler.get_blobs().reshape(steps, WALKERS, -1)
        return chain

    def burn_in(self) -> None:
        history: list[np.ndarray] = []
        for _ in range(_BURN_IN_ROUNDS):
            chain, state = self.advance(_ROUND_STEPS), self.state
            found = np.isfinite(state.log_prob)
            if not found.any():
                raise fastsim.InputError("no walker finds a foreground inside its prior; widen the foreground's priors")
            found &= state.log_prob > np.median(state.log_prob[found]) - _LOST
            donors = self.rng.choice(np.flatnonzero(found), (~found).sum())
            for values in state.coords, state.log_prob, state.blobs:
                if values is not None:
                    values[~found] = values[donors]
            history = [*history[-2:], chain[_ROUND_STEPS // 4 :, found].reshape(-1, len(self.slow))]
            self.learn(np.vstack(history).clip(0, 1), 1e-14 * np.eye(self.slow.sum()))


def sample(
    source: Source,
    spectrum_k: ArrayLike,
    *,
    samples: int = 1000,
    max_seconds: float = 120,
    seed: int = 0,
    save: str | os.PathLike[str] | None = None,
    quiet: bool = False,
) -> Chain:
    """Sample the exact posterior of one global spectrum, in K on the channels of `source`.

    `source` is a model, whose posterior starts the walkers, or a recipe. The run ends with `samples` effective
    samples and 50 autocorrelation times, or after `max_seconds`; see `Chain.converged`. The chain is written to
    `save` as it grows.
    """
    started, spectrum = time.monotonic(), np.asarray(fastsim.plain_numbers(spectrum_k, "spectrum_k"), float)
    recipe, model = recipe_and_model(source)
    _check_has_likelihood(recipe)
    seed = fastsim.check_count("the seed", seed, 0, 2**32 - 1)
    if not (samples >= 1 and max_seconds > 0):
        raise fastsim.InputError("samples and max_seconds must be above 0")
    probe = recipe.build(0)
    frequency_mhz = probe.axes["frequency_mhz"].values
    if spectrum.shape != frequency_mhz.shape or (spectrum <= 0).any() or np.isinf(spectrum).any():
        raise fastsim.InputError(f"the spectrum must be {len(frequency_mhz)} positive temperatures in K")
    likelihood = Likelihood(probe, spectrum)
    if likelihood.is_foreground.all():
        raise fastsim.InputError("every parameter of the signal is fixed, so there is nothing to sample")
    with threadpool_limits(1):
        points, chi2 = likelihood.descend(_starting_points(likelihood, model, spectrum, seed), 40)
        _settle_noise(likelihood, points[chi2.argmin()], may_adapt=model is None)
        points, chi2 = likelihood.descend(points, 2)
        walkers = _Walkers(likelihood, points, chi2, seed)
        walkers.burn_in()
        unit, said = np.empty((0, WALKERS, len(likelihood.free))), started
        while True:
            unit = np.concatenate([unit, walkers.advance(int(np.clip(len(unit) // 4, 300, 5000)))])
            chain = _summarise(likelihood, unit, spectrum, points[chi2.argmin()], samples, time.monotonic() - started)
            if save:
                chain.save(save)
            if chain.converged or chain.seconds > max_seconds or len(unit) > _MOST_KEPT_STEPS:
                return chain
            if not quiet and time.monotonic() > said + 10:
                said = time.monotonic()
                fastsim.say(f"Sampling: {len(unit):,} steps, {chain.effective_samples:,} effective samples")


def sample_file(
    source: Source, path: str | os.PathLike[str], reading: Mapping[str, Any] | None = None, **options: Any
) -> Chain:
    """`sample` on a file, which `fastsim.read_spectra` reads with the options `reading`.

    A recipe takes on the file's channels. For a model, the file is brought onto the model's.
    """
    (recipe, model), spectra = recipe_and_model(source), fastsim.read_spectra(path, **reading or {})
    if recipe.probe == "global" and len(spectra.values) > 1:
        raise fastsim.InputError(f"{path} holds {len(spectra.values)} spectra; choose one with --row")
    if recipe.probe == "global" and model is None and spectra.frequency_mhz is not None:
        recipe = fastsim.recipe_like(recipe, spectra, keep=["hours"])
    _check_has_likelihood(recipe)
    spectrum_k = fastsim.in_kelvin(spectra, fastsim.on_channels(spectra, recipe.build(0).axes["frequency_mhz"].values))
    try:
        return sample(model or recipe, spectrum_k[0], **options)
    except RefusedError as error:
        raise RefusedError(f"{path}: {error}") from None


def _check_has_likelihood(recipe: fastsim.Recipe) -> None:
    if recipe.probe != "global" or not getattr(recipe, "noise", False):
        raise fastsim.InputError("only a global spectrum with noise has a likelihood to sample; use learners predict")


def _summarise(
    likelihood: Likelihood, unit: np.ndarray, spectrum_k: np.ndarray, best: np.ndarray, wanted: int, seconds: float
) -> Chain:
    with np.errstate(invalid="ignore"):  # a walker that has not moved
        times = np.nan_to_num(emcee.autocorr.integrated_time(unit, tol=0), nan=len(unit)).clip(min=1)
    flat, probe = unit.reshape(-1, unit.shape[2]), likelihood.probe
    signals = probe.signal(likelihood.params(flat[np.linspace(0, len(flat) - 1, 500).astype(int)]))
    params = likelihood.params(best[None])
    return Chain(
        recipe=probe.recipe,
        parameter_names=likelihood.names,
        chain=likelihood.low[likelihood.free] + unit * likelihood.span,
        autocorrelation_steps=times,
        wanted_samples=wanted,
        noise_factor=likelihood.noise_factor,
        seconds=seconds,
        frequency_mhz=probe.axes["frequency_mhz"].values,
        spectrum_k=spectrum_k,
        best_fit_k=probe.sky(params, probe.signal(params))[0],
        signal_band_k=np.percentile(signals, [2.5, 16, 50, 84, 97.5], axis=0),
        chi2_per_channel=float((likelihood.residuals(best[None]) ** 2).sum() / likelihood.channels),
    )
