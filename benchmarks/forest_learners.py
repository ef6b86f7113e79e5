"""Measure the default forest model on a real telescope's noise.

python -m benchmarks.forest_learners FOLDER PART [REFERENCE_FOLDER]

PART is false-detections, sharpness, coverage, limits or measured. Datasets and models in FOLDER are reused.
"""

import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.polynomial import Legendre
from scipy.ndimage import median_filter, uniform_filter1d

import fastsim
import learners
from benchmarks.telescope_faults import COMMON, OTHER, stretch_errors, white
from fastsim.observations.noise import white_noise
from fastsim.probes.forest.sightlines import as_sightlines
from learners.forest.reproduction.published import TEST_POINTS

FOLDER, REFERENCE = Path(sys.argv[1]), Path(sys.argv[3]) if len(sys.argv) > 3 else None
SKA = {"telescope": "SKA1-low"}
MOCKS = {1: 1000, 10: 300, 50: 100}
SPECTRUM = "ugmrt_J352-15.csv"


def dataset(name, rows=None, seed=1, recipe="forest", params=None, arrays="noisy_absorption", **settings):
    settings = {key.replace("__", "."): value for key, value in settings.items()} | {"arrays": arrays}
    options = {"seed": seed, "params": params, "settings": settings, "workers": 1, "quiet": True}
    return fastsim.generate(recipe, FOLDER / name, rows, **options)


def fitted(name, fit_seed=0, **settings):
    data = dataset(name, seed=0, arrays="absorption", **settings)
    return learners.fit(data, FOLDER / f"{name}-model-{fit_seed}", seed=fit_seed, quiet=True)


def observations(data, sightlines, name="noisy_absorption"):
    """One of each group."""
    return data[name][:].reshape(-1, data.group_size, data[name].shape[1])[:, :sightlines]


def shifted_residual(rng, shape, sigma, mhz):
    """The measured spectrum's residual at the model's noise level, from a random place on, and a little white noise."""
    flux = fastsim.read_spectra(REFERENCE / SPECTRUM).values[0]
    residual = 1 - flux / Legendre.fit(np.arange(len(flux)), flux, 2)(np.arange(len(flux)))
    loop = np.r_[residual, residual[::-1]] * sigma.mean() / white_noise(residual)
    places = (np.arange(shape[2]) + rng.integers(len(loop), size=(*shape[:2], 1))) % len(loop)
    return loop[places] + 0.3 * white(rng, shape, sigma, mhz)


def false_detections():
    kinds = COMMON | {"the same, with its errors": COMMON["noise doubled over 2 MHz"]} | OTHER
    kinds |= {"the measured residual": shifted_residual} if REFERENCE else {}
    for name, settings in ("ugmrt", {}), ("ska", SKA):
        model = fitted(name, **settings)
        sigma, mhz = model.axes["noise_rms"], model.axes["frequency_mhz"]
        print(f"{name}: detected, refused and the median limit, at {', '.join(map(str, MOCKS))} sightlines")
        for number, (kind, draw) in enumerate(kinds.items()):
            known, cells = {"errors": stretch_errors(sigma, mhz)} if kind.endswith("errors") else {}, []
            for sightlines, mocks in MOCKS.items():
                spectra = draw(np.random.default_rng([number, sightlines]), (mocks, sightlines, len(mhz)), sigma, mhz)
                found = learners.verdicts(model, spectra, check=False, **known)
                refused = np.mean([bool(reason) for reason in model.check(spectra, **known)])
                limit_k = np.median([verdict.limit_k for verdict in found])
                cells.append(f"{np.mean([v.detected for v in found]):5.1%} {refused:5.1%} {limit_k:4.0f} K")
            print(f"{kind:28}", " | ".join(cells), flush=True)


def sharpness():
    points = dict(zip(("x_hi", "log_fx"), TEST_POINTS.T, strict=True))
    tests = {
        kind: dataset(f"points-{kind}", 25_000, params=points, instrument=kind, **SKA)
        for kind in ("ideal", "realistic")
    }
    ideal, model = fitted("ska-ideal", instrument="ideal", **SKA), fitted("ska", **SKA)
    print(f"ideal model, {ideal.card['seconds']:.0f} s: {learners.evaluate(ideal, tests['ideal']).posterior_e:.2f}")
    print(f"the default model was fitted in {model.card['seconds']:.0f} s")
    for kind, test in tests.items():
        found = learners.verdicts(model, observations(test, 10))
        detected = np.reshape([verdict.detected for verdict in found], (len(TEST_POINTS), -1)).mean(axis=1)
        print(
            f"{kind} noise: posterior_e {learners.evaluate(model, test).posterior_e:.2f}; detected {detected.round(2)}"
        )


