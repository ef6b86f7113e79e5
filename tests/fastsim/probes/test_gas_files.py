import shutil

import h5py
import numpy as np
import pytest

import fastsim
from fastsim.probes.forest import coeval_boxes
from fastsim.probes.forest.gas_files import read_gas
from tests.helpers import REFERENCE, ROOT, make, needs_reference, toy_gas, write_skewers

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
    assert (gas.redshift, gas.stated["log_fx"], gas.cell_kms) == pytest.approx((6, -2, 19.5075 * 256 / 50), rel=1e-4)
    assert density.mean() == pytest.approx(1, abs=1e-4)
    assert 20 < temperature_k[neutral > 0].mean() < 40
    # The continuity equation: along one axis, dv/du is minus a third of the contrast.
    gradient = np.fft.irfft(np.fft.rfft(velocity_kms) * 2j * np.pi * np.fft.rfftfreq(16, gas.cell_kms))
    assert np.polyfit(density.ravel(), gradient.ravel(), 1)[0] == pytest.approx(-1 / 3, rel=0.3)
    data = make("forest", tmp_path, 200, igm__source=COEVAL)
    assert data["absorption"][:].mean() == pytest.approx(0.15595 * np.mean(density * neutral / temperature_k), rel=0.25)
    held = data["held_out"][:] == 1
    assert data["skewers"][held].min() > data["skewers"][~held].max()


def as_version_4(path, **sizes):
    """The same box in the layout of 21cmFAST 4.1.1."""
    names = {"xH_box": "neutral_fraction", "Tk_box": "kinetic_temp_neutral", "Ts_box": "spin_temperature"}
    names |= {"temp_kinetic_all_gas": "kinetic_temperature", "velocity": "velocity_z"}
    with h5py.File(COEVAL) as old, h5py.File(path, "w") as new:
        for structure in "PerturbedField", "IonizedBox", "TsBox":
            for name, field in old[structure].items():
                new[f"{structure}/OutputFields/{names.get(name, name)}"] = field[()]
        new["PerturbedField"].attrs["redshift"] = 6.0
        for name in "cosmo_params", "astro_params":
            old.copy(name, new, f"PerturbedField/InputParameters/{name}")
        new.create_group("PerturbedField/InputParameters/simulation_options").attrs.update(sizes, HII_DIM=16)
    return path


@pytest.mark.parametrize(("sizes", "cell_mpc"), [({"BOX_LEN": 16.0}, 1), ({"LOWRES_CELL_SIZE_MPC": 2.0}, 2), ({}, 1.5)])
def test_a_box_of_version_4_is_that_of_version_3(tmp_path, sizes, cell_mpc):
    old, new = read_gas(COEVAL), read_gas(as_version_4(tmp_path / "v4.h5", **sizes))
    np.testing.assert_array_equal(new.absorbing_fields(), old.absorbing_fields())
    assert (new.cell_kms, new.stated["log_fx"], new.depth_k) == pytest.approx(
        (cell_mpc * old.cell_kms, old.stated["log_fx"], old.depth_k)
    )


@pytest.mark.parametrize("version", [3, 4, "skewers"])
def test_the_optical_depth_follows_the_spin_temperature(tmp_path, version):
    def mean_absorption(factor):
        path = tmp_path / f"{factor}.h5"
        if version == "skewers":
            write_skewers(path, gas := toy_gas(20, 256, 200))
        else:
            shutil.copy(COEVAL, path) if version == 3 else as_version_4(path, BOX_LEN=16.0)
        with h5py.File(path, "r+") as file:
            if version == "skewers":
                file["spin_temperature_k"] = factor * gas[2]
            else:
                file["TsBox/Ts_box" if version == 3 else "TsBox/OutputFields/spin_temperature"][...] *= factor
        return make("forest", tmp_path / str(factor), 100, igm__source=path, arrays="absorption")["absorption"][
            :
        ].mean()

    assert mean_absorption(1) / mean_absorption(2) == pytest.approx(2, rel=0.01)


@needs_reference
def test_a_real_box_of_version_4_has_its_own_optical_depth(tmp_path):
    path = shutil.copyfile(REFERENCE / "coeval_v4_z9.6.h5", tmp_path / "box.h5")
    with h5py.File(path, "r+") as file:
        expected = 1 - np.exp(-file["BrightnessTemp/OutputFields/tau_21"][()])
        # 21cmFAST's cells are uniform, and ours warm up towards a hot neighbour, which costs 4% here.
        file["IonizedBox/OutputFields/kinetic_temperature"][...] = file["TsBox/OutputFields/kinetic_temp_neutral"][()]
    data = make("forest", tmp_path / "d", 400, igm__source=path, telescope="SKA1-low", channels=1000)
    assert data["absorption"][:].mean() == pytest.approx(expected.mean(), rel=0.01)
    assert data.recipe.igm.redshift == 9.58
    with pytest.raises(fastsim.InputError, match="light cone"):
        read_gas(REFERENCE / "lightcone_v4.h5")


def test_a_light_cone_is_refused_by_name(tmp_path):
    with h5py.File(tmp_path / "cone.h5", "w") as file:
        file["lightcones/density"] = np.zeros((4, 4, 20))
    with pytest.raises(fastsim.InputError, match="light cone"):
        read_gas(tmp_path / "cone.h5")


def test_skewers_are_numbered_as_in_the_file_and_the_recipe_has_its_redshift(tmp_path):
    gas = toy_gas(60, 256)
    path = write_skewers(tmp_path / "s.h5", gas, redshift=7.0)
    data = make("forest", tmp_path / "d", 200, igm__source=path, channels=200)
    grid = {"cell_kms": 19.5, "redshift": 7, "frequency_mhz": data["frequency_mhz"]}
    expected = fastsim.forest_absorption(*(field[data["skewers"][:, 0]] for field in gas), **grid)
    np.testing.assert_allclose(data["absorption"][:], expected, atol=1e-7)
    assert data.recipe.igm.redshift == 7
    assert len(fastsim.generate("forest", tmp_path / "d", 210, settings={"igm.source": path, "channels": 200})) == 210
    with pytest.raises(fastsim.InputError, match=r"igm\.redshift is 8, and the gas .* is at 7"):
        make("forest", tmp_path / "e", 10, igm__source=path, igm__redshift=8)


def test_the_skewers_of_a_thinned_box_are_numbered_as_in_the_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(coeval_boxes, "_MOST_SKEWERS", 8)
    i, j = np.divmod(make("forest", tmp_path, 300, igm__source=COEVAL, arrays="skewers")["skewers"][:], 16)
    assert set(i.ravel()) == set(j.ravel()) == set(range(0, 16, 2))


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
