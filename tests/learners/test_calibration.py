import numpy as np
import pytest
from scipy import stats

from learners.models.calibration import jointly_calibrating_factors
from learners.posterior import Mixture


@pytest.mark.parametrize("correlation", [0, 0.45])
def test_joint_calibration_repairs_regions_that_the_marginals_cannot_see(correlation):
    """The truth is uncorrelated, so a claimed correlation spoils the joint regions and leaves the marginals alone."""
    rng, matrix, n = np.random.default_rng(0), np.array([[1, correlation], [correlation, 1]]), 4000
    factor = np.tile(np.linalg.cholesky(matrix), (n, 1, 1, 1))
    claimed = Mixture(np.ones((n, 1)), np.zeros((n, 1, 2)), np.ones((n, 1, 2)), factor)
    stretch = jointly_calibrating_factors(claimed, rng.normal(0, [2, 0.5], (n, 2)))
    unseen = rng.normal(0, [2, 0.5], (100_000, 2)) / stretch
    level = stats.chi2.cdf(np.vecdot(unseen, unseen @ np.linalg.inv(matrix)), 2)
    # One common factor can only balance the two levels.
    assert np.mean(level < 0.68) == pytest.approx(0.68, abs=0.025)
    assert np.mean(level < 0.95) == pytest.approx(0.95, abs=0.015)
