"""Compare the built-in IGM with 21cmFAST and with the published models, and draw docs/figures/igm.png.

python -m benchmarks.igm_accuracy REFERENCE_FOLDER [SEED]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import fastsim
from fastsim.probes.registry import simulator_of
from fastsim.probes.simulator import Rows

SIGHTLINES = 1000


def simulate(recipe, models, seed, arrays="power,moments", **options):
    """Each array as (models, sightlines, columns)."""
    params = None if "igm.source" in options else {"x_hi": models[:, 1], "log_fx": models[:, 0]}
    with tempfile.TemporaryDirectory() as out:
        settings = {"arrays": arrays, **options}
        data = fastsim.generate(recipe, out, len(models) * SIGHTLINES, seed=seed, params=params, settings=settings)
        return data["k"], *(data[name][:].reshape(len(models), SIGHTLINES, -1) for name in arrays.split(","))


def against_21cmfast(reference, seed):
    table = np.loadtxt(reference / "forest_21cmfast_power.csv", delimiter=",", skiprows=1)
    k, power, moments = simulate("forest", table, seed)
    ratio = power.mean(axis=1) / table[:, 4:]
    error, mean_error = np.abs(ratio - 1), np.abs(moments[..., 0].mean(axis=1) / table[:, 3] - 1)
    print(f"forest: band power off by {np.median(error):.1%} (median), {error[:, k > 0.9].max():.1%} (worst, k >= 1)")
    print(f"forest: mean absorption off by {mean_error.max():.1%} at worst")
    return k, ratio


def against_published(reference, seed):
    table = np.loadtxt(reference / "forest_published_power.csv", delimiter=",", skiprows=1)
    used = table[(table[:, 1] > 0.04) & (table[:, 1] < 0.95) & (table[:, 0] < 0.5)]
    ratio = simulate("forest-paper", used, seed, "power")[1].mean(axis=1) / used[:, 3:]
    print(f"forest-paper: band power off by {np.median(np.abs(ratio - 1)):.1%} (median of {len(used)} models)")
    source, rng, errors = simulator_of(fastsim.load_recipe("forest"), seed).gas, np.random.default_rng(0), []
    for log_fx, x_hi, mean_k in table[np.isfinite(table[:, 2]), :3]:
        rows = Rows(0, np.tile([x_hi, log_fx], (4000, 1)), np.zeros(4000, bool))
        (_, neutral, temperature_k, _), _ = source.sightlines(rows, rng.random((4000, 2)), Path(tempfile.gettempdir()))
        errors.append(abs(temperature_k[neutral > 0].mean() / mean_k - 1) if neutral.any() else 0)
    print(f"mean temperature of the neutral gas off by {np.median(errors):.1%} (median), {max(errors):.1%} (worst)")
    return ratio


def draw(reference, seed, k, ratios):
    figure = Figure(figsize=(10, 7), layout="constrained")
    (left, right), (scatter, distribution) = figure.subplots(2, 2)
    for axes, ratio, title in zip(
        (left, right), ratios, ("forest / 21cmFAST", "forest-paper / published"), strict=True
    ):
        axes.fill_between(k, *np.percentile(ratio, [5, 95], axis=0), alpha=0.3, label="5 to 95% of models")
        axes.plot(k, np.median(ratio, axis=0), label="median")
        axes.axhline(1, color="black", linewidth=0.8)
        axes.set(xscale="log", xlabel="k [1/MHz]", ylabel="ratio of mean k P(k)", ylim=(0.4, 1.6), title=title)
    bins = np.geomspace(1e-4, 0.3, 50)
    for colour, path in zip(("C0", "C1", "C2"), sorted((reference / "skewers").glob("*.h5")), strict=True):
        model = np.array(
            [simulator_of(fastsim.load_recipe("forest", {"igm.source": path}), 0).gas.models[0].params[::-1]]
        )
        for style, source in ("-", {}), ("--", {"igm.source": path}):
            _, (power,), (absorption,) = simulate("forest", model, seed, "power,absorption", **source)
            name = f"{'21cmFAST' if source else 'built-in'}, x_hi = {model[0, 1]:.2f}"
            scatter.plot(k, power.std(axis=0) / power.mean(axis=0), style, color=colour, label=name)
            share = np.histogram(absorption, bins)[0] / absorption.size / np.diff(np.log10(bins))
            distribution.plot(np.sqrt(bins[1:] * bins[:-1]), share, style, color=colour)
    scatter.set(xscale="log", xlabel="k [1/MHz]", ylabel="rms / mean of k P(k)", title="scatter between sightlines")
    distribution.set(xscale="log", yscale="log", xlabel="1 - F", ylabel="share of channels per dex", title="absorption")
    left.legend()
    scatter.legend(fontsize="small")
    figure.savefig(Path(__file__).parents[1] / "docs/figures/igm.png", dpi=80)


if __name__ == "__main__":
    folder, seed = Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 0
    k, ratio = against_21cmfast(folder, seed)
    draw(folder, seed, k, (ratio, against_published(folder, seed)))
