import numba
import numpy as np
import pytest
from scipy import stats

from fastsim.kernels.lanes import full, lane
from fastsim.kernels.noise import fill_normals, threefry


def normals(seed, rows, channels=1024, stream=0, first=0):
    out = np.empty((rows, channels), np.float32)
    for row in range(rows):
        fill_normals(seed, stream, first + row, out[row])
    return out.astype(float)


def test_threefry_gives_the_published_answer():
    @numba.njit
    def words():
        zero = full(np.uint32(0))
        a, b, c, d = threefry((zero, zero, zero, zero), 0, 0, 0, 0)
        return lane(a, 0), lane(b, 0), lane(c, 0), lane(d, 0)

    assert words() == (0x531C7E4F, 0x39491EE5, 0x2C855A92, 0x3D6ABF9A)  # Random123's known-answer test


def test_level_shape_and_tails():
    z = normals(1, 8192).ravel()
    assert abs(z.mean()) < 4 / z.size**0.5
    assert abs(z.var() - 1) < 4 * (2 / z.size) ** 0.5
    assert stats.kstest(z[: 2**20], "norm").pvalue > 1e-3
    for sigma in 2, 3, 4, 4.5:
        expected = z.size * stats.norm.sf(sigma)
        for count in (z > sigma).sum(), (z < -sigma).sum():
            assert abs(count - expected) < 4 * expected**0.5


@pytest.mark.parametrize("power", [1, 2])
def test_no_pair_of_channels_is_correlated(power):
    correlation = np.corrcoef(normals(2, 20000, 192).T ** power) - np.eye(192)
    assert np.abs(correlation).max() < 5.2 / 20000**0.5


@pytest.mark.parametrize("other", [{"seed": 4}, {"seed": 3 + 2**32}, {"stream": 1}, {"first": 1}, {"first": 2**32}])
def test_rows_seeds_and_streams_are_independent(other):
    a, b = normals(3, 1000).ravel(), normals(**{"seed": 3, "rows": 1000} | other).ravel()
    assert abs(np.corrcoef(a, b)[0, 1]) < 4 / a.size**0.5
