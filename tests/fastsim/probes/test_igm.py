import numpy as np
import pytest
from scipy import fft, stats

import fastsim
from fastsim import cache
from fastsim.probes.base import Rows
from fastsim.probes.forest.cosmology import Cosmology
from fastsim.probes.forest.igm import heating, linear, source
from fastsim.probes.forest.igm.box import Box
from fastsim.probes.forest.recipe import Igm
from tests.helpers import SMALL_IGM, flip_byte, make, same_rows


def gas_source(**settings):
    return (
        fastsim.load_recipe("forest", {k.replace("__", "."): v for k, v in (SMALL_IGM | settings).items()}).build(0).gas
    )


def test_linear_theory():
    cosmology = Cosmology()
    assert linear.variance(cosmology, 0, 8 / cosmology.h) == pytest.approx(0.829**2)
    assert linear.growth(Cosmology(omega_m=1), 6) == pytest.approx(1 / 7)
    # Carroll, Press & Turner (1992) give D(0) / a = 0.7835 at Omega_m = 0.308; it is 0.999 at z = 6.
    assert linear.growth(cosmology, 6) == pytest.approx(0.999 / 0.7835 / 7, rel=0.005)


def test_initial_conditions_have_the_linear_power():
    box = Box(Igm(cells=64))
    field = fft.irfftn(box.linear_modes(np.random.default_rng(0)), norm="forward")
    k = 2 * np.pi * np.sqrt(sum(n**2 for n in np.meshgrid(*[np.fft.fftfreq(64, 50 / 64)] * 3))).ravel()[1:]
    power = (np.abs(fft.fftn(field, norm="forward")) ** 2).ravel()[1:] * 50**3
    assert np.mean(power / linear.power_mpc3(Cosmology(), 6, k)) == pytest.approx(1, abs=0.01)


def test_a_plane_wave_grows_linearly_and_gas_falls_towards_its_crest():
    box, phase = Box(Igm(cells=64)), 2 * np.pi * np.arange(64) / 64
    modes = fft.rfftn(np.broadcast_to(0.01 * np.cos(phase), (64,) * 3).astype(np.float32), norm="forward")
    density = box.density(modes)
    assert density.mean() == pytest.approx(1, abs=1e-5)
    assert 2 * np.mean(density * np.cos(phase)) == pytest.approx(0.01, rel=0.02)
    per_mpc = Cosmology().hubble_kms_mpc(6) / 7
    np.testing.assert_allclose(
        box.velocity_kms(modes)[3, 5], -0.01 * per_mpc * 50 / (2 * np.pi) * np.sin(phase), atol=0.05
    )


@pytest.mark.parametrize("radius_mpc", [0.5, 3])
def test_smoothing_on_the_skewers_is_that_of_the_whole_box(radius_mpc):
    box = Box(Igm(cells=32))
    modes, n = box.linear_modes(np.random.default_rng(1)), np.fft.fftfreq(32, 1 / 32)
    k = 2 * np.pi / 50 * np.sqrt(n[:, None, None] ** 2 + n[:, None] ** 2 + np.arange(17) ** 2)
    truth = fft.irfftn(modes * (k * radius_mpc <= 2.418), norm="forward")[::4, ::4]
    np.testing.assert_allclose(box._smoothed(modes, radius_mpc), truth, atol=1e-5)


# Mean temperatures of neutral gas published by Patil et al.
@pytest.mark.parametrize(
    ("x_hi", "log_fx", "mean_k"), [(0.1087, -4, 14.35), (0.5497, -2, 27.18), (0.8591, -1.2, 110.6), (0.381, 0, 4371)]
)
def test_gas_has_the_neutral_fraction_asked_for_and_the_published_temperature(tmp_path, x_hi, log_fx, mean_k):
    gas = gas_source()
    count = gas.igm.boxes * 16**2
    rows = Rows(0, np.tile([x_hi, log_fx], (count, 1)), np.zeros(count, bool))
    (density, neutral, temperature_k, _), _ = gas.sightlines(rows, (np.arange(count)[:, None] + 0.5) / count, tmp_path)
    assert neutral.mean() == pytest.approx(x_hi, abs=1e-3)
    assert temperature_k[neutral > 0].mean() == pytest.approx(mean_k, rel=0.1)
    assert fastsim.load_recipe("forest").neutral_temperature_k(x_hi, log_fx) == pytest.approx(mean_k, rel=0.07)
    assert density[neutral > 0].mean() < 0.9 * density[neutral == 0].mean()  # sources ionise dense gas first


