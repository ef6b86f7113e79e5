"""Running emcee to convergence."""

import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

import emcee
import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from fastsim.errors import InputError, check_count
from fastsim.observations.channels import in_kelvin, on_channels
from fastsim.observations.noise import white_noise
from fastsim.observations.units import plain_numbers
from fastsim.probes.global_signal.matching import global_like
from fastsim.probes.global_signal.recipe import GlobalRecipe
from fastsim.probes.global_signal.sky import SkyModel
from fastsim.probes.loading import RecipeSource, load_recipe
from fastsim.progress import say
from fastsim.reading import read_spectra
from learners.answer import File, Reading
from learners.global_signal.likelihood import Likelihood
from learners.global_signal.mcmc.chain import LEAST_AUTOCORRELATION_TIMES, SIGNAL_PERCENTILES, Chain
from learners.global_signal.mcmc.walkers import WALKERS, Walkers
from learners.guard import RefusedError
from learners.loading import load
from learners.model import Model
from learners.posterior import Posterior

_PRIOR_WALKERS = WALKERS // 4  # start anywhere in the prior, for modes that a model lacks
_GUESS_SCATTER = 0.05  # of the prior, around the answer of a model that has no error bars
_FIT_ITERATIONS, _REFIT_ITERATIONS = 40, 2  # before and after the noise is settled
_MOST_STRUCTURE = 2.0  # a residual over its own white noise; EDGES has 1.4 after its published fit
_MOST_SPIKE_SIGMA = 6.5
_SIGMA_PER_MEDIAN = 1.48  # of the absolute value of a Gaussian
_GROWTH, _STEPS_AT_A_TIME = 0.25, (300, 5000)  # by which a chain grows before it is judged again
_MOST_KEPT_STEPS = 100_000
_DRAWN_SIGNALS = 500
_SAY_EVERY_S = 10

Source = Model | RecipeSource


def _recipe_and_model(source: Source, settings: Mapping[str, Any] | None) -> tuple[GlobalRecipe, Model | None]:
    if isinstance(source, str | os.PathLike) and Path(source).is_dir():
        source = load(source)
    model = source if isinstance(source, Model) else None
    recipe = source.recipe.with_inputs(settings) if isinstance(source, Model) else load_recipe(source, settings)
    if not (isinstance(recipe, GlobalRecipe) and recipe.noise):
        raise InputError("only a global spectrum with noise has a likelihood to sample; use learners predict")
    if recipe.has_precomputed_signals:
        raise InputError("a file of signals gives no likelihood between them; use learners predict, or a function")
    return recipe, model


def _sky_model(recipe: GlobalRecipe, model: Model | None) -> SkyModel:
    sky = SkyModel(recipe)
    if sky.functions:
        sky.try_functions()
        if model and model.card["data"].get("code_digest") != sky.code_digest:
            say("The model was trained with other code than this. It only starts the walkers, so the chain is sound.")
    return sky


def _starting_points(free: int, model: Model | None, spectrum_k: np.ndarray, seed: int) -> np.ndarray:
    points, count = np.random.default_rng(seed).random((WALKERS, free)), WALKERS - _PRIOR_WALKERS
    if model:
        guess = model.scaled_prediction(spectrum_k)
        if isinstance(guess, Posterior):
            (draws,) = guess.sample(count, seed)
        else:
            draws = guess + _GUESS_SCATTER * np.random.default_rng(seed).standard_normal((count, free))
        points[_PRIOR_WALKERS:] = draws.clip(0, 1)
    return points


def _refuse_spike(likelihood: Likelihood, residuals: np.ndarray, white: float) -> None:
    rfi, worst = likelihood.sky.recipe.rfi, int(np.nanargmax(np.abs(residuals)))
    spike = abs(residuals[worst]) / max(white, 1, _SIGMA_PER_MEDIAN * np.nanmedian(np.abs(residuals)))
    if spike > _MOST_SPIKE_SIGMA + rfi.spike_sigma * bool(rfi.spike_fraction):
        mhz = likelihood.sky.frequency_mhz[worst]
        raise RefusedError(f"the channel at {mhz:.6g} MHz stands {spike:.3g} sigma from the best fit; flag it")


