import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import kstest, qmc

from fastsim.recipes.designs import design_points, held_out, sobol_directions

DESIGNS = ["sobol", "hammersley", "latin", "uniform"]


@given(st.sampled_from(DESIGNS), st.integers(0, 300), st.integers(1, 50), st.integers(0, 2**63 - 1))
def test_any_stretch_equals_the_same_stretch_of_the_whole(design, first, count, seed):
    whole = design_points(design, seed, 0, 350, 350, 10)
    assert ((whole >= 0) & (whole < 1)).all()
    np.testing.assert_array_equal(design_points(design, seed, first, count, 350, 10), whole[first : first + count])


def test_sobol_directions_are_scipys():
    points = qmc.Sobol(24, scramble=False, bits=32).random_base2(14)
    np.testing.assert_array_equal(sobol_directions(24)[:14] * 2.0**-32, points[2 ** np.arange(1, 15) - 1])


@pytest.mark.parametrize(("design", "total"), [("sobol", 1024), ("latin", 1000), ("latin", 3)])
def test_each_stratum_holds_one_point(design, total):
    strata = np.sort((design_points(design, 5, 0, total, total, 10) * total).astype(int), axis=0)
    assert (strata == np.arange(total)[:, None]).all()


def test_hammersley_is_the_textbook_set():
    points = design_points("hammersley", 0, 0, 100, 100, 6)
    np.testing.assert_allclose(points[:, 0], (np.arange(100) + 0.5) / 100)
    np.testing.assert_allclose(points[:, 1:], qmc.Halton(5, scramble=False).random(101)[1:])


@pytest.mark.parametrize("design", DESIGNS)
def test_held_out_points_cover_the_prior_and_seeds_differ(design):
    points, held = design_points(design, 0, 0, 20000, 20000, 10), held_out(0, np.arange(20000), 10)
    assert held.sum() == 2000
    assert min(kstest(column, "uniform").pvalue for column in points[held].T) > 1e-3
    assert np.abs(np.corrcoef(points.T) - np.eye(10)).max() < 0.03
    assert (points != design_points(design, 1, 0, 20000, 20000, 10)).all()
