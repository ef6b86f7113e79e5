import pickle
import shutil
import subprocess
import sys
from unittest.mock import patch

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastsim
from fastsim.kernels.checksum import fletcher32
from tests.helpers import flip_byte, make, toy_gas, write_skewers

NOISE = np.random.default_rng(0).bytes(600_003)


@pytest.fixture
def copy(global_data, tmp_path):
    return shutil.copytree(global_data.path, tmp_path / "moved 100%b")


def test_plain_h5py_sees_whole_arrays_after_a_move(global_data, copy):
    with h5py.File(copy / "dataset.h5") as file:
        for name in global_data:
            np.testing.assert_array_equal(file[name][()], global_data[name][:])
            assert file[name].attrs["units"]
    min(copy.glob("shards/*")).unlink()
    with h5py.File(copy / "dataset.h5") as file:
        assert np.isnan(file["spectrum"][0]).all()


@pytest.mark.parametrize(
    "key",
    [5, -1, np.s_[1000:2300], np.s_[::-7], np.s_[9:3], np.s_[:, 2], np.s_[..., 1:3], np.s_[4, 5], (), ...,
     [2999, 0, 1100, 0], np.s_[[5, 2000], 3], np.s_[:9, [1, 0]], np.arange(3000) % 5 == 0, []],
    ids=str,
)  # fmt: skip
def test_indexing_is_numpys(global_data, key):
    with h5py.File(global_data.path / "dataset.h5") as file:
        truth = file["params"][()][key]
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(global_data))["params"][key], truth, strict=True)


@given(st.lists(st.integers(0, 2999), max_size=12), st.sampled_from([800, 5000, 2**23]))
def test_scattered_rows_are_those_of_plain_h5py(global_data, rows, window_bytes):
    with h5py.File(global_data.path / "dataset.h5") as file, patch("fastsim.store.dataset._WINDOW_BYTES", window_bytes):
        np.testing.assert_array_equal(global_data["spectrum"][rows], file["spectrum"][()][rows], strict=True)


def test_a_small_read_does_not_load_numba(global_data):
    code = "import sys, fastsim; fastsim.open('.')['spectrum'][:]; print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=global_data.path, text=True) == "False\n"


def test_a_row_past_the_end(global_data):
    with pytest.raises(IndexError):
        global_data["params"][3000]


@given(st.binary(min_size=1, max_size=1500) | st.sampled_from([b"\0" * 8, b"\xff" * 8, b"\xff" * 70001, NOISE]))
def test_checksums_are_those_of_hdf5(data):
    values = np.frombuffer(bytearray(data), np.uint8)
    with h5py.File.in_memory() as file:
        dataset = file.create_dataset("x", data=values, chunks=values.shape, fletcher32=True)
        assert dataset.id.read_direct_chunk((0,))[1] == data + fletcher32(values).to_bytes(4, "little")


@pytest.mark.parametrize("fault", ["missing", "truncated", "flipped", "swapped", "foreign"])
def test_a_bad_shard_raises_and_is_named(copy, tmp_path, fault):
    first, second, _ = sorted(copy.glob("shards/*"))
    if fault == "missing":
        second.unlink()
    elif fault == "truncated":
        second.write_bytes(second.read_bytes()[:-100])
    elif fault == "flipped":
        flip_byte(second, second.stat().st_size // 3)
    elif fault == "swapped":
        shutil.copy(first, second)
    else:
        other = make("global", tmp_path / "other", 3000, seed=1, shard_rows=1100, channels=200)
        shutil.copy(other.path / "shards" / second.name, second)
    with pytest.raises(fastsim.DamagedShardError, match=second.name):
        fastsim.open(copy).read(["signal", "spectrum"], [(0, 3000)])


@pytest.mark.parametrize("byte", [b"\0", b"\xff"])
@pytest.mark.parametrize("name", ["spectrum", "params", "held_out"])
def test_a_chunk_of_one_byte_is_a_hole_though_its_checksum_holds(global_data, copy, name, byte):
    shard = sorted(copy.glob("shards/*"))[1]
    with h5py.File(shard) as file:
        chunk = file[name].id.get_chunk_info(1)
    with shard.open("r+b") as file:
        file.seek(chunk.byte_offset)
        file.write(byte * chunk.size)
    row = 1100 + chunk.chunk_offset[0]
    assert fastsim.verify(copy, quiet=True).faults == {f"shards/{shard.name}": "has a hole"}
    with pytest.raises(fastsim.DamagedShardError, match="has a hole"):
        fastsim.open(copy)[name][row + 3 : row + 30]
    fastsim.repair(copy, workers=1, quiet=True)
    np.testing.assert_array_equal(fastsim.open(copy)[name][:], global_data[name][:])


def test_chunks_that_are_zero_by_right_are_no_holes(tmp_path):
    gas = write_skewers(tmp_path / "gas.h5", toy_gas(40, 256, x_hi=0), x_hi=0)
    with h5py.File(gas, "r+") as file:
        file["neutral_fraction"][:] = 0
    ionised = make("forest", tmp_path / "ionised", 300, igm__source=gas)
    gas.unlink()
    flat = make("edges", tmp_path / "flat", 200, shard_rows=3, params={"depth_k": [0] * 100})
    assert not (ionised["absorption"][:].any() or flat["signal"][:].any())
    assert fastsim.verify(ionised.path, quiet=True)
    assert fastsim.verify(flat.path, quiet=True)


def test_a_changed_recipe_or_newer_format_is_refused(copy):
    path = copy / "dataset.h5"
    whole = path.read_bytes()
    path.write_bytes(whole.replace(b'"hours":1000', b'"hours":9000'))
    with pytest.raises(fastsim.InputError, match="damaged"):
        fastsim.open(copy)
    path.write_bytes(whole)
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(fastsim.InputError, match="upgrade"):
        fastsim.open(copy)
