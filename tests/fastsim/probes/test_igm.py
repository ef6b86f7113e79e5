import numpy as np
import pytest
from scipy import fft, integrate, ndimage, stats

import fastsim
from fastsim import cache
from fastsim.probes.forest.cosmology import Cosmology
from fastsim.probes.forest.igm import heating, linear, source
from fastsim.probes.forest.igm.box import Box
from fastsim.probes.forest.igm.coefficients import Coefficients
from fastsim.probes.forest.recipe import Igm
from fastsim.probes.registry import simulator_of
from fastsim.probes.simulator import Rows
from tests.helpers import SMALL_IGM, flip_byte, make, same_rows


def gas_source(**settings):
    return simulator_of(
        fastsim.load_recipe("forest", {k.replace("__", "."): v for k, v in (SMALL_IGM | settings).items()}), 0
    ).gas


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


@pytest.mark.parametrize(("first", "second"), [((1, 0, 0), (0, 1, 0)), ((1, 1, 0), (0, -1, 1)), ((1, 0, 1), (1, 1, 0))])
def test_two_waves_couple_as_in_second_order_perturbation_theory(first, second):
    phases = np.tensordot([first, second], 2 * np.pi / 64 * np.indices((64,) * 3), 1)
    modes = fft.rfftn(0.1 * np.cos(phases).sum(axis=0, dtype=np.float32), norm="forward")
    coupled = 2 * np.mean(Box(Igm(cells=64)).density(modes) * np.cos(phases.sum(axis=0))) / 0.1**2
    # The Eulerian kernel F2 of two waves of one length. First-order displacement has 1/2 for both 5/7 and 2/7.
    cosine = np.dot(first, second) / np.dot(first, first)
    assert coupled == pytest.approx(5 / 7 + cosine + 2 / 7 * cosine**2, abs=0.025)


def test_cells_ionise_as_in_a_direct_excursion_set():
    box, n = Box(Igm(cells=64, box_mpc=25)), np.fft.fftfreq(64, 1 / 64)
    modes = box.linear_modes(np.random.default_rng(2))
    k = 2 * np.pi / 25 * np.sqrt(n[:, None, None] ** 2 + n[:, None] ** 2 + np.arange(33) ** 2)
    halo_variance, collapsed = linear.variance(Cosmology(), 6, 0.2221), []  # a halo of 5e4 K, by colossus
    for radius_mpc in *(5.25 / 1.1 ** np.arange(23)), 0.6204:
        contrast = fft.irfftn(modes * (k * radius_mpc <= (4.5 * np.pi) ** (1 / 3)), norm="forward")[::4, ::4]
        walk = np.sqrt(halo_variance - linear.variance(Cosmology(), 6, radius_mpc))
        fraction = 2 * stats.norm.sf(1.686, contrast.clip(-1, 1.686), walk)  # of walks that have crossed the barrier
        collapsed.append(fraction / fraction.mean())
    order = box.ionisation_order(modes)
    for efficiency in 0.2, 0.5, 1, 1.5:  # zeta times the mean collapsed fraction
        neutral = (efficiency * np.array(collapsed) < 1).all(axis=0)
        assert 0.05 < neutral.mean() < 0.95
        assert np.mean(neutral != (order < neutral.mean())) < 0.002


def test_heating_follows_the_x_rays_that_arrive_and_the_compression():
    wave = np.broadcast_to(np.cos(2 * np.pi * np.arange(16) / 16), (16,) * 3).astype(np.float32)
    density = np.broadcast_to(np.linspace(0.5, 3, 16), (4, 4, 16))
    coefficients = Coefficients(xray_bias=2, compression_index=2 / 3)
    found = Box(Igm(cells=16)).heating_pattern(fft.rfftn(wave, norm="forward"), density, coefficients)
    # A shell of sources at distance r averages the wave to sin(k r) / k r, and is dimmed over 100 Mpc.
    arriving = integrate.quad(lambda r: np.sinc(2 * r / 50) * np.exp(-r / 100) / 100, 0, 2000, limit=200)[0]
    truth = np.exp(2 * arriving * wave[::4, ::4]) * density ** (2 / 3)
    np.testing.assert_allclose(found, truth / truth.mean(), rtol=1e-4)


def test_skewers_sample_the_density_under_a_gaussian_cloud():
    density = np.random.default_rng(0).gamma(2, 0.5, (32,) * 3).astype(np.float32)
    found = Box(Igm(cells=32)).skewers(density, Coefficients(cloud_cells=1.5))[:, 0]
    truth = ndimage.gaussian_filter(density, 1.5, mode="wrap", truncate=6)[::4, ::4]
    np.testing.assert_allclose(found, truth.reshape(-1, 32), atol=1e-4)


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


def test_x_rays_leave_as_much_neutral_gas_as_in_the_published_models():
    most_neutral = {-1.2: 0.9972, -0.4: 0.9853, 0: 0.9675, 0.8: 0.8697}  # by log_fx, in the data of Patil et al.
    ionised = 1 - np.array(list(most_neutral.values()))
    np.testing.assert_allclose(heating.electron_fraction(list(most_neutral)), ionised, rtol=0.02, atol=1e-3)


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


def test_without_test_boxes_held_out_rows_have_every_other_skewer_and_not_those_beside_a_training_rows(tmp_path):
    settings = {"arrays": "skewers", "channels": 256, "held_out_every": 2, "igm__sightlines": 1000} | SMALL_IGM
    data = make("forest-paper", tmp_path, 12_000, **settings | {"igm__test_boxes": 0})
    skewers, held = data["skewers"][:, 0], data["held_out"][:] == 1
    assert set(skewers[held] >> 32) == set(skewers[~held] >> 32) == {0, 1, 2}
    assert (set(skewers[held] % 2), set(skewers[~held] % 2)) == ({1}, {0})
    assert np.mean(np.abs(skewers[1000:] - skewers[:-1000]) == 1) < 0.01


def test_rows_repeat_their_skewers_after_the_sightlines_asked_for(tmp_path):
    settings = {"arrays": "skewers", "channels": 1024, "held_out_every": 1000, "shard_rows": 70} | SMALL_IGM
    plain = make("forest-paper", tmp_path / "plain", 300, **settings)
    repeating = make("forest-paper", tmp_path / "repeating", 300, igm__sightlines=30, **settings)
    assert not plain["held_out"][:].any()
    assert (repeating["skewers"][:] == np.tile(plain["skewers"][:30], (10, 1))).all()
    assert plain.manifest.identity != repeating.manifest.identity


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
        probe = simulator_of(fastsim.load_recipe(name), 0)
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
