"""Our predictions against those of scikit-learn's own estimators."""

from contextlib import closing

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

import fastsim
import learners
from learners.data.examples import Examples
from learners.parts import Training
from learners.registry import inference_for
from learners.workflows.fitting import plan_fit

RNG = np.random.default_rng(0)
X, NEW = (RNG.standard_normal((rows, 4)).astype(np.float32).astype(float) for rows in (300, 50))
Y = (0.5 + 0.3 * np.sin(X @ RNG.standard_normal((4, 6)) / 2)).astype(np.float32).astype(float)


def fitted(tmp_path, name, y=Y, memory=10**9, **settings):
    method, recipe = inference_for("global").methods[name], fastsim.load_recipe("global-signal")
    learner = method.learner_class()(recipe, {}, settings)
    with closing(Examples(tmp_path, memory)) as examples:
        examples.append(X, y)
        learner.fit(examples, Training(memory, 0, "cpu", True, tmp_path / "checkpoint"))
    return learner


def test_the_exact_gp(tmp_path):
    kernel = ConstantKernel(0.942) * Matern(24.8, nu=2.5) + WhiteKernel(0.00388)
    mean, sigma = GaussianProcessRegressor(kernel, optimizer=None).fit(X, Y - Y.mean(0)).predict(NEW, return_std=True)
    ours = fitted(tmp_path, "paper-gpr", optimise=False).predict(NEW)
    np.testing.assert_allclose(ours.mean(), mean + Y.mean(0), atol=1e-6)
    np.testing.assert_allclose(ours.widths[:, 0], sigma, rtol=1e-3)


def test_a_sparse_gp_with_every_row_as_a_centre_is_exact(tmp_path):
    learner = fitted(tmp_path, "gp")
    ours, metric, x, y = learner.predict(NEW), learner.state["metric"], X[15:], Y[15:]
    exact = GaussianProcessRegressor(Matern(nu=2.5) + WhiteKernel(learner.settings.noise), optimizer=None)
    mean, sigma = exact.fit(x @ metric, y - y.mean(0)).predict(NEW @ metric, return_std=True)
    np.testing.assert_allclose(ours.mean(), mean + y.mean(0), atol=1e-3)
    np.testing.assert_allclose(ours.widths[:, 0] / learner.state["scale"][0], sigma, rtol=0.01)


def test_the_exact_svr(tmp_path):
    truth = np.stack([SVR(C=10, epsilon=0.01).fit(X, column).predict(NEW) for column in Y.T], axis=1)
    np.testing.assert_allclose(fitted(tmp_path, "paper-svr").predict(NEW), truth, atol=2e-3)


def test_the_streaming_svr_resists_outliers_better_than_least_squares(tmp_path):
    spoilt = Y + 3 * (np.arange(300) % 20 == 0)[:, None]
    errors = [
        np.median(np.abs(fitted(tmp_path, "svr", spoilt, centres=100, noise=0.01, passes=n).predict(X) - Y))
        for n in (0, 30)
    ]
    assert errors[1] < errors[0] / 3


def test_the_papers_forest(tmp_path):
    options = {"min_samples_split": 7, "min_samples_leaf": 3, "max_features": "sqrt", "max_depth": 17}
    truth = RandomForestRegressor(16, bootstrap=False, random_state=0, **options).fit(X, Y).predict(NEW)
    np.testing.assert_allclose(fitted(tmp_path, "paper-rfr", trees=16).predict(NEW), truth, atol=1e-6)


def encoded_training_rows(data, **settings):
    plan = plan_fit(data, "paper-ann", "1GB", 0, "cpu", None, settings)
    plan.model.encoder.fit(plan.loader, None)
    spectra = data["spectrum"][data["held_out"][:] == 0]
    return spectra, plan.model.encoder.encode({"spectrum": spectra}, 1)


@pytest.mark.parametrize("encoder", ["standardise", "log-standardise", "log-normalise", "pca"])
def test_the_papers_preprocessing(global_data, encoder):
    spectra, ours = encoded_training_rows(global_data, encoder=encoder)
    values = spectra if encoder == "standardise" else np.log(spectra)
    if encoder == "log-normalise":
        values = StandardScaler().fit_transform(values.T).T
    truth = StandardScaler().fit_transform(values)
    if encoder == "pca":
        assert ours.shape[1] == 100
        ours, truth = np.abs(ours[:, :12]), np.abs(PCA(12, whiten=True, svd_solver="full").fit_transform(truth))
    np.testing.assert_allclose(ours, truth, atol=5e-3 if encoder == "pca" else 1e-8)


def test_whitening_gives_unit_covariance_over_all_training_rows(global_data):
    components = np.sinh(encoded_training_rows(global_data, encoder="whiten")[1][:, 4:28])
    np.testing.assert_allclose(np.cov(components.T, bias=True), np.eye(24), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "scalable"), [("paper-gpr", "gp"), ("paper-svr", "svr"), ("paper-rfr", "random-forest")]
)
def test_an_exact_model_beyond_the_budget_names_the_scalable_one(global_data, tmp_path, name, scalable):
    with pytest.raises(fastsim.OverBudgetError, match=f"--model {scalable},"):
        learners.fit(global_data, tmp_path / "m", name, memory="50MB")
    assert not list(tmp_path.iterdir())


def test_xgboost_says_when_it_cannot_use_every_row(global_data, tmp_path, capsys):
    learners.fit(global_data, tmp_path, "xgboost", memory="1MB", settings={"rounds": 2})
    assert "of the 2,700 training examples" in capsys.readouterr().err


def test_tuning_ranks_its_trials_and_keeps_what_is_fixed(global_data):
    trials = learners.tune(global_data, "gp", trials=4, settings={"centres": 200})
    assert [trial.r2 for trial in trials] == sorted({trial.r2 for trial in trials}, reverse=True)
    assert all(trial.settings["centres"] == 200 for trial in trials)
    assert {"centres": 200} in [trial.settings for trial in trials]
