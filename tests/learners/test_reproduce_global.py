"""Our numbers for Tripathi et al.: worked out again from the models that a report leaves, and at a small size."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.metrics import r2_score

import fastsim
import learners
from learners.global_signal.reproduction import fits
from learners.global_signal.reproduction.published import FEW_COMPONENTS, FEW_SIGNALS, LOGARITHMS, MODELS
from learners.global_signal.reproduction.tables import mean_r2, noise_verdict
from tests.helpers import run
from tests.learners.reports import ours, tables

CASES = {
    "signal": ("signals-{}", "standardise", "signal", 3),
    "foreground, log": ("spectra-{}-noiseless", "log-normalise", "spectrum", 10),
    "foreground, PCA": ("spectra-{}-noiseless", "pca", "spectrum", 10),
}


@pytest.fixture(scope="module")
def reproduced(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reproduction")
    result = run("learners", "reproduce", "global", "--quick", "-o", folder)
    assert result.returncode == 0, result.stderr
    return folder, tables(result.stdout)


def test_the_tables_hold_the_scores_of_held_out_rows_and_the_settings_that_were_used(reproduced):
    folder, (scores, costs, *_) = reproduced
    assert sorted(path.name for path in folder.glob("*.png")) == [f"figure{number}.png" for number in range(4, 9)]
    assert [row[2] for row in scores] == list(MODELS) * 5
    for (case, rows, name, _, r2), (*_, rmse, _, _, chosen) in zip(scores, costs, strict=True):
        dataset, encoder, array, one_in = CASES[case]
        data = fastsim.open(folder / "data" / dataset.format(rows))
        model = learners.load(folder / f"models/{data.path.name}-{encoder}/{name}-searched")
        held = data["held_out"][:] == 1
        assert (model.name, model.card["encoder"], data.recipe.noise) == (name, encoder, False)
        assert held.sum() == pytest.approx(int(rows) / one_in, abs=1)
        truth, estimate = data["params"][held], model.predict(data[array][held], check=False)
        errors = (estimate - truth) / np.ptp(list(data.recipe.priors.values()), axis=1)
        assert ours(r2) == pytest.approx(r2_score(truth, estimate), abs=6e-4)
        assert ours(rmse) == pytest.approx(np.sqrt(np.mean(errors**2)), abs=6e-4)
        for key, value in (setting.split("=") for setting in chosen.split()):
            assert model.card["settings"][key] == json.loads(value)
    assert any("length=" in row[-1] for row in costs)


def test_the_search_never_sees_a_row_that_is_scored(reproduced):
    searched = list(reproduced[0].glob("data/*-search"))
    assert len(searched) >= 3
    scored = [fastsim.open(path) for path in reproduced[0].glob("data/*") if path not in searched]
    assert not {fastsim.open(path).seed for path in searched} & {data.seed for data in scored}


def test_the_error_bars_are_those_of_the_models_on_the_papers_spectra(reproduced):
    folder, (*_, of_signals, of_spectra) = reproduced
    assert (len(of_signals), len(of_spectra)) == (4 * 6, 4 * 10)
    third = [row[1:] for row in of_spectra if row[0] == "3"]
    model = learners.load(folder / "models/spectra-300-noiseless-pca/paper-moments")
    spectrum = fastsim.global_spectrum({name: float(truth) for name, truth, *_ in third}, model.axes["frequency_mhz"])
    draws = model.posterior(spectrum, check=False).sample(100_000)[0].T
    for name, _, cell, *_ in third:
        estimate, error = map(float, cell.split("±"))
        own = draws[model.parameter_names.index(name)]
        assert (estimate, error) == pytest.approx(
            (own.mean(), own.std()), abs=0.02 * error + 6e-4 * (name[0] != "a") + 6e-6
        )


@pytest.mark.parametrize(
    ("size", "options", "cause"),
    [("quick", {"seed": 1}, "seed 0, not 1"), ("quick", {"memory": "2GB"}, "memory"), ("full", {}, "size quick")],
)
def test_a_folder_that_was_begun_with_other_options_is_refused_at_once(reproduced, size, options, cause):
    with pytest.raises(fastsim.InputError, match=f"was begun with {cause}"):
        learners.reproduce_global(reproduced[0], size, **options)


def test_a_stand_in_has_the_papers_hundred_components(tmp_path):
    fit = fits.Protocol(tmp_path, False, "20MB", 0, "cpu").fit(replace(FEW_COMPONENTS, rows=1000), None, "paper-gpr")
    model = learners.load(fit.folder)
    assert (model.name, model.encoder.state["axes"].shape[1]) == ("gp", 100)


@pytest.fixture
def protocol(tmp_path):
    return fits.Protocol(tmp_path, False, "1GB", 0, "cpu")


def test_our_scores_on_a_thousand_signals(protocol, monkeypatch):
    scores = [mean_r2(protocol.fit(FEW_SIGNALS, None, model)) for model in MODELS[:3]]
    assert scores == pytest.approx([0.657, 0.840, 0.827], abs=0.02)
    monkeypatch.delattr(fits, "tune")  # a second run takes the search's result from the folder
    assert mean_r2(protocol.fit(FEW_SIGNALS, None, MODELS[1])) == scores[1]


def test_our_scores_with_a_foreground_follow_the_normalisation_and_the_noise(protocol, monkeypatch):
    monkeypatch.setitem(fits._SEARCHES, "paper-rfr", fits._Search(1, 500, fixed={"trees": 30}))
    monkeypatch.setitem(fits._SEARCHES, "paper-gpr", fits._Search(6, 1000, fixed={"optimise": False}))
    logarithms, components = replace(LOGARITHMS, rows=2000), replace(FEW_COMPONENTS, rows=2000)
    runs = [
        (logarithms, None, "paper-rfr"),
        (replace(logarithms, encoder="log-standardise"), None, "paper-rfr"),
        (components, None, "paper-gpr"),
        (components, 1000, "paper-gpr"),
    ]
    assert [mean_r2(protocol.fit(*each)) for each in runs] == pytest.approx([0.25, 0.09, 0.75, 0.61], abs=0.04)


def test_the_noise_that_fits_is_judged_without_the_stand_ins():
    def results(offset, stand_in_offset):
        names, offsets = ["paper-rfr", "gp", *MODELS[2:]], [offset, stand_in_offset, offset, offset]
        scores = [SimpleNamespace(r2=[r2 + more]) for r2, more in zip(FEW_COMPONENTS.r2, offsets, strict=True)]
        return [fits.Fit(SimpleNamespace(model=n, scores=s), None, {}) for n, s in zip(names, scores, strict=True)]

    both = {(FEW_COMPONENTS, None): results(-0.03, 0), (FEW_COMPONENTS, 1000): results(0.01, 0.5)}
    assert "least for 1,000 h (no noise: 0.030; 1,000 h: 0.010)" in noise_verdict(both, [FEW_COMPONENTS], [None, 1000])