def _settle_noise(likelihood: Likelihood, best: np.ndarray, may_adapt: bool) -> None:
    """Refuse a spectrum that nothing in the prior fits. For a recipe, one whose residual is just noise of another
    level sets that level."""
    is_used = likelihood.per_sigma > 0
    residuals = np.where(is_used, likelihood.residuals(best[None])[0], np.nan)
    chi2, white = np.nansum(residuals**2), float(white_noise(residuals, 1))
    _refuse_spike(likelihood, residuals, white)
    if chi2 <= likelihood.chi2_limit():
        return
    excess = np.sqrt(chi2 / max(likelihood.channels - len(best), 1))
    rms_k = np.sqrt(np.mean((residuals[is_used] / likelihood.per_sigma[is_used]) ** 2))
    if not (may_adapt and excess < _MOST_STRUCTURE * white):
        raise RefusedError(
            f"no spectrum inside the priors fits it: the best leaves {rms_k:.3g} K rms, {excess:.3g} times the "
            f"recipe's noise and {excess / white:.3g} times the channels' scatter; check its unit, flags and the priors"
        )
    likelihood.per_sigma /= excess
    likelihood.noise_factor = float(excess)
    say(f"The residual, {rms_k:.3g} K rms, is {excess:.3g} times the recipe's noise, and is taken as the noise.")


def _summarised(
    likelihood: Likelihood, scaled: np.ndarray, spectrum_k: np.ndarray, best: np.ndarray, wanted: int, seconds: float
) -> Chain:
    with np.errstate(invalid="ignore"):  # a walker that has not moved
        times = np.nan_to_num(emcee.autocorr.integrated_time(scaled, tol=0), nan=len(scaled)).clip(min=1)
    draws, sky, prior = scaled.reshape(-1, scaled.shape[2]), likelihood.sky, likelihood.prior
    signals = likelihood.signal(draws[np.linspace(0, len(draws) - 1, _DRAWN_SIGNALS).astype(int)])
    lengths = len(scaled) / times.max()  # in autocorrelation times
    return Chain(
        recipe=sky.recipe,
        parameter_names=prior.free_names,
        chain=prior.unscaled(scaled),
        autocorrelation_steps=times,
        converged=bool(lengths >= LEAST_AUTOCORRELATION_TIMES and lengths * WALKERS >= wanted),
        noise_factor=likelihood.noise_factor,
        seconds=seconds,
        frequency_mhz=sky.frequency_mhz,
        spectrum_k=spectrum_k,
        best_fit_k=sky.sky(prior.all_parameters(best[None]), likelihood.signal(best[None]))[0],
        signal_band_k=np.percentile(signals, SIGNAL_PERCENTILES, axis=0),
        chi2_per_channel=float((likelihood.residuals(best[None]) ** 2).sum() / likelihood.channels),
    )


def _sampled(
    recipe: GlobalRecipe,
    model: Model | None,
    spectrum_k: np.ndarray,
    samples: int,
    max_seconds: float,
    seed: int,
    save: File | None,
    quiet: bool,
) -> Chain:
    started, seed = time.monotonic(), check_count("the seed", seed, 0, 2**32 - 1)
    if not (samples >= 1 and max_seconds > 0):
        raise InputError("samples and max_seconds must be above 0")
    if spectrum_k.shape != (recipe.channels,) or (spectrum_k <= 0).any() or np.isinf(spectrum_k).any():
        raise InputError(f"the spectrum must be {recipe.channels} positive temperatures in K")
    likelihood = Likelihood(_sky_model(recipe, model), spectrum_k)
    if likelihood.is_foreground.all():
        raise InputError("every parameter of the signal is fixed, so there is nothing to sample")
    free = len(likelihood.prior.free_names)
    with threadpool_limits(1):
        points, chi2 = likelihood.least_squares(_starting_points(free, model, spectrum_k, seed), _FIT_ITERATIONS)
        _settle_noise(likelihood, points[chi2.argmin()], may_adapt=model is None)
        points, chi2 = likelihood.least_squares(points, _REFIT_ITERATIONS)
        walkers, best = Walkers(likelihood, points, chi2, seed), points[chi2.argmin()]
        walkers.burn_in()
        scaled, said = np.empty((0, WALKERS, free)), started
        while True:
            scaled = np.concatenate([scaled, walkers.advance(int(np.clip(_GROWTH * len(scaled), *_STEPS_AT_A_TIME)))])
            chain = _summarised(likelihood, scaled, spectrum_k, best, samples, time.monotonic() - started)
            if save:
                chain.save(save)
            if chain.converged or chain.seconds > max_seconds or len(scaled) > _MOST_KEPT_STEPS:
                return chain
            if not quiet and time.monotonic() > said + _SAY_EVERY_S:
                said = time.monotonic()
                say(f"Sampling: {len(scaled):,} steps, {chain.effective_samples:,} effective samples")


