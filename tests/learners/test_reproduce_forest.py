"""Our numbers for Patil et al.: worked out again from the models that a report leaves behind, and at a small size."""

import re

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

import fastsim
import learners
from fastsim.store.computing import RowMaker
from learners.forest.reproduction import run as forest
from learners.forest.reproduction.published import paper_e, training_models
from learners.forest.reproduction.trials import Budget, Run, Trial
from tests.learners.reports import tables

POINTS = np.array([(0.11, -3), (0.11, -1), (0.52, -2), (0.80, -1), (0.80, -3)])  # Patil et al., figure 2
TELESCOPES = {"uGMRT 50 h": ("uGMRT", 50), "uGMRT 500 h": ("uGMRT", 500), "SKA1-low 50 h": ("SKA1-low", 50)}
SEEDS = (0, 1)


@pytest.fixture(scope="module")
def reproduced(tmp_path_factory):
    """The folder, its tables, and the samples behind each E, by line, telescope and seed."""
    folder, samples, sample = tmp_path_factory.mktemp("reproduction"), {}, Trial.samples

    def recorded(trial, run, label):
        return samples.setdefault((run.name, label, trial.number), sample(trial, run, label))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(forest.Trial, "samples", recorded)
        report = learners.reproduce_forest(folder, "quick")
    return folder, tables(report), samples


def spread(cell):
    return [float(number) for number in re.findall(r"[\d.]+", cell)]


def held_out_spectra(folder, seed, name="test"):
    data = fastsim.open(folder / f"seed-{seed}/data/{name}")
    return data["absorption"][:][data["held_out"][:] == 1]


def skewers(data, held_out):
    (rows,) = RowMaker.of_folder(data.path).computed("skewers", np.array([0]), len(data), data.path.parent)
    return rows[data["held_out"][:] == held_out]


def model_and_mocks(folder, label, method, seed):
    """The mocks are the noisy test sightlines, (points, sightlines, channels)."""
    own = folder / ("default" if method.startswith("default") else f"seed-{seed}")
    model = learners.load(own / "models" / f"{label} {method}".replace(",", "").replace(" ", "-"))
    assert (model.recipe.telescope, model.recipe.hours) == TELESCOPES[label]
    instrument = fastsim.ForestInstrument(model.recipe, model.axes["frequency_mhz"])
    return model, instrument.observe(held_out_spectra(folder, seed), seed).reshape(5, 120, -1)


def log_e(samples):
    """Eqs 9 to 11 as a direct sum of Gaussians, whose width follows Scott's rule."""
    logs = [
        logsumexp(stats.multivariate_normal.logpdf(draws, truth, np.cov(draws.T) / len(draws) ** (1 / 3)))
        - np.log(len(draws))
        for draws, truth in zip(samples, POINTS, strict=True)
    ]
    return np.log(100 * 0.05 * 0.2) + np.mean(logs)


def test_the_papers_e_against_a_direct_sum():
    samples = POINTS[:, None] + np.random.default_rng(0).normal(0.05, (0.1, 0.3), (5, 300, 2))
    assert np.log(paper_e(samples)) == pytest.approx(log_e(samples), abs=1e-4)


def test_the_tables_give_the_mean_and_range_of_e_over_the_seeds(reproduced):
    folder, (published, changed, *_), samples = reproduced
    assert len(list(folder.glob("*.png"))) == 5
    assert (len(published), len(changed)) == (15, 8)
    cells = {(name, label): cell for name, label, _, cell, _ in published}
    cells |= {
        (name, label): cell for name, *row in changed for label, cell in zip(TELESCOPES, row, strict=True) if cell
    }
    for key, cell in cells.items():
        each = [paper_e(samples[*key, seed]) for seed in SEEDS]
        assert spread(cell) == pytest.approx([np.mean(each), min(each), max(each)], abs=0.0051)
    for *_, e, cell, reached in published:
        assert (reached == "yes") == (spread(cell)[-1] >= float(e))


def test_the_protocol_has_one_box_the_same_sightlines_in_each_model_and_other_skewers_for_the_test(reproduced):
    grid, prior, test = (fastsim.open(reproduced[0] / "seed-1/data" / name) for name in ("grid", "prior", "test"))
    models = np.unique(grid["params"][:], axis=0)
    assert len(models) == 529
    assert np.abs(models[:, None] - POINTS).max(axis=2).min() > 0.03
    trained, tested = [skewers(data, held_out=0) for data in (grid, prior)], skewers(test, held_out=1)
    assert len(np.unique(trained[0], axis=0)) <= 10
    assert grid.seed == prior.seed == test.seed == 1
    assert not (np.vstack([*trained, tested]) >> 32).any()
    assert not np.isin(tested, np.vstack(trained)).any()
    assert fastsim.open(reproduced[0] / "default/data").seed not in SEEDS


