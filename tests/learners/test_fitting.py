import json
import pickle
import shutil

import numpy as np
import pytest
from sklearn.metrics import r2_score

import fastsim
import learners
from learners.models import training
from tests.helpers import flip_byte, make

BRIEF = {"steps": 40, "width": 16}


def test_scores_are_those_of_the_held_out_rows(global_data, global_model):
    held = global_data["held_out"][:] == 1
    truth, spectra = global_data["params"][held], global_data["spectrum"][held]
    scores, estimate, posterior = (
        learners.evaluate(global_model),
        global_model.predict(spectra),
        global_model.posterior(spectra),
    )
    np.testing.assert_allclose(scores.r2, r2_score(truth, estimate, multioutput="raw_values"), atol=1e-5)
    span = np.ptp(list(global_data.recipe.priors.values()), axis=1)
    np.testing.assert_allclose(scores.rmse, np.sqrt(np.mean(((estimate - truth) / span) ** 2, axis=0)), rtol=1e-3)
    inside = (posterior.quantile(0.16) < truth) & (truth < posterior.quantile(0.84))
    np.testing.assert_allclose(scores.coverage[68], inside.mean(axis=0), atol=0.004)


def test_held_out_rows_play_no_part_in_a_fit(global_data, tmp_path, monkeypatch):
    clean = learners.fit(global_data, tmp_path / "a", settings=BRIEF)
    read = fastsim.Dataset.read

    def poisoned(*arguments):
        block = read(*arguments)
        for name in "spectrum", "params":
            block[name][block["held_out"] == 1] = np.nan
        return block

    spectra = global_data["spectrum"][:5]
    monkeypatch.setattr(fastsim.Dataset, "read", poisoned)
    np.testing.assert_array_equal(
        learners.fit(global_data, tmp_path / "b", settings=BRIEF).predict(spectra), clean.predict(spectra)
    )


def test_another_dataset_is_scored_whole_unless_it_shares_the_seed(global_model, tmp_path):
    assert (
        learners.evaluate(global_model, make("global", tmp_path / "a", 200, seed=1, channels=200)).observations == 200
    )
    same_noise = make("global", tmp_path / "b", 200, channels=200, design="latin")
    assert learners.evaluate(global_model, same_noise).observations == 20
    with pytest.raises(fastsim.InputError, match="another --seed"):
        learners.evaluate(global_model, make("global", tmp_path / "c", 200, channels=200, params={"J_z0": [10, 11]}))


@pytest.mark.parametrize("change", [{"hours": 10}, {"band_mhz": (30, 220)}, {"priors__J_z0": (5, 20)}])
def test_data_of_another_kind_are_refused(global_model, tmp_path, change):
    with pytest.raises(fastsim.InputError, match=next(iter(change)).rpartition("__")[2]):
        learners.evaluate(global_model, make("global", tmp_path, 50, seed=1, channels=200, **change))


@pytest.mark.parametrize("spectrum", [np.ones(199), np.full(200, np.nan), -np.ones(200), "text"])
def test_a_bad_spectrum_is_refused(global_model, spectrum):
    with pytest.raises(fastsim.InputError):
        global_model.predict(spectrum)


def test_an_interrupted_fit_continues_to_the_same_weights(global_data, tmp_path, monkeypatch, capsys):
    whole = learners.fit(global_data, tmp_path / "a", settings=BRIEF)
    write = training.write_checkpoint

    def write_and_stop(path, **states):
        write(path, **states)
        if states["progress"]["counts"][0] == 25:
            raise KeyboardInterrupt

    monkeypatch.setattr(training, "CHECKPOINT_EVERY_S", 0)
    monkeypatch.setattr(training, "write_checkpoint", write_and_stop)
    with pytest.raises(KeyboardInterrupt):
        learners.fit(global_data, tmp_path / "b", settings=BRIEF)
    with pytest.raises(fastsim.InputError, match="unfinished"):
        learners.load(tmp_path / "b")
    resumed = learners.fit(global_data, tmp_path / "b", settings=BRIEF)
    assert "Continuing from step 25" in capsys.readouterr().err
    spectra = global_data["spectrum"][:5]
    np.testing.assert_allclose(resumed.predict(spectra), whole.predict(spectra), rtol=1e-4)
    assert not list((tmp_path / "b").glob("checkpoint*"))


def test_nothing_is_overwritten_unasked(global_data, global_model, tmp_path):
    folder = shutil.copytree(global_model.path, tmp_path / "m")
    with pytest.raises(fastsim.InputError, match="--overwrite"):
        learners.fit(global_data, folder, settings=BRIEF)
    assert learners.load(folder).card["fit_id"] == global_model.card["fit_id"]
    (folder / "notes.txt").write_text("mine")
    assert learners.fit(global_data, folder, settings=BRIEF, overwrite=True).card["settings"]["steps"] == 40
    assert (folder / "notes.txt").exists()
    with pytest.raises(fastsim.InputError, match="holds other things"):
        learners.fit(global_data, global_data.path, overwrite=True)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize("fault", ["flipped", "truncated", "pickle", "edited", "foreign"])
def test_a_damaged_or_foreign_model_is_refused(global_model, tmp_path, fault):
    folder = shutil.copytree(global_model.path, tmp_path / "m")
    weights, card = next(folder.glob("*.safetensors")), folder / "model.json"
    if fault == "flipped":
        flip_byte(weights, -5)
    elif fault == "truncated":
        weights.write_bytes(weights.read_bytes()[:1000])
    elif fault == "pickle":
        weights.write_bytes(pickle.dumps(Trap(tmp_path / "ran")))
    elif fault == "edited":
        card.write_text(card.read_text().replace("27.81", "29.81"))
    else:
        card.write_text(json.dumps(["layers"]))
    with pytest.raises(fastsim.InputError, match="damaged or was not written by learners"):
        learners.load(folder)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model": "nope"}, "choose from posterior"),
        ({"settings": {"stpes": 3}}, "unknown setting"),
        ({"settings": {"steps": -3}}, "steps: .* greater than or equal to 1"),
        ({"memory": "big"}, "memory"),
        ({"rows": 5}, "too few"),
        ({"device": "tpu"}, "not available"),
    ],
)
def test_bad_options_are_refused_at_once(global_data, tmp_path, options, cause):
    with pytest.raises(fastsim.InputError, match=cause):
        learners.fit(global_data, tmp_path / "m", **options)
    assert not list(tmp_path.iterdir())


def test_files_that_only_look_like_ours_are_kept(global_data, tmp_path):
    for name in "checkpoint-epoch9.pt", "weights-best.safetensors":
        (tmp_path / name).write_text("mine")
    with pytest.raises(fastsim.InputError, match="holds other things"):
        learners.fit(global_data, tmp_path, settings=BRIEF)
    assert len(list(tmp_path.iterdir())) == 2


def test_a_model_claims_only_the_prior_that_its_table_spans(tmp_path, global_data):
    table = {"J_z0": 20, "T_z0": np.linspace(8, 9, 200)}
    model = learners.fit(
        make("global", tmp_path / "d", 400, params=table, channels=200), tmp_path / "m", settings=BRIEF
    )
    assert "J_z0" not in model.parameter_names
    assert model.recipe.priors["T_z0"] == pytest.approx((7.95, 9.05))
    assert learners.evaluate(model).as_dict()["r2"]["J_z0"] is None
    with pytest.raises(fastsim.InputError, match="J_z0 beyond"):
        learners.evaluate(model, global_data)