def sample(
    source: Source,
    spectrum_k: ArrayLike,
    *,
    settings: Mapping[str, Any] | None = None,
    samples: int = 1000,
    max_seconds: float = 120,
    seed: int = 0,
    save: File | None = None,
    quiet: bool = False,
) -> Chain:
    """Sample the exact posterior of one global spectrum by MCMC.

    Parameters
    ----------
    source : Model, recipe, or the path or name of either
        A model's posterior starts the walkers. With a recipe they start all over the prior.
    spectrum_k : array, shape (channels,)
        In K, on the channels of `source`, with NaN for flags.
    settings : mapping, optional
        Dotted keys to lay over a recipe. A model takes only its own functions again, as in ``{"signal": function}``.
    samples : int
        The run ends with this many effective samples, once it is also 50 autocorrelation times long.
    max_seconds : float
        Or it ends then; see `Chain.converged`.
    seed : int
    save : path, optional
        The chain is written to this file as it grows.
    quiet : bool
        Show no progress.

    Returns
    -------
    Chain

    Raises
    ------
    RefusedError
        If no spectrum inside the priors fits.

    Examples
    --------
    >>> data = fastsim.generate("edges", "data/edges", 10)
    >>> chain = learners.sample("edges", data["spectrum"][0], samples=100)
    >>> chain.converged, chain.samples.shape[1]
    (True, 9)
    """
    spectrum = np.asarray(plain_numbers(spectrum_k, "spectrum_k"), float)
    return _sampled(*_recipe_and_model(source, settings), spectrum, samples, max_seconds, seed, save, quiet)


def sample_file(
    source: Source,
    path: File,
    *,
    settings: Mapping[str, Any] | None = None,
    samples: int = 1000,
    max_seconds: float = 120,
    seed: int = 0,
    save: File | None = None,
    quiet: bool = False,
    **reading: Unpack[Reading],
) -> Chain:
    """`sample` on the spectrum in a file.

    A recipe takes on the file's channels. For a model, the file is brought onto the model's.

    Parameters
    ----------
    source, settings, samples, max_seconds, seed, save, quiet
        As for `sample`.
    path : path
        A file or a dataset.
    **reading
        `column`, `unit`, `frequency_unit` and `row`, as for `fastsim.read_spectra`.

    Returns
    -------
    Chain

    Examples
    --------
    >>> data = fastsim.generate("edges", "data/edges", 10)
    >>> learners.sample_file("edges", data.path, row=3, samples=100).converged
    True
    """
    (recipe, model), spectra = _recipe_and_model(source, settings), read_spectra(path, **reading)
    if len(spectra.values) > 1:
        raise InputError(f"{path} holds {len(spectra.values)} spectra; choose one with --row")
    if model is None and spectra.frequency_mhz is not None:
        recipe = global_like(recipe, spectra, keep=["hours"])
    (spectrum_k,) = in_kelvin(spectra, on_channels(spectra, SkyModel(recipe).frequency_mhz))
    try:
        return _sampled(recipe, model, spectrum_k, samples, max_seconds, seed, save, quiet)
    except RefusedError as error:
        raise RefusedError(f"{path}: {error}") from None