def test_draws_are_uniform_over_the_possible_region():
    rng = np.random.default_rng(0)
    x_hi, log_fx = gas_source().parameters(np.arange(50_000), rng.random((50_000, 2)), {}).T
    assert (x_hi <= np.minimum(1, 0.99 - 0.1125 * (log_fx + 0.6))).all()
    truth = rng.uniform([0, -4], [1, 1], (200_000, 2))
    truth = truth[truth[:, 0] < heating.prior_ceiling(truth[:, 1])]
    assert min(stats.ks_2samp(x_hi, truth[:, 0]).pvalue, stats.ks_2samp(log_fx, truth[:, 1]).pvalue) > 0.01
    given = gas_source().parameters(np.arange(1000), rng.random((1000, 2)), {"x_hi": np.full(1000, 0.9)})
    assert 0.15 < given[:, 1].max() < 0.2


def test_a_group_shares_its_model_error(tmp_path):
    rows = Rows(5, np.tile([0.9, -2], (3995, 1)), np.zeros(3995, bool))
    (_, _, temperature_k, _), _ = gas_source().sightlines(rows, np.zeros((3995, 1)), tmp_path)
    logs = np.log(temperature_k.min(axis=1))[5:].reshape(-1, 10)
    assert not np.ptp(logs, axis=1).any()
    assert logs.std() == pytest.approx(0.05, rel=0.12)


def test_held_out_rows_have_boxes_of_their_own(built_in_data):
    boxes, held = built_in_data["skewers"][:] >> 32, built_in_data["held_out"][:] == 1
    assert (len(set(boxes[~held].ravel())), len(set(boxes[held].ravel()))) == (3, 1)
    assert not set(boxes[held].ravel()) & set(boxes[~held].ravel())


def test_boxes_are_built_once_and_a_damaged_one_is_rebuilt(tmp_path, monkeypatch):
    def forget():
        for memory in cache._mapped, cache._checked:
            memory.clear()
        source._box_paths.cache_clear()

    built, build = [], source._build
    monkeypatch.setenv("FASTSIM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(source, "_build", lambda *arguments: built.append(arguments[2]) or build(*arguments))
    first = make("forest", tmp_path / "a", 200, seed=77, **SMALL_IGM)
    forget()
    flip_byte(next(tmp_path.rglob("box-*-1.npy")), 5000)
    assert same_rows(first, make("forest", tmp_path / "b", 200, seed=77, shard_rows=7, **SMALL_IGM))
    assert sorted(built) == [0, 1, 1, 2, 2**16]
    forget()


def test_the_recipes_have_the_cell_sizes_and_skewer_counts_of_their_sources():
    for name, cell_kms, skewers in ("forest", 19.51, 6), ("forest-paper", 28.77, 4):
        probe = fastsim.load_recipe(name).build(0)
        assert (probe.gas.cell_kms, probe.skewers) == (pytest.approx(cell_kms, abs=0.01), skewers)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"settings": {"igm.redshift": 7}}, "redshift must be 6"),
        ({"settings": {"igm.cells": 4096}}, "igm.cells"),
        ({"settings": {"priors.x_hi": [0.95, 1], "priors.log_fx": [0.5, 1]}}, "impossible"),
        ({"params": {"x_hi": [0.5, 0.95], "log_fx": [1, 1]}}, "x_hi = 0.95 is impossible"),
    ],
)
def test_impossible_requests_are_refused(tmp_path, options, cause):
    with pytest.raises(fastsim.InputError, match=cause):
        fastsim.generate("forest", tmp_path, **options)
