import shutil

import h5py
import numpy as np
import pytest

import fastsim
from fastsim.probes.forest.gas_files import read_gas
from tests.helpers import ROOT, make, toy_gas, write_skewers

# Coeval.save of 21cmFAST 3.3.1: scripts/run_21cmfast.py --cells 16 --box-mpc 16 --log-fx -2 --zeta 10,
# less its initial conditions and global settings.
COEVAL = ROOT / "tests/data/coeval.h5"


def write_binary(path, gas, extra=0):
    skewers, cells = gas[0].shape
    header = [6, 0.308, 0.692, 0.0482, 0.678, 50, 0.76, cells, skewers, -2, 20, 0.5]
    parts = header, np.arange(cells) * 0.2, np.arange(cells) * 19.5, *gas, np.ones(extra)
    np.concatenate([np.ravel(part) for part in parts]).astype("<f4").tofile(path)
    return path


def test_binary_and_skewer_files_of_the_same_gas_agree(tmp_path):
    gas = toy_gas(50, 256)
    (tmp_path / "los").mkdir()
    write_binary(tmp_path / "los/los_a.dat", gas, extra=100)
    (tmp_path / "los/tau_a.dat").write_bytes(b"not gas")
    binary = make("forest", tmp_path / "a", 40, igm__source=tmp_path / "los")
    skewers = make("forest", tmp_path / "b", 40, igm__source=write_skewers(tmp_path / "s.h5", gas))
    np.testing.assert_allclose(binary["absorption"][:], skewers["absorption"][:], atol=1e-6)
    np.testing.assert_array_equal(binary["params"][0], [0.5, -2])


def test_a_real_coeval_box(tmp_path):
    gas = read_gas(COEVAL)
    density, neutral, temperature_k, velocity_kms = gas.fields
    assert (gas.redshift, gas.log_fx, gas.cell_kms) == pytest.approx((6, -2, 19.5075 * 256 / 50), rel=1e-4)
    assert density.mean() == pytest.approx(1, abs=1e-4)
    assert 20 < temperature_k[neutral > 0].mean() < 40
    # The continuity equation: along one axis, dv/du is minus a third of the contrast.
    gradient = np.fft.irfft(np.fft.rfft(velocity_kms) * 2j * np.pi * np.fft.rfftfreq(16, gas.cell_kms))
    assert np.polyfit(density.ravel(), gradient.ravel(), 1)[0] == pytest.approx(-1 / 3, rel=0.3)
    data = make("forest", tmp_path, 200, igm__source=COEVAL)
    assert data["absorption"][:].mean() == pytest.approx(0.15595 * np.mean(density * neutral / temperature_k), rel=0.25)
    held = data["held_out"][:] == 1
    assert data["skewers"][held].min() > data["skewers"][~held].max()


def test_a_box_without_heating_is_refused(tmp_path):
    with h5py.File(shutil.copy(COEVAL, tmp_path / "cold.h5"), "r+") as file:
        del file["TsBox"]
    with pytest.raises(fastsim.InputError, match="USE_TS_FLUCT"):
        read_gas(tmp_path / "cold.h5")


@pytest.mark.parametrize("write", [write_binary, write_skewers])
@pytest.mark.parametrize(
    ("field", "factor", "cause"),
    [
        (0, np.nan, "density is NaN"),
        (0, 1e-28, "density has a mean"),
        (2, -1, "temperature_k is -"),
        (3, 1e3, "velocity.*km/s"),
        (3, 1e-19, "velocity.*km/s"),
        (None, None, "truncated"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, write, field, factor, cause):
    gas, path = toy_gas(20, 64), tmp_path / ("bad.dat" if write is write_binary else "bad.h5")
    if field is None:
        path.write_bytes(write(path, gas).read_bytes()[:-400])
    else:
        gas[field] *= factor
        write(path, gas)
    with pytest.raises(fastsim.InputError, match=f"{path.name}: .*{cause}"):
        fastsim.generate("forest", tmp_path / "d", settings={"igm.source": path})
    assert not (tmp_path / "d").exists()


def test_files_of_different_grids_are_not_mixed(tmp_path):
    write_skewers(tmp_path / "a.h5", toy_gas(20, 64))
    write_skewers(tmp_path / "b.h5", toy_gas(20, 64), redshift=7.0)
    with pytest.raises(fastsim.InputError, match=r"b\.h5.*differs from a\.h5"):
        fastsim.generate("forest", tmp_path / "d", settings={"igm.source": tmp_path})
