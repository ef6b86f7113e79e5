"""A user's gas, with parameters of their own."""

import json

import numpy as np
import pytest

import fastsim
import learners
from tests.helpers import run, same_rows, toy_gas

BRIGHT = {"telescope": "SKA1-low", "hours": 500, "channels": 512}
QUICK = {"ideal": {"steps": 300, "width": 48, "batch": 64}, "realistic": {"steps": 300, "networks": 1}}


def models(count, names):
    """The first parameter warms the gas, the second ionises it, and any other does nothing."""
    result = []
    for values in np.random.default_rng(0).random((count, 3)):
        x_hi = 0.9 - 0.7 * values[1] * (len(names) > 1)
        gas, stated = toy_gas(60, 256, 10 ** (1 + values[0]), x_hi), dict(zip(names, values, strict=False))
        result.append(fastsim.Gas(*gas, cell_kms=19.5, redshift=6, parameters=stated))
    return result


@pytest.mark.parametrize("instrument", ["ideal", "realistic"])
@pytest.mark.parametrize("names", [["warmth"], ["warmth", "zeta", "m_min"]])
def test_any_parameters_are_fitted_evaluated_and_predicted(tmp_path, instrument, names):
    settings = BRIGHT | {"igm.source": models(60, names), "instrument": instrument}
    data = fastsim.generate("forest", tmp_path / "d", 3000, settings=settings)
    assert data.parameter_names == names
    model = learners.fit(data, tmp_path / "m", settings=QUICK[instrument])
    scores = learners.evaluate(model)
    assert scores.parameter_names == names and scores.r2[0] > 0.6 and scores.r2[2:].max(initial=0) < 0.6
    result = run(
        "learners", "predict", model.path, data.path, "--json", "--row", 0, "--figure", tmp_path / "a.png", cwd=tmp_path
    )
    assert result.returncode == 0, result.stderr
    warmth = json.loads(result.stdout)["parameters"]["warmth"]
    assert warmth["estimate"] == pytest.approx(data["params"][0, 0], abs=0.3)
    assert len(fastsim.plot(data).axes) > 2


def test_files_and_arrays_give_the_same_rows(tmp_path):
    gases = models(4, ["warmth", "zeta"])
    (tmp_path / "gas").mkdir()
    for number, gas in enumerate(gases):
        gas.save(tmp_path / "gas" / f"{number}.h5")
    from_files = fastsim.generate("forest", tmp_path / "a", 400, settings={"igm.source": tmp_path / "gas"})
    arrays = fastsim.generate("forest", tmp_path / "b", 400, settings={"igm.source": gases}, workers=2, shard_rows=200)
    assert same_rows(from_files, arrays) and arrays.parameter_names == ["warmth", "zeta"]
    with pytest.raises(fastsim.InputError, match="give it again"):
        fastsim.sightline_gas(arrays, 0)
    assert fastsim.sightline_gas(arrays, 10, settings={"igm.source": gases}).parameters == gases[1].parameters


def test_gas_between_the_models_gets_a_temperature_between_theirs(tmp_path, capsys):
    def warmed(values, seed):
        where = {"cell_kms": 19.5, "redshift": 6}
        return [fastsim.Gas(*toy_gas(300, 256, 10**v, 0.9, seed), **where, parameters={"log_t": v}) for v in values]

    settings = BRIGHT | {"instrument": "ideal", "igm.source": warmed(np.linspace(1, 2, 12), 0)}
    data = fastsim.generate("forest", tmp_path / "d", 3000, settings=settings)
    model = learners.fit(data, tmp_path / "m", settings=QUICK["ideal"])
    learners.evaluate(model)
    assert "other skewers of the same models" in capsys.readouterr().err
    new = fastsim.generate("forest", tmp_path / "e", 10, seed=1, settings=settings | {"igm.source": warmed([1.5], 1)})
    values = learners.answer_files(model, [new.path])[0].values
    for level in 68, 95:
        low, high = (0.97 * 10 ** values["log_t"][f"{end}{level}"] for end in ("low", "high"))
        assert 0.88 < values["neutral_temperature_k"][f"low{level}"] / low < 1.015
        assert 0.985 < values["neutral_temperature_k"][f"high{level}"] / high < 1.13


def test_a_small_parameter_outside_its_prior_is_refused(tmp_path):
    gas = fastsim.Gas(*toy_gas(60, 256), cell_kms=19.5, redshift=6, parameters={"sigma": 5e-4})
    with pytest.raises(fastsim.InputError, match=r"sigma is 0\.0005, outside"):
        fastsim.generate("forest", tmp_path, 20, settings={"igm.source": [gas], "priors.sigma": [1e-6, 1e-5]})


def test_a_missing_parameter_is_named(tmp_path):
    gases = [*models(1, ["warmth", "zeta"]), *models(1, ["warmth"])]
    with pytest.raises(fastsim.InputError, match=r"igm.source\[1\]: the attribute zeta is missing"):
        fastsim.generate("forest", tmp_path, 20, settings={"igm.source": gases})


@pytest.mark.parametrize("name", ["built_in_data", "forest_data"])
def test_the_gas_of_a_sightline_gives_its_spectrum(request, name):
    data = request.getfixturevalue(name)
    gas, stored = fastsim.sightline_gas(data, 57), data["absorption"][57]
    fields = (values[None] for values in gas.arrays().values())
    where = {"cell_kms": gas.cell_kms, "redshift": gas.redshift, "frequency_mhz": data["frequency_mhz"]}
    np.testing.assert_allclose(fastsim.forest_absorption(*fields, **where)[0], stored, atol=1e-3 * stored.max())
    assert list(gas.parameters.values()) == pytest.approx(data["params"][57])
    depth = gas.density * gas.neutral_fraction / gas.temperature_k
    binned = np.histogram(gas.frequency_mhz, data["frequency_mhz"][::16], weights=depth)[0]
    assert np.corrcoef(binned, stored[: 16 * len(binned)].reshape(-1, 16).sum(axis=1))[0, 1] > 0.9
