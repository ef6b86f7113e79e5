import numpy as np
import pytest

import fastsim
from learners.models.calibration import calibrating_factors
from learners.posterior import Mixture


@pytest.fixture(params=[True, False])
def posterior(request):
    correlation = np.linalg.cholesky([[[[1, 0.8], [0.8, 1]], [[1, -0.3], [-0.3, 1]]]])
    centres, widths = np.array([[[0.3, -0.5], [-0.6, 0.4]]]), np.array([[[0.3, 0.5], [0.4, 0.2]]])
    return Mixture(
        np.array([[0.3, 0.7]]),
        centres,
        widths,
        correlation,
        bounded=request.param,
        prior=fastsim.Prior({"x": (0, 1), "y": (-4, 1)}, {}),
    )


def test_density_draws_mean_and_quantiles_agree(posterior):
    draws = posterior.sample(200_000)[0]
    x, y = (np.linspace(low, high, 400) for low, high in zip(draws.min(0), draws.max(0), strict=True))
    grid = np.stack(np.meshgrid(x, y), axis=-1).reshape(1, -1, 2)
    mass = np.exp(posterior.log_density(grid)[0]) * (x[1] - x[0]) * (y[1] - y[0])
    assert mass.sum() == pytest.approx(1, abs=2e-3)
    np.testing.assert_allclose(np.cov(grid[0].T, aweights=mass), np.cov(draws.T), rtol=0.02)
    np.testing.assert_allclose(posterior.mean()[0], draws.mean(axis=0), atol=0.02)
    np.testing.assert_allclose(posterior.cdf(posterior.quantile(0.16)), 0.16, atol=1e-9)
    np.testing.assert_allclose((draws < posterior.quantile(0.9)).mean(axis=0), 0.9, atol=0.003)


def test_quantiles_of_far_apart_and_very_unequal_gaussians():
    rng, shape = np.random.default_rng(0), (2000, 4, 2)
    mixture = Mixture(rng.dirichlet([0.3] * 4, 2000), rng.normal(0, 3, shape), 10 ** rng.uniform(-3.5, 1, shape))
    for level in 0.001, 0.16, 0.5, 0.975:
        np.testing.assert_allclose(mixture.cdf(mixture.quantile(level)), level, atol=1e-7)


def test_calibration_finds_how_wrong_the_widths_are():
    truth = np.random.default_rng(0).normal(0, [1, 2, 0.5], (5000, 3))
    claimed = Mixture(np.ones((5000, 1)), np.zeros((5000, 1, 3)), np.ones((5000, 1, 3)))
    np.testing.assert_allclose(calibrating_factors(claimed, truth), [1, 2, 0.5], rtol=0.04)


def test_calibration_with_tails_meets_both_levels():
    truth, unseen = np.random.default_rng(0).standard_t(3, (2, 20_000, 2))
    claimed = Mixture.gaussian(np.zeros((20_000, 2)), np.ones((20_000, 2)))
    ranks = np.abs(2 * claimed.widened(calibrating_factors(claimed, truth, tails=True)).cdf(unseen) - 1)
    np.testing.assert_allclose([np.mean(ranks < 0.68), np.mean(ranks < 0.95)], [0.68, 0.95], atol=0.01)
