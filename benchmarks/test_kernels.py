import itertools
import shutil

import h5py
import numpy as np
import pytest

import fastsim
from benchmarks.baselines import direct_sum, numpy_band_power, numpy_signal, numpy_spectrum
from fastsim.files import claimed
from fastsim.probes.forest.summaries import ForestSummaries
from fastsim.probes.registry import simulator_of
from fastsim.probes.simulator import Rows
from fastsim.recipes.designs import design_points
from fastsim.run import folder
from fastsim.run.job import plan
from tests.helpers import FIDUCIAL, FIELDS, FOREST_MHZ, REFERENCE, prior_draws, toy_gas, write_skewers


def sightlines(rows):
    """21cmFAST gas at x_hi = 0.52 where it is at hand, and otherwise a toy of it."""
    if not REFERENCE.is_dir():
        return toy_gas(rows, 1536, 28)
    with h5py.File(REFERENCE / "skewers/skewers_x0.52_fx-2.0.h5") as file:
        return [file[name][: 6 * rows].reshape(rows, -1) for name in FIELDS]


def direct_sums(gas, rows=4, cell_kms=19.5):
    return np.array([direct_sum(*(field[row] for field in gas), cell_kms, FOREST_MHZ) for row in range(rows)])


@pytest.mark.parametrize("channels", [1024, 123, 4096])
def test_global_signal_against_numpy(race, channels):
    params, frequency = prior_draws(2**21 // channels), np.linspace(20, 220, channels)
    table = np.stack(list(params.values()), axis=1)
    block = 2**15 // channels
    ours = race(lambda: fastsim.global_signal(params, frequency), lambda: numpy_signal(table, frequency, block=block))
    np.testing.assert_allclose(ours, numpy_signal(table, frequency), atol=1e-5)


def test_one_global_signal_against_numpy(race):
    frequency, table = np.linspace(20, 220, 1024), np.array([list(FIDUCIAL.values())])
    ours = race(lambda: fastsim.global_signal(FIDUCIAL, frequency), lambda: numpy_signal(table, frequency), rounds=500)
    np.testing.assert_allclose(ours, numpy_signal(table, frequency), atol=1e-5)


def test_global_spectrum_against_numpy(race):
    params, frequency = prior_draws(2048), np.linspace(20, 220, 1024)
    table = np.stack(list(params.values()), axis=1)
    ours = race(
        lambda: fastsim.global_spectrum(params, frequency, hours=1000), lambda: numpy_spectrum(table, frequency)
    )
    np.testing.assert_allclose(ours, numpy_spectrum(table, frequency), rtol=2e-5)


@pytest.mark.parametrize("temperature_k", [3, 28, 4000])
def test_line_sum_against_direct_sum(race, temperature_k):
    gas = sightlines(256)
    gas[2] = np.where(gas[1] > 0, gas[2] * np.float32(temperature_k / 28), gas[2])
    ours = race(
        lambda: fastsim.forest_absorption(*gas, cell_kms=19.5, redshift=6, frequency_mhz=FOREST_MHZ),
        lambda: direct_sums(gas),
        work=64,
        rounds=5,
    )
    truth = direct_sums(gas)
    assert np.std(ours[:4] - truth) < 0.02 * truth.std()


def test_band_power_against_numpy(race):
    spectra, summaries = np.random.default_rng(0).random((256, 2762), np.float32), ForestSummaries(2762, 0.008)
    power, _ = race(lambda: summaries(spectra), lambda: numpy_band_power(spectra))
    np.testing.assert_allclose(power, numpy_band_power(spectra), rtol=1e-4, atol=1e-7 * power.max())


def forest_rows(race, tmp_path, timed, recipe, settings, baseline, baseline_rows):
    """The first shards of a million rows with every array, from gas to fsync."""
    job, numbers = plan(recipe, tmp_path / "d", 10**6, 0, None, settings, None if timed else 100), itertools.count()
    rows = job.manifest.rows_in([0])
    with claimed(job.folder):
        folder.begin(job)
        assert race(lambda: job.write(next(numbers)), baseline, work=rows / baseline_rows, rounds=7) == rows
    shutil.rmtree(job.folder)


def test_forest_paper_row_against_direct_sum(race, timed, tmp_path):
    settings = {} if timed else {"igm.boxes": 2, "igm.test_boxes": 1, "igm.cells": 32}
    probe = simulator_of(fastsim.load_recipe("forest-paper", settings), 0)
    params = probe.parameters(np.arange(32), design_points("sobol", 0, 0, 32, 32, 2), {})
    chance = np.random.default_rng(0).random((32, probe.skewers))
    gas, _ = probe.gas.sightlines(Rows(0, params, np.zeros(32, bool)), chance, tmp_path)
    # Only the sightlines that are no hotter than the typical case, which the direct sum does fastest.
    gas = [field[params[:, 1] < -1.5] for field in gas]
    rows = len(gas[0])
    forest_rows(
        race, tmp_path, timed, "forest-paper", settings, lambda: direct_sums(gas, rows, probe.gas.cell_kms), rows
    )


UNTUNED = {
    "global, 123 channels": ("global", {"channels": 123}),
    "global, 4096 channels": ("global", {"channels": 4096}),
    "global, all systematics": ("global", {"ionosphere": True, "beam": "gaussian", "rfi.flagged_fraction": 0.1}),
    "forest, 1 kHz": ("forest", {"channel_khz": 1}),
    "forest, 4096 channels": ("forest", {"channels": 4096}),
    "forest, 123 channels": ("forest", {"channels": 123}),
    "forest, coldest": ("forest", {"priors.log_fx": -4}),
    "forest, hottest": ("forest", {"priors.log_fx": 1}),
    "forest, interference": ("forest", {"rfi.flagged_fraction": 0.1, "rfi.spike_fraction": 0.01}),
}


@pytest.mark.parametrize("shape", UNTUNED)
def test_untuned_against_tuned_per_channel(race, timed, tmp_path, shape):
    recipe, settings = UNTUNED[shape]
    common = {"igm.boxes": 2, "igm.test_boxes": 1, "igm.cells": 256 if timed else 32, "instrument": "ideal"}
    common = common if recipe == "forest" else {}

    def computing(changes):
        channels = fastsim.load_recipe(recipe, changes).channels
        job = plan(recipe, tmp_path, 2**22 // channels, 0, None, common | changes, 2**22)
        return lambda: sum(len(block["params"]) for block in job.blocks(job.manifest.shard(0))) * channels

    assert race(computing(settings), computing({}), rounds=5) == pytest.approx(2**22, rel=0.01)


def test_realistic_row_against_an_ideal_one(race, timed, tmp_path):
    boxes, rows = {"igm.boxes": 2, "igm.test_boxes": 1, "igm.cells": 256 if timed else 32}, 3072 if timed else 96

    def writing(instrument):
        job = plan("forest", tmp_path / instrument, 100 * rows, 0, None, boxes | {"instrument": instrument}, rows)
        with claimed(job.folder):
            folder.begin(job)
        numbers = itertools.count()
        return lambda: job.write(next(numbers))

    assert race(writing("realistic"), writing("ideal"), rounds=9) == rows


def test_imported_forest_row_against_direct_sum(race, timed, tmp_path):
    gas = sightlines(64)
    source = write_skewers(tmp_path / "gas.h5", [field.reshape(-1, 256) for field in gas])
    forest_rows(
        race, tmp_path, timed, "forest", {"igm.source": source, "instrument": "ideal"}, lambda: direct_sums(gas, 16), 16
    )