def coverage():
    sources = [{"flux_density_mjy": 64.2 * 3 ** (2 * (7 * i % 50) / 49 - 1)} for i in range(50)]
    cases = {
        "as trained": {},
        "white noise": {"instrument": "ideal"},
        "a third as bright": {"flux_density_mjy": 64.2 / 3},
        "three times as bright": {"flux_density_mjy": 64.2 * 3},
        "all of these brightnesses": {"sources": sources},
        "30% flagged singly": {"rfi__flagged_fraction": 0.3},
        "30% flagged in three blocks": {"rfi__flagged_channels": [c for c in range(2762) if 300 < c % 920 < 577]},
        "source at z = 5.6": {"source_redshift": 5.6},
    }
    for name, settings in ("ska", SKA), ("ugmrt", {}):
        model = fitted(name, **settings)
        print(f"{name}: joint 68% and 95% regions at 1, 10 and 50 sightlines")
        for case, changes in cases.items():
            test = dataset("test", 75_000, seed=5, group_size=50, **settings, **changes)
            shares = (learners.evaluate(model, test, sightlines=n).joint_coverage[[68, 95]] for n in MOCKS)
            print(f"{case:28}", " | ".join(f"{inner:.1%} {outer:.1%}" for inner, outer in shares), flush=True)
            shutil.rmtree(test.path)
    for path in sorted(REFERENCE.glob("skewers/*.h5")) if REFERENCE else ():
        scores = learners.evaluate(fitted("ska", **SKA), dataset(path.stem, 3000, igm__source=path, **SKA))
        print(
            f"{path.name:28} {scores.joint_coverage[[68, 95]].round(2)}; 95% intervals {scores.coverage[95].round(2)}"
        )


def limits():
    models = [fitted("ska", seed, **SKA) for seed in range(4)]
    hot = dataset("hot", 10_000, group_size=50, priors__log_fx=0.8, **SKA)
    for sightlines in MOCKS:
        limit_k = np.array([[v.limit_k for v in learners.verdicts(m, observations(hot, sightlines))] for m in models])
        moved = np.abs(limit_k / limit_k.mean(axis=0) - 1).max(axis=0)
        print(
            f"{sightlines} sightlines of hot gas: median limits {np.median(limit_k, axis=1).round()} K; one mock's "
            f"farthest seed is {np.median(moved):.1%} from their mean (median), {np.quantile(moved, 0.9):.1%} (90%); "
            f"highest over lowest {np.median(limit_k.max(axis=0) / limit_k.min(axis=0)):.2f}"
        )
    x_hi, log_fx = (each.ravel() for each in np.meshgrid([0.11, 0.3, 0.8], [-3.5, -2.5, -2, -1.5, -1, -0.5]))
    test = dataset("grid", 18 * 200 * 10, params={"x_hi": x_hi, "log_fx": log_fx}, **SKA)
    truth_k = test.recipe.neutral_temperature_k(x_hi, log_fx)
    for sightlines in 1, 10:
        limit_k = np.reshape(
            [v.limit_k for v in learners.verdicts(models[0], observations(test, sightlines))], (18, -1)
        )
        wrong = (limit_k > truth_k[:, None]).mean(axis=1)
        print(f"{sightlines} sightlines: the truth is excluded in {wrong.mean():.1%}, {wrong.max():.1%} at worst")


def without_coarse_wavelets(flux, levels):
    """Haar's approximation at that level is the mean of each block."""
    blocks = np.arange(len(flux)) // 2**levels
    return flux / (np.bincount(blocks, flux) / np.bincount(blocks))[blocks]


def measured():
    spectra = fastsim.read_spectra(REFERENCE / SPECTRUM, several=True)
    flux, mhz = spectra.values[0], spectra.frequency_mhz
    continuum = Legendre.fit(mhz, flux, 1)(mhz)
    residuals = [flux / continuum, *(flux / Legendre.fit(mhz, flux, order)(mhz) for order in (3, 7, 15))]
    residuals += [without_coarse_wavelets(flux, levels) for levels in (6, 8)]
    residuals += [flux / smooth(flux, width) for smooth in (uniform_filter1d, median_filter) for width in (51, 301)]
    print("ln Bayes factors: raw; polynomials of order 3, 7, 15; wavelets of 64, 256; means, then medians, of 51, 301")
    for scale in 1, 10, 30:
        scaled = replace(spectra, values=(continuum * (1 + (residuals[0] - 1) / scale))[None])
        recipe = fastsim.recipe_like(fastsim.load_recipe("forest", {"source_redshift": 5.82}), scaled)
        models = {
            "--like": fitted(f"like-{scale}", recipe=recipe),
            "uGMRT": fitted("ugmrt"),
            "SKA": fitted("ska", **SKA),
        }
        gas = dataset(f"gas-{scale}", 400, recipe=recipe, arrays="absorption", group_size=1)
        for name, model in models.items():

            def on_model(rows, model=model):
                file = replace(spectra, values=np.array(rows), unit="flux")
                return as_sightlines(file, model.axes["frequency_mhz"]).absorption[:, None]

            observed = on_model([1 + (residual - 1) / scale for residual in residuals])
            if reason := model.check(observed)[0]:
                print(f"1/{scale}, {name}: refused, since {reason}")
                continue
            found = learners.verdicts(model, observed)
            mocks = model.posterior(
                on_model((1 + (residuals[0] - 1) / scale) * (1 - gas["absorption"][:])), check=False
            )
            inside = (np.abs(2 * mocks.cdf(gas["params"][:]) - 1) < 0.95).mean(axis=0)
            print(
                f"1/{scale}, {name}: {sum(v.detected for v in found)} detected, "
                f"{np.round([v.log_bayes_factor for v in found], 1)}, limit {found[0].limit_k:.0f} K; "
                f"95% intervals hold {inside.round(2)} of added forests",
                flush=True,
            )


if __name__ == "__main__":
    parts = false_detections, sharpness, coverage, limits, measured
    {part.__name__.replace("_", "-"): part for part in parts}[sys.argv[2]]()
