"""Each fault of the realistic instrument alone, against what its settings promise."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastsim
from fastsim.probes.forest.instrument_kernels import add_systematics
from fastsim.probes.forest.systematics import DRAW
from fastsim.probes.registry import simulator_of
from tests.helpers import FOREST_MHZ, ROOT, make

NONE = {"chance": 1, "troubled": 0, "level": 1, "stretch": 1, "smoothing": 0, "flagged_blocks": 0}
NONE |= dict.fromkeys(["red_knee_per_mhz", "bandpass", "ripple", "step_sigma", "spike_sigma"], 0)
FAULTY = 0.8  # of the sightlines: the others are clean


def instrument(channels=2762, **settings):
    return fastsim.ForestInstrument(
        fastsim.load_recipe("forest", {"channels": channels} | settings), FOREST_MHZ[:channels]
    )


def recorded(rows=600, absorption=0.0, **sizes):
    """In units of the nominal noise."""
    telescope = instrument(systematics=NONE | sizes, group_size=1)
    return telescope.observe(np.full((rows, 2762), absorption), 3) / telescope.noise_rms


def test_without_faults_the_noise_is_white_at_the_radiometers_level():
    noise = recorded()
    assert noise.std() == pytest.approx(1, abs=0.003)
    assert abs(np.mean(noise[:, 1:] * noise[:, :-1])) < 0.003
    assert abs(np.mean(noise * recorded(level=1.001)[::-1])) < 0.003


def test_the_level_fills_its_range_and_a_stretch_reaches_its_factor():
    levels = recorded(level=2).std(axis=1)
    np.testing.assert_allclose(np.quantile(np.log2(levels), [0.1, 0.5, 0.9]), [-0.8, 0, 0.8], atol=0.12)
    parts = recorded(stretch=6)[:, :2750].reshape(600, -1, 110).std(axis=2)
    assert 4 < np.quantile(parts.max(axis=1) / np.median(parts, axis=1), 0.99) < 9


def test_smoothing_goes_up_to_hanning_and_beyond():
    noise = recorded(smoothing=0.25)
    correlation = np.mean(noise[:, 1:] * noise[:, :-1], axis=1) / noise.var(axis=1)
    assert np.mean(np.abs(correlation - 2 / 3) < 0.03) > 0.12
    assert correlation.max() < 0.84  # Hanning twice gives 0.8


@pytest.mark.parametrize(("knee", "slope"), [(30, 2), (100, 1)])
def test_red_noise_has_its_power_law(knee, slope):
    power = np.abs(np.fft.rfft(recorded(red_knee_per_mhz=knee, red_slope=slope) * np.hanning(2762))) ** 2 / (
        2762 * 0.375
    )
    k = 2 * np.pi * np.fft.rfftfreq(2762, 0.008)
    for low in 1, 3, 10:
        band = (k > low) & (k < 3 * low)
        ratio = ((power[:, band] - 1) * (k[band] / knee) ** slope).mean(axis=1)
        assert np.quantile(ratio, 1 - FAULTY / 2) == pytest.approx(1, rel=0.25)


def test_a_ripple_has_its_period_and_scales_with_the_flux():
    def ripples(absorption):
        with_one = recorded(absorption=absorption, ripple=0.05, ripple_period_mhz=22.096 / 20)
        return (with_one - recorded(absorption=absorption)) * instrument().noise_rms

    assert np.abs(np.fft.rfft(ripples(0))).mean(axis=0).argmax() == 20
    assert np.median(ripples(0).std(axis=1)) == pytest.approx(0.05 / 2**0.5, rel=0.03)
    np.testing.assert_allclose(ripples(0.5), ripples(0) / 2, atol=1e-6)


def test_steps_spikes_and_flags_come_at_their_sizes():
    steps = recorded(step_sigma=3) - recorded()
    assert steps.std() == pytest.approx(3 * FAULTY**0.5, rel=0.08)
    assert np.mean(np.abs(np.diff(steps)) > 0.1) < 0.02
    spikes = recorded(spike_sigma=10, spikes_per_mhz=0.5) - recorded()
    starts = np.diff((np.abs(spikes) > 0.5).astype(int)) > 0
    assert starts.sum(axis=1).mean() == pytest.approx(0.5 * 22.1 * FAULTY, rel=0.12)
    assert np.mean(spikes[:, 1:][starts] > 0) == pytest.approx(0.5, abs=0.06)
    flagged = np.isnan(recorded(flagged_blocks=0.3))
    assert 0.25 < flagged.mean(axis=1).max() <= 0.3
    assert np.mean(flagged[:, 1:] & flagged[:, :-1]) > 0.85 * flagged.mean()


def test_a_bandpass_error_has_its_rms_and_is_smooth():
    error = (recorded(bandpass=0.01) - recorded()) * instrument().noise_rms
    assert np.quantile(np.sqrt(np.mean(error**2, axis=1)), 1 - FAULTY / 2) == pytest.approx(0.01, rel=0.15)
    power = (np.abs(np.fft.rfft(error * np.hanning(2762))) ** 2).sum(axis=0)
    assert power[np.fft.rfftfreq(2762, 0.008) > 2].sum() < 0.01 * power.sum()  # periods under 0.5 MHz


@pytest.mark.parametrize(("dip_share", "sign"), [(1, 1), (0, -1)])
def test_dips_look_like_absorption_and_other_spikes_like_emission(dip_share, sign):
    def record(spike_sigma):
        draws, out = np.zeros(50, DRAW), np.empty((50, 2762), np.float32)
        draws["key"], draws["level"], draws["spike_sigma"], draws["dip_share"] = range(50), 1, spike_sigma, dip_share
        draws["spike_gap"], draws["spike_width"] = 500, 3
        add_systematics(np.zeros_like(out), np.full((1, 2762), 0.01, np.float32), draws, 0, 0, out, out[:0])
        return out / 0.01

    spikes = sign * (record(10) - record(0))
    assert spikes.min() > -1e-4
    assert np.median(spikes.max(axis=1)) == pytest.approx(10, rel=0.02)


@pytest.mark.parametrize("kind", ["ideal", "realistic"])
def test_interference_adds_flux(kind):
    clean, dirty = (
        instrument(instrument=kind, rfi=rfi).observe(np.zeros((100, 2762)), 3)
        for rfi in ({}, {"spike_fraction": 0.02, "spike_sigma": 5})
    )
    extra_flux = np.nan_to_num((1 - dirty) - (1 - clean)) / instrument().noise_rms
    assert np.mean(extra_flux != 0) == pytest.approx(0.02, abs=0.0015)
    np.testing.assert_allclose(extra_flux[extra_flux != 0], 5, rtol=1e-3)


def test_faults_recur_within_a_group_and_not_between_groups():
    levels = np.log(instrument(systematics=NONE | {"level": 3}).observe(np.zeros((3000, 2762)), 0).std(axis=1))
    assert np.corrcoef(levels[::10], levels[9::10])[0, 1] > 0.4
    assert abs(np.corrcoef(levels[9:-1:10], levels[10::10])[0, 1]) < 0.2


@given(st.integers(16, 700), st.integers(0, 29))
def test_a_row_depends_only_on_its_number(channels, first):
    telescope, clean = instrument(channels), np.random.default_rng(0).random((30, channels)) * 0.1
    whole = telescope.observe(clean, 5)
    np.testing.assert_array_equal(telescope.observe(clean[first:], 5, first), whole[first:])
    assert not np.isinf(whole).any()
    assert np.isnan(whole).mean(axis=1).max() <= 0.15


def test_there_is_no_forest_beyond_each_source(tmp_path, gas_folder, forest_data):
    sources = [{}, {"source_redshift": 5.5}] * 5
    data = make("forest", tmp_path, 40, shard_rows=7, source_redshift=5.8, sources=sources, igm__source=gas_folder)
    redshift = 1420.405752 / FOREST_MHZ - 1
    in_front = redshift < np.resize([5.8, 5.5], (40, 1))
    np.testing.assert_array_equal(data["absorption"][:], forest_data["absorption"][:40] * in_front)
    assert np.isfinite(data["noisy_power"][:]).all()
    with pytest.raises(fastsim.InputError, match=r"source_redshift must be above 5\.3"):
        make("forest", tmp_path / "near", 10, source_redshift=5, igm__source=gas_folder)


def test_a_recipe_that_was_stored_or_printed_without_an_instrument_is_ideal(tmp_path):
    printed = fastsim.recipe_toml(fastsim.load_recipe("forest"))
    (tmp_path / "old.toml").write_text(printed.replace('instrument = "realistic"', ""))
    ideal = [tmp_path / "old.toml", fastsim.open(ROOT / "tests/data/format-1/forest").recipe, "forest-paper"]
    assert {fastsim.load_recipe(source).instrument for source in ideal} == {"ideal"}
    assert fastsim.load_recipe({"probe": "forest", "hours": 5}).instrument == "realistic"


def test_impossible_systematics_are_refused_and_unused_ones_named(capsys):
    with pytest.raises(fastsim.InputError, match="low <= high"):
        fastsim.load_recipe("forest", {"systematics.ripple": [0.1, 0.01]})
    simulator_of(fastsim.load_recipe("forest-paper", {"systematics.ripple": 0.01}), 0)
    assert "[systematics] are not used" in capsys.readouterr().err
