import numpy as np
import pytest
from scipy import stats

import fastsim
from learners.forest.grid import GasGrid
from learners.forest.grid_posterior import GridPosterior

LOW, HIGH = np.array([0, -4]), np.array([1, 1])
CENTRE, WIDTH = np.array([0.4, -2]), np.array([0.08, 0.2])


def with_log_likelihood(function, models=None, **priors):
    recipe = fastsim.load_recipe("forest", {"priors": priors})
    grid = GasGrid(recipe, {} if models is None else {"gas_models": models})
    logs = function(recipe.prior.all_parameters(grid.points)).astype(np.float32)[None]
    return GridPosterior(np.ones((1, 1), np.float32), logs, grid, prior=recipe.prior)


def gaussian(params):
    return stats.norm.logpdf(params, CENTRE, WIDTH).sum(axis=1)


def test_a_gaussian_likelihood_gives_that_gaussian():
    posterior, point = with_log_likelihood(gaussian), (CENTRE + WIDTH * [1.0625, -0.5625])[None]
    np.testing.assert_allclose(posterior.mean(), [CENTRE], atol=1e-4)
    np.testing.assert_allclose(posterior.quantile(0.975), [CENTRE + 1.96 * WIDTH], atol=1e-3)
    np.testing.assert_allclose(posterior.cdf(point), stats.norm.cdf(point, CENTRE, WIDTH), atol=2e-3)
    np.testing.assert_allclose(posterior.log_density(point), gaussian(point), atol=1e-3)
    np.testing.assert_allclose(posterior.credibility(point), stats.chi2.cdf(1.0625**2 + 0.5625**2, 2), atol=0.01)
    np.testing.assert_allclose(posterior.sample(50_000)[0].std(axis=0), WIDTH, rtol=0.02)


def test_a_flat_likelihood_gives_the_prior_that_rows_are_drawn_from(built_in_data):
    posterior, rows = with_log_likelihood(lambda params: np.full(len(params), 2.0)), built_in_data["params"][::10]
    draws = posterior.sample(20_000)[0]
    assert posterior.log_bayes_factor == pytest.approx(2, abs=1e-5)
    assert (draws[:, 0] <= built_in_data.recipe.prior.ceiling.function(draws[:, 1]) + 1e-9).all()
    np.testing.assert_allclose(posterior.quantile(0.9)[0], np.quantile(rows, 0.9, axis=0), atol=0.02)


def test_a_fixed_parameter_leaves_a_line():
    np.testing.assert_allclose(with_log_likelihood(gaussian, x_hi=0.5).quantile(0.16), [[-2.199]], atol=1e-3)


def test_separate_models_are_equally_likely_however_they_are_spaced():
    models = np.array([[0.1, -3.8, 14], [0.2, -3.5, 15], [0.7, -1, 200]])
    posterior = with_log_likelihood(lambda params: np.log([1, 1, 2]), models)
    np.testing.assert_allclose(posterior.mean()[0], [0.25, 0.25, 0.5] @ models[:, :2], rtol=1e-4)
    kelvin = posterior.grid.temperature_k((posterior.sample(8000)[0] - LOW) / (HIGH - LOW))
    assert np.mean(kelvin == 14) == pytest.approx(0.25, abs=0.02)
