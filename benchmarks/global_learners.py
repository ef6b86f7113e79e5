"""Measure the global-signal learners on test sets of another seed.

python -m benchmarks.global_learners FOLDER CASE...

A case is one of those in CASES, or mcmc. Datasets and models are kept in FOLDER and reused.
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.metrics import r2_score

import fastsim
import learners
from learners.workflows.comparison import measured_fit

# Model, recipe, rows and memory budget.
CASES = {
    "signal": ("posterior", "global-signal", 10_000, "1GB"),
    "50k": ("posterior", "global", 50_000, "1GB"),
    "100k": ("posterior", "global", 100_000, "256MB"),
    "1M": ("posterior", "global", 1_000_000, "256MB"),
    **{model: (model, "global", 50_000, "1GB") for model in ("gp", "svr", "random-forest", "xgboost")},
}


def dataset(folder, recipe, rows, seed):
    settings = {"arrays": "spectrum"} if recipe == "global" else {}
    return fastsim.generate(recipe, folder / f"{recipe}-{rows}-{seed}", rows, seed=seed, settings=settings, quiet=True)


def fit(folder, case):
    model, recipe, rows, memory = CASES[case]
    test = dataset(folder, recipe, 20_000, 1)
    result = measured_fit(dataset(folder, recipe, rows, 0), folder / case, model, test, memory=memory)
    scores = result.scores
    line = f"{case}: R^2 {scores.r2.mean():.4f} in {result.seconds:.0f} s and {result.peak_bytes / 1e9:.2f} GB"
    for level in (68, 95) if scores.coverage is not None else ():
        line += f"; {level}% intervals cover {scores.coverage[level].min():.3f} to {scores.coverage[level].max():.3f}"
    print(line, flush=True)


def mcmc(folder, spectra=100):
    test, model = dataset(folder, "global", 20_000, 1), learners.load(folder / "50k")
    truth, results = test["params"][:spectra], []
    for spectrum, params in zip(test["spectrum"][:spectra], truth, strict=True):
        chain = learners.sample(model, spectrum, max_seconds=30, quiet=True)
        inside = np.abs(2 * (chain.samples < params).mean(axis=0) - 1) < 0.68
        results.append((chain.samples.mean(axis=0), chain.seconds, chain.converged, inside.mean()))
    means, seconds, converged, covered = map(np.array, zip(*results, strict=True))
    print(
        f"mcmc: median {np.median(seconds):.1f} s; {converged.sum()} of {spectra} converged in 30 s; R^2 "
        f"{r2_score(truth, means):.4f}, against {r2_score(truth, model.predict(test['spectrum'][:spectra])):.4f} "
        f"for the network; 68% intervals cover {covered.mean():.3f}"
    )


if __name__ == "__main__":
    for name in sys.argv[2:]:
        mcmc(Path(sys.argv[1])) if name == "mcmc" else fit(Path(sys.argv[1]), name)
