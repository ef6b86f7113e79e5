"""The numbers in each report, worked out again from the models that it leaves behind."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp
from sklearn.metrics import r2_score

import fastsim
import learners
from learners.forest import reproduce as forest
from tests.helpers import run

POINTS = np.array([(0.11, -3), (0.11, -1), (0.52, -2), (0.80, -1), (0.80, -3)])  # Patil et al., table 1
TELESCOPES = {"uGMRT 50 h": ("uGMRT", 50), "uGMRT 500 h": ("uGMRT", 500), "SKA1-low 50 h": ("SKA1-low", 50)}


def tables(report):
    """Each table's rows of cells, without its header."""
    blocks = [block.splitlines()[2:] for block in report.split("\n\n") if block.startswith("|")]
    return [[[cell.strip() for cell in line.strip("|").split("|")] for line in block] for block in blocks]


def ours(cell):
    return float(cell.split()[0])


def test_the_global_table_holds_the_scores_of_held_out_rows(tmp_path):
    result = run("learners", "reproduce", "global", "--quick", "-o", tmp_path)
    assert result.returncode == 0, result.stderr
    assert sorted(path.name for path in tmp_path.glob("*.png")) == [f"figure{number}.png" for number in range(4, 9)]
    (table,) = tables(result.stdout)
    assert [row[2] for row in table] == ["paper-rfr", "paper-gpr", "paper-svr", "paper-ann"] * 5
    assert table[-1][3].endswith("(0.992)")
    cases = {
        "signal": ("global-signal", "standardise", "signal", 3),
        "foreground, log": ("global", "log-standardise", "spectrum", 10),
        "foreground, PCA": ("global", "pca", "spectrum", 10),
    }
    for case, rows, name, r2, rmse, *_ in table:
        recipe, encoder, array, one_in = cases[case]
        data = fastsim.open(tmp_path / f"data/{recipe}-{rows}")
        model = learners.load(tmp_path / f"models/{recipe}-{rows}-{encoder}-{name}")
        held = data["held_out"][:] == 1
        assert (model.name, model.card["encoder"]) == (name, encoder)
        assert held.sum() == pytest.approx(int(rows) / one_in, abs=1)
        truth, estimate = data["params"][held], model.predict(data[array][held], check=False)
        errors = (estimate - truth) / np.ptp(list(data.recipe.priors.values()), axis=1)
        assert ours(r2) == pytest.approx(r2_score(truth, estimate), abs=6e-4)
        assert ours(rmse) == pytest.approx(np.sqrt(np.mean(errors**2, axis=0)).mean(), abs=6e-4)


@pytest.fixture(scope="module")
def reproduced(tmp_path_factory):
    """The folder, its tables, and each E before it was rounded: at this size most print as 0.00."""
    folder, unrounded, paper_e = tmp_path_factory.mktemp("reproduction"), [], forest.paper_e
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(forest, "paper_e", lambda samples: unrounded.append(paper_e(samples)) or unrounded[-1])
        report = learners.reproduce_forest(folder, "quick")
    return folder, tables(report), np.reshape(unrounded, (-1, len(TELESCOPES)))


def model_and_mocks(folder, label, method):
    """The mocks are the noisy test sightlines, (points, sightlines, channels)."""
    model = learners.load(folder / "models" / f"{label} {method}".replace(",", "").replace(" ", "-"))
    assert (model.recipe.telescope, model.recipe.hours) == TELESCOPES[label]
    test = fastsim.open(folder / "data/test")
    noisy = fastsim.ForestInstrument(model.recipe, test["frequency_mhz"]).observe(test["absorption"][:], 1)
    return model, np.array([noisy[np.isclose(test["params"][:], point).all(axis=1)] for point in POINTS])


def log_e(samples):
    """Eqs 9 to 11 as a direct sum of Gaussians, whose width follows Scott's rule."""
    logs = [
        logsumexp(stats.multivariate_normal.logpdf(draws, truth, np.cov(draws.T) / len(draws) ** (1 / 3)))
        - np.log(len(draws))
        for draws, truth in zip(samples, POINTS, strict=True)
    ]
    return np.log(100 * 0.05 * 0.2) + np.mean(logs)


def test_the_forest_report_has_its_figures_and_the_published_values(reproduced):
    folder, (table, *_), _ = reproduced
    assert len(list(folder.glob("*.png"))) == 5
    assert (table[4][0], table[4][3].split()[1]) == ("B3", "(5.81)")


def test_e_is_the_density_of_the_estimates_at_the_truth(reproduced):
    (folder, (table, *_), unrounded), checked = reproduced, 0
    np.testing.assert_allclose([[ours(cell) for cell in row[1:]] for row in table], unrounded, atol=0.0051)
    for (method, *_), values in zip(table[2:], unrounded[2:], strict=True):
        for label, e in zip(TELESCOPES, values, strict=True):
            if e > 1e-30:  # below that, a model has given nearly one answer to every mock
                model, mocks = model_and_mocks(folder, label, method)
                sightlines = 1 if "one sightline" in method else 10
                estimates = [
                    model.predict(m[: 12 * sightlines].reshape(12, sightlines, -1), check=False) for m in mocks
                ]
                assert np.log(e) == pytest.approx(log_e(estimates), rel=0.01), (method, label)
                checked += 1
    assert checked >= 8


def test_e_of_a_likelihood_is_that_of_its_posterior_on_one_mock(reproduced):
    folder, (table, *_), _ = reproduced
    assert table[1][0] == "A2"
    for label, cell in zip(TELESCOPES, table[1][1:], strict=True):
        model, mocks = model_and_mocks(folder, label, "A2")
        draws = model.posterior(mocks[:, :10], check=False).sample(9600)  # from the grid; the report runs a chain
        assert ours(cell) == pytest.approx(np.exp(log_e(draws)), rel=0.2)


def test_posterior_e_is_the_geometric_mean_of_the_density_at_the_truth(reproduced):
    folder, (_, table, _), _ = reproduced
    test = fastsim.open(folder / "data/test")
    for method, *cells in table[1:]:
        for label, cell in zip(TELESCOPES, cells, strict=True):
            model, logs = model_and_mocks(folder, label, method)[0], []
            for batch in model.encoder.loader(test, split="all"):
                posterior = model.posterior(batch["noisy_absorption"].reshape(-1, 10, 256), check=False)
                logs.extend(posterior.log_density(batch["params"][::10]))
            assert len(logs) == 5 * 12
            assert ours(cell) == pytest.approx(100 * 0.05 * 0.2 * np.exp(np.mean(logs)), abs=0.0051)
            assert ours(cell) > 0.1


def test_the_denoising_errors(reproduced):
    folder, (*_, table), _ = reproduced
    found = {name: float(error) for name, error, _ in table}
    (model, mocks), test = model_and_mocks(folder, "uGMRT 50 h", "B2"), fastsim.open(folder / "data/test")
    flux = 1 - test["absorption"][np.isclose(test["params"][:], POINTS[2]).all(axis=1)][60:]  # the rest train Wiener's
    for name, estimate in ("F = 1", 1), ("U-Net", 1 - model.encoder.denoise(mocks[2, 60:])):
        assert found[name] == pytest.approx(np.mean((estimate - flux) ** 2 / flux), rel=0.006)
    assert found["noisy spectrum"] == pytest.approx(np.mean(model.axes["noise_rms"] ** 2), rel=0.04)
    assert found["Wiener filter"] < found["F = 1"]
    for _, error, factor in table:
        assert float(factor) == pytest.approx(found["noisy spectrum"] / float(error), rel=0.015)
