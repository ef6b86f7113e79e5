"""A file of signals that a user has computed already."""

import h5py
import numpy as np
import pytest

import fastsim
import learners
from tests.helpers import same_rows

REDSHIFT = np.linspace(10, 28, 181)
SMALL = {"channels": 64, "band_mhz": [50, 120]}


def trough_k(depth, centre_z, redshift):
    return -depth[:, None] * np.exp(-0.5 * ((redshift - centre_z[:, None]) / 2) ** 2)


@pytest.fixture
def library():
    depth, centre_z = np.random.default_rng(0).uniform([0.1, 15], [0.6, 20], (1500, 2)).T
    signal_mk = 1000 * trough_k(depth, centre_z, REDSHIFT)
    return {"redshift": REDSHIFT, "signal_mK": signal_mk, "depth": depth, "centre_z": centre_z}


def generated(folder, signal, rows=None, seed=0, **settings):
    return fastsim.generate("global", folder, rows, seed=seed, settings=SMALL | {"signal": signal} | settings)


def test_rows_hold_the_signal_of_their_parameters_and_a_model_learns_them(tmp_path, library):
    np.savez(tmp_path / "library.npz", **library)
    data = generated(tmp_path / "d", tmp_path / "library.npz", 4000)
    assert data.parameter_names[:2] == ["depth", "centre_z"]
    expected = trough_k(*data["params"][:, :2].T, 1420.405752 / data["frequency_mhz"] - 1)
    np.testing.assert_allclose(data["signal"][:], expected, atol=1e-6)
    (tmp_path / "library.npz").unlink()
    model = learners.fit(data, tmp_path / "m", settings={"steps": 400, "width": 48})
    assert learners.evaluate(model).r2[:2].min() > 0.9
    assert model.predict(data["spectrum"][7])[..., 0] == pytest.approx(data["params"][7, 0], abs=0.06)
    assert not any(model.check(data["spectrum"]))
    with pytest.raises(fastsim.InputError, match="function"):
        learners.sample(model, data["spectrum"][7])


def test_no_signal_is_on_both_sides_whatever_the_seed(tmp_path, library):
    first, second = (generated(tmp_path / str(seed), library, 4000, seed) for seed in (0, 1))
    trained = set(first["params"][:, 0][first["held_out"][:] == 0])
    for data in first, second:
        tested = set(data["params"][:, 0][data["held_out"][:] == 1])
        assert not trained & tested and len(trained | tested) == 1500
    model = learners.fit(first, tmp_path / "m", "xgboost", rows=500)
    assert learners.evaluate(model, second).observations == second["held_out"][:].sum()


@pytest.mark.parametrize("seed", [0, 1])
def test_training_signals_in_another_file_are_not_scored(tmp_path, library, seed):
    first = generated(tmp_path / "a", library, 3000)
    model = learners.fit(first, tmp_path / "m", "gp", settings={"centres": 50})
    some = np.random.default_rng(1).permutation(1500)[:700]
    subset = {name: values if name == "redshift" else values[some] for name, values in library.items()}
    scores = learners.evaluate(model, generated(tmp_path / "b", subset, seed=seed))
    trained = first["params"][:, 0][first["held_out"][:] == 0]
    assert scores.observations == 70 and np.abs(scores.truth[:, :1] - trained).min() > 1e-12


def test_a_matrix_of_parameters_with_a_name_like_an_axis(tmp_path, library):
    matrix = np.c_[library["depth"], library["centre_z"]]
    given = {"z": REDSHIFT, "signal_mK": library["signal_mK"], "params": matrix}
    with pytest.raises(fastsim.InputError, match="'params' does not name its parameters"):
        generated(tmp_path / "a", given)
    data = generated(tmp_path / "a", given | {"names": ["depth", "nu_min"]}, 50)
    apart = generated(
        tmp_path / "b",
        {"z": REDSHIFT, "signal_mK": given["signal_mK"], "depth": matrix[:, 0], "nu_min": matrix[:, 1]},
        50,
    )
    assert data.parameter_names[1] == "nu_min" and same_rows(data, apart)
    assert same_rows(data, generated(tmp_path / "c", library, 50))


def test_a_signal_that_stops_short_does_not_ring(tmp_path, library):
    library["signal_mK"][:, REDSHIFT < 17] = 0
    assert generated(tmp_path, library, 100, channels=1000)["signal"][:].max() < 1e-6


def test_hdf5_with_a_table_of_parameters_gives_the_same_rows(tmp_path, library):
    with h5py.File(tmp_path / "library.h5", "w") as file:
        file["z"], file["T21"] = REDSHIFT[::-1], library["signal_mK"][:, ::-1]
        file["T21"].attrs["units"] = "mK"
        file["params"] = np.rec.fromarrays([library["depth"], library["centre_z"]], names="depth,centre_z")
    assert same_rows(generated(tmp_path / "a", tmp_path / "library.h5", 50), generated(tmp_path / "b", library, 50))


def test_priors_select_lines(tmp_path, library):
    depth = generated(tmp_path, library, 2000, **{"priors.depth": [0.2, 0.3]})["params"][:, 0]
    assert set(depth) == {value for value in library["depth"] if 0.2 <= value <= 0.3}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda given: given.update(signal=given.pop("signal_mK")), "looks like mK"),
        (lambda given: given.pop("redshift"), "needs the frequencies or redshifts"),
        (lambda given: given.update(depth=given["depth"][1:]), "'depth' must have one value for each"),
        (lambda given: given["signal_mK"].__setitem__((3, 9), np.nan), "not finite in line 3"),
        (lambda given: given.update(redshift=REDSHIFT + 2), "cover 45.8.* to 109.2.* MHz; set band_mhz"),
        (lambda given: given.update(a0=given["depth"]), "a0 has the name of one of the recipe's"),
    ],
)
def test_a_faulty_file_is_named(tmp_path, library, change, cause):
    change(library)
    np.savez(tmp_path / "library.npz", **library)
    with pytest.raises(fastsim.InputError, match=f"library.npz.*{cause}"):
        generated(tmp_path / "d", tmp_path / "library.npz")
