"""Measure the checks on observations, and what each systematic does to a model trained with and without it.

python -m benchmarks.observations FOLDER
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.metrics import r2_score

import fastsim
import learners
from fastsim.probes.registry import simulator_of

ROWS, TEST_ROWS = 20_000, 3000
SYSTEMATICS = {
    "none": {},
    "10% of channels flagged": {"rfi.flagged_fraction": 0.1},
    "3 sigma spikes in 1% of channels": {"rfi.spike_fraction": 0.01},
    "Gaussian beam": {"beam": "gaussian"},
    "foreground of order 5": {"foreground_order": 5},
    "ionosphere": {"ionosphere": True},
}


def dataset(folder, name, rows, seed, settings):
    settings = settings | {"arrays": "spectrum"}
    return fastsim.generate(
        "global", folder / f"{name}-{seed}", rows, seed=seed, settings=settings, workers=1, quiet=True
    )


def refused(model, spectra):
    return np.mean([reason is not None for reason in model.check(spectra)])


def signal_scores(model, test):
    """Over the six parameters of the signal."""
    spectra, truth = test["spectrum"][:], test["params"][:]
    posterior = model.posterior(spectra, check=False)
    padded = np.pad(truth[:, :6], [(0, 0), (0, len(model.prior.low) - 6)])
    rank = np.abs(2 * posterior.cdf(padded)[:, :6] - 1)
    r2 = r2_score(truth[:, :6], posterior.mean()[:, :6])
    return f"{r2:.3f} | {np.mean(rank < 0.68):.3f}, {np.mean(rank < 0.95):.3f} | {refused(model, spectra):.1%}"


def faults(model, spectra):
    rng, frequency = np.random.default_rng(0), model.axes["frequency_mhz"]
    sigma, x = simulator_of(model.recipe, 0).noise_fraction, np.log10(frequency / 80)
    term = rng.integers(4, size=(len(spectra), 1))
    beyond = 1.2 * (model.prior.high - model.prior.low)[6 + term] * rng.choice([-1, 1], term.shape)
    factors = {
        "mK for K": 1e3,
        "noise 3x": 1 + 8**0.5 * sigma * rng.standard_normal(spectra.shape),
        "a foreground term outside its prior": 10 ** (beyond * x**term),
        "a 20 sigma spike": 1 + 20 * sigma * (np.arange(len(x)) == rng.integers(len(x), size=term.shape)),
    }
    for name, factor in factors.items():
        print(f"{name}: {refused(model, spectra * factor):.1%} refused")


if __name__ == "__main__":
    folder, models = Path(sys.argv[1]), {}
    print("systematic | without: R^2 | coverage | refused | with: R^2 | coverage | refused")
    for number, (name, settings) in enumerate(SYSTEMATICS.items()):
        train, test = dataset(folder, number, ROWS, 0, settings), dataset(folder, number, TEST_ROWS, 1, settings)
        models[name] = learners.fit(train, folder / f"model-{number}", quiet=True)
        print(f"{name} | {signal_scores(models['none'], test)} | {signal_scores(models[name], test)}", flush=True)
    faults(models["none"], dataset(folder, 0, TEST_ROWS, 1, {})["spectrum"][:])