@pytest.mark.parametrize("method", ["B1", "B2", "B3", "B3, one sightline", "B3, continuum fitted", "default"])
def test_the_samples_are_estimates_from_mocks_drawn_with_replacement(reproduced, method):
    folder, _, samples = reproduced
    (model, mocks), rng = model_and_mocks(folder, "uGMRT 50 h", method, 1), np.random.default_rng(1)
    for point, found in zip(mocks, samples[method, "uGMRT 50 h", 1], strict=True):
        estimates = model.predict(point[rng.integers(120, size=(200, 1 if "one" in method else 10))], check=False)
        assert np.isclose(estimates, found, atol=0.01).mean() > 0.9  # rounding can tip a tree


def test_the_samples_of_a_likelihood_are_its_posterior_on_one_mock(reproduced):
    folder, _, samples = reproduced
    for label in TELESCOPES:
        model, mocks = model_and_mocks(folder, label, "A2", 0)
        draws = model.posterior(mocks[:, :10], check=False).sample(9600)  # from the grid; the report runs a chain
        assert log_e(samples["A2", label, 0]) == pytest.approx(log_e(draws), abs=0.2)


def test_b3_has_one_unet_for_all_telescopes_and_b2_another_that_sees_all_their_noise(reproduced):
    b2, b3 = ([model_and_mocks(reproduced[0], label, name, 0)[0] for label in TELESCOPES] for name in ("B2", "B3"))
    weights = [{model.encoder.state["latent.weight"].tobytes() for model in models} for models in (b2, b3)]
    assert [len(each) for each in weights] == [1, 1]
    assert weights[0] != weights[1]
    levels = np.array([model.axes["noise_rms"].mean() for model in b2])
    assert b2[0].card["settings"]["noise_factors"] == pytest.approx(levels / levels[0], abs=1e-3)


def test_posterior_e_is_the_geometric_mean_of_the_density_at_the_truth(reproduced):
    folder, (*_, table, _), _ = reproduced
    for method, *cells in table[1:]:
        for label, cell in zip(TELESCOPES, cells, strict=True):
            each = []
            for model, mocks in (model_and_mocks(folder, label, method, seed) for seed in SEEDS):
                posteriors = [model.posterior(point.reshape(12, 10, -1), check=False) for point in mocks]
                logs = [own.log_density(np.tile(truth, (12, 1))) for own, truth in zip(posteriors, POINTS, strict=True)]
                each.append(100 * 0.05 * 0.2 * np.exp(np.mean(logs)))
            assert spread(cell) == pytest.approx([np.mean(each), min(each), max(each)], abs=0.0051)
            assert min(each) > 0.05  # or the rounding would pass anything


def test_the_denoising_errors(reproduced):
    folder, (*_, table), _ = reproduced
    found = {name: float(error) for name, error in table}
    model, flux = model_and_mocks(folder, "uGMRT 50 h", "B3", 0)[0], 1 - held_out_spectra(folder, 0, "denoising")
    noisy = fastsim.ForestInstrument(model.recipe, model.axes["frequency_mhz"]).observe(1 - flux, 0)
    for name, estimate in ("F = 1", 1), ("U-Net of B3", 1 - model.encoder.denoise(noisy)):
        assert found[name] == pytest.approx(np.mean((estimate - flux) ** 2 / flux), rel=0.006)
    assert found["noisy spectrum"] == pytest.approx(np.mean(model.axes["noise_rms"] ** 2), rel=0.04)


def test_the_grid_fills_the_prior_up_to_its_ceiling():
    x_hi, log_fx = training_models().T
    assert np.unique(log_fx) == pytest.approx(np.linspace(-4, 1, 26))
    assert (x_hi[log_fx == -4].max(), x_hi[log_fx == 1].max()) == pytest.approx((1, 0.8), abs=0.02)


def test_our_scores_with_a_quarter_of_the_papers_sightlines(tmp_path):
    trial = Trial(tmp_path, Budget(training_sightlines=50, mocks=2000), 0, 0, "1GB", "cpu")
    runs = Run("B1", "b1"), Run("with the mean", "b1", {"mean_flux": True})
    samples = [trial.samples(run, label) for run in runs for label in ("uGMRT 50 h", "SKA1-low 50 h")]
    r2 = [1 - np.mean((each - POINTS[:, None]) ** 2 / POINTS.var(axis=0)) for each in samples]
    assert r2 == pytest.approx([0.44, 0.68, 0.68, 0.75], abs=0.04)
    assert stats.gmean([paper_e(each) for each in samples]) == pytest.approx(2.3, rel=0.3)  # each alone is too noisy
