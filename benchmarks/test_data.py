import itertools
import os
import shutil

import h5py
import numpy as np
import pytest

import fastsim
import learners
from benchmarks.baselines import numpy_spectrum
from tests.helpers import make, prior_draws, run


def write_plainly(path, size):
    block = os.urandom(2**22)
    with path.open("wb") as file:
        for _ in range(size // len(block)):
            file.write(block)
        os.fsync(file.fileno())


@pytest.fixture(scope="module")
def spectra(tmp_path_factory, timed):
    home = tmp_path_factory.mktemp("spectra")
    yield make("global", home, 200_000 if timed else 2000, arrays="spectrum", shard_rows=4096)
    shutil.rmtree(home)


def read_in_order(data):
    for path in sorted(data.path.glob("shards/*.h5")):
        with h5py.File(path) as file:
            file["spectrum"][()], file["params"][()]


@pytest.mark.parametrize("memory", ["256MB", "1GB"])
def test_shuffling_loader_against_sequential_h5py(race, spectra, memory):
    loader = learners.Loader(spectra, ["spectrum", "params"], split="all", memory=memory)
    rows = race(lambda: sum(len(batch["params"]) for batch in loader), lambda: read_in_order(spectra), rounds=3)
    assert rows == len(spectra)


def test_verify_against_sequential_h5py(race, spectra):
    assert race(lambda: fastsim.verify(spectra.path, quiet=True), lambda: read_in_order(spectra), rounds=3)


def test_scattered_rows_against_h5py(race, spectra):
    rows = np.sort(np.random.default_rng(0).choice(len(spectra), 300, replace=False))

    def plainly():
        with h5py.File(spectra.path / "dataset.h5") as file:
            return np.array([file["spectrum"][row] for row in rows])

    np.testing.assert_array_equal(race(lambda: spectra["spectrum"][rows], plainly, rounds=5), plainly())


def test_small_generate_call_against_numpy_and_h5py(race, tmp_path):
    table, turn = np.stack(list(prior_draws(1000).values()), axis=1), itertools.count()

    def plainly():
        with (tmp_path / f"{next(turn)}.h5").open("w+b") as out:
            with h5py.File(out, "w") as file:
                file["signal"] = file["spectrum"] = numpy_spectrum(table, np.linspace(20, 220, 1024))
            os.fsync(out.fileno())

    assert len(race(lambda: fastsim.generate("global", tmp_path / str(next(turn)), 1000, quiet=True), plainly)) == 1000


def test_generate_command_against_a_plain_write(race, timed, tmp_path):
    rows, turn = 1_000_000 if timed else 1000, itertools.count()
    result = race(
        lambda: run("fastsim", "generate", "global", "-n", rows, "--workers", 2, "-o", tmp_path / str(next(turn))),
        lambda: write_plainly(tmp_path / "plain", rows * 8273),
        rounds=1,
    )
    shutil.rmtree(tmp_path)
    assert result.returncode == 0, result.stderr


def trough(params, frequency_mhz):
    offset = (frequency_mhz - params["centre_mhz"][:, None]) / 10
    return -params["depth_k"][:, None] * np.exp(-0.5 * offset**2)


# As wide as the networks that emulate the global signal.
LAYERS = [
    np.random.default_rng(0).normal(0, 0.03, shape).astype("f4") for shape in itertools.pairwise([2, *[300] * 4, 1024])
]


def emulator(params, frequency_mhz):
    values = np.c_[params["depth_k"], params["centre_mhz"] / 100].astype(np.float32)
    for weights in LAYERS[:-1]:
        values = np.maximum(values @ weights, 0)
    return values @ LAYERS[-1]


@pytest.mark.parametrize("arrays", ["signal", "signal,spectrum"])
@pytest.mark.parametrize(("function", "block"), [(trough, 20), (emulator, 500)], ids=["trough", "emulator"])
def test_a_users_signal_against_it_and_a_plain_write(race, timed, tmp_path, function, block, arrays):
    """The baseline calls the function on the `block` of rows that suits it best."""
    rows, turn = 100_000 if timed else 1000, itertools.count()
    settings = {"signal": function, "priors.depth_k": [0, 0.6], "priors.centre_mhz": [70, 90], "arrays": arrays}
    params = {"depth_k": np.linspace(0, 0.6, block), "centre_mhz": np.linspace(70, 90, block)}
    frequency_mhz = np.linspace(20, 220, 1024)

    def plainly():
        with (tmp_path / f"{next(turn)}.bin").open("wb") as file:
            for _ in range(rows // block):
                signal = function(params, frequency_mhz).astype(np.float32)
                for _ in arrays.split(","):
                    file.write(signal)
            os.fsync(file.fileno())

    def ours():
        return fastsim.generate("global", tmp_path / str(next(turn)), rows, settings=settings, workers=1, quiet=True)

    assert len(race(ours, plainly, rounds=5)) == rows
    shutil.rmtree(tmp_path)
