"""The default forest model on the realistic instrument."""

import json

import numpy as np
import pytest

import fastsim
import learners
from benchmarks.telescope_faults import COMMON
from learners.forest.contrasts import Contrasts
from tests.helpers import REFERENCE, SMALL_IGM, make, needs_reference, run, write_table

SETTINGS = {"telescope": "SKA1-low", "channels": 1024} | SMALL_IGM
TINY = {"networks": 1, "steps": 200, "width": 32, "batch": 64}


@pytest.fixture(scope="module")
def real_data(tmp_path_factory):
    return make("forest", tmp_path_factory.mktemp("real"), 8000, **SETTINGS)


@pytest.fixture(scope="module")
def model(real_data, tmp_path_factory):
    return learners.fit(
        real_data, tmp_path_factory.mktemp("model"), settings={"networks": 2, "steps": 600, "width": 64}
    )


@pytest.fixture(scope="module")
def cold(tmp_path_factory):
    """Clean campaigns of other boxes, at x_hi = 0.6 and 17 K."""
    data = make(
        "forest", tmp_path_factory.mktemp("cold"), 400, seed=3, params={"x_hi": [0.6], "log_fx": [-2.6]}, **SETTINGS
    )
    return data["absorption"][:].reshape(40, 10, -1)


def faulty(model, kind, campaigns, sightlines):
    shape = campaigns, sightlines, model.recipe.channels
    return COMMON[kind](np.random.default_rng(sightlines), shape, model.axes["noise_rms"], model.axes["frequency_mhz"])


def in_a_file(path, model, absorption, **extra):
    names = [f"flux{i}_mJy" for i in range(len(absorption))]
    flux = model.encoder.instrument.source_mjy * (1 - absorption)
    return write_table(path, ",".join(["freq", *names, *extra]), model.axes["frequency_mhz"], *flux, *extra.values())


@pytest.mark.parametrize("kind", COMMON)
def test_a_telescopes_faults_are_neither_detected_nor_refused(model, kind):
    found = [v for n in (1, 10, 50) for v in learners.verdicts(model, faulty(model, kind, 100 // n + 3, n))]
    assert sum(verdict.detected for verdict in found) <= 1


def test_a_forest_is_detected_under_those_faults_and_more_sightlines_raise_a_limit(model, cold):
    found = learners.verdicts(model, cold + faulty(model, "ripple of 0.5%", 40, 10))
    assert np.mean([verdict.detected for verdict in found]) > 0.9
    assert np.mean([verdict.limit_k < model.recipe.neutral_temperature_k(0.6, -2.6) for verdict in found]) > 0.9

    def limit_k(sightlines, **options):
        return np.median(
            [v.limit_k for v in learners.verdicts(model, faulty(model, "Hanning", 9, sightlines), **options)]
        )

    assert 1.3 * limit_k(1) < limit_k(10) < limit_k(10, least_x_hi=0.5) / 1.2


@pytest.mark.parametrize(
    "changes",
    [{}, {"flux_density_mjy": 25}, {"rfi.flagged_fraction": 0.3}, {"source_redshift": 5.85}, {"instrument": "ideal"}],
    ids=str,
)
def test_joint_regions_cover_on_other_boxes_and_sources(model, tmp_path, changes):
    scores = learners.evaluate(model, make("forest", tmp_path, 3000, seed=3, **SETTINGS | changes), sightlines=5)
    np.testing.assert_allclose(scores.joint_coverage[[68, 95]], [0.68, 0.95], atol=0.09)
    assert scores.r2[1] > 0.55


def test_order_and_continuum_do_not_matter(model, cold):
    observed = cold[0] + faulty(model, "white noise", 1, 10)[0] * np.linspace(0.5, 2, 10)[:, None]
    in_mjy = (1 - observed[::-1]) * 64 * (model.axes["frequency_mhz"] / 147) ** -0.9
    np.testing.assert_allclose(model.predict(1 - in_mjy), model.predict(observed), atol=0.01)


def test_what_lies_beyond_a_source_or_has_a_huge_error_does_not_count(model, cold):
    observed, is_beyond = cold[0] + faulty(model, "white noise", 1, 10)[0], model.axes["frequency_mhz"] < 1420.4 / 6.9
    spoilt = np.where(is_beyond, faulty(model, "noise 20% high", 1, 10)[0] + observed.mean(), observed)
    flagged = model.predict(np.where(is_beyond, np.nan, observed))
    np.testing.assert_allclose(model.predict(spoilt, source_redshift=5.9), flagged, atol=0.02)
    np.testing.assert_allclose(model.predict(spoilt, errors=np.where(is_beyond, np.inf, 1)), flagged, atol=0.02)
    assert np.abs(model.predict(spoilt) - flagged).max() > 0.05


def test_a_mask_is_a_flag(model):
    noise = faulty(model, "white noise", 1, 10)[0]
    is_bad = np.random.default_rng(0).random(noise.shape) < 0.02
    masked, flagged = np.ma.array(noise + 0.05 * is_bad, mask=is_bad), np.where(is_bad, np.nan, noise)
    for given in masked, list(masked), [list(masked)]:
        np.testing.assert_array_equal(model.predict(given), model.predict(flagged))
    with pytest.raises(fastsim.InputError, match="temperature_k is NaN"):
        fastsim.forest_absorption(1, 1, 30 + masked, 0, cell_kms=20, redshift=6, frequency_mhz=[203, 204])


def test_errors_sharpen_a_limit(model):
    errors = np.where(np.arange(1024) % 40 < 10, 4, 1)
    noise = faulty(model, "white noise", 20, 10) * errors
    with_errors, without = ([v.limit_k for v in learners.verdicts(model, noise, errors=e)] for e in (errors, None))
    assert np.median(with_errors) > 1.15 * np.median(without)


def test_a_quiet_spectrum_gets_noise_and_what_is_no_spectrum_is_refused(model, cold, tmp_path):
    noise = faulty(model, "white noise", 1, 10)[0]
    (answer,) = learners.answer_files(model, [in_a_file(tmp_path / "quiet.csv", model, noise / 30)])
    assert ("Noise was added to 10" in answer.note, answer.verdict.detected) == (True, False)
    few = np.where(np.arange(1024) < 80, noise, np.nan)
    for spectra, cause in (30 * noise, "noise is"), (0 * noise, "no measurement"), (few, "flagged"):
        assert cause in model.check(spectra)[0]
    with pytest.raises(fastsim.InputError, match="one for each of the 10"):
        model.predict(noise, source_redshift=[5.8, 5.9])


def test_a_dataset_far_noisier_than_the_model_is_refused(model, tmp_path):
    with pytest.raises(fastsim.InputError, match="telescope with a noise beyond"):
        learners.evaluate(model, make("forest", tmp_path, 20, seed=3, **SETTINGS | {"telescope": "uGMRT"}))


def test_the_command_gives_a_verdict_and_a_figure(model, cold, tmp_path):
    noise, mhz = faulty(model, "white noise", 2, 10), model.axes["frequency_mhz"]
    in_a_file(tmp_path / "on.csv", model, cold[0] + noise[0], err_mJy=np.full(1024, 0.1))
    write_table(tmp_path / "off.csv", "freq,a_mJy,b_mJy", mhz, *(55 * noise[1, :2]))
    words = "--off-source", "off.csv", "--source-redshift", "5.98", "--least-x-hi", "0.3", "--json"
    answer = json.loads(run("learners", "predict", model.path, "on.csv", *words, cwd=tmp_path).stdout)
    assert (answer["detected"], answer["limit_least_x_hi"]) == (True, 0.3)
    assert answer["detection_probability"] > 0.99
    assert answer["limit_k"] < answer["parameters"]["neutral_temperature_k"]["median"] < 25
    assert (tmp_path / "on-fit.png").exists()


def test_an_ideal_model_says_that_it_is_one(forest_model, tmp_path):
    noise = forest_model.encoder.instrument.observe(np.zeros((10, 1024)), 1)
    path = in_a_file(tmp_path / "f.csv", forest_model, noise, err=np.ones(1024))
    (answer,) = learners.answer_files(forest_model, [path])
    assert ("ideal instrument" in answer.note, "were not used" in answer.note) == (True, True)
    assert (answer.verdict.detected, answer.verdict.limit_k > 30) == (False, True)
    with pytest.raises(fastsim.InputError, match="takes errors or a source redshift"):
        learners.answer_files(forest_model, [path], source_redshift=5.8)


def test_with_x_hi_fixed_and_no_clean_spectra_stored(tmp_path):
    settings = SETTINGS | {"channels": 512, "priors.x_hi": 0.5, "arrays": "noisy_absorption"}
    data = make("forest", tmp_path / "d", 2000, **settings)
    model = learners.fit(data, tmp_path / "m", settings=TINY)
    coldest = data["params"][:, 1].argmin()
    hot, cold = learners.verdicts(model, [faulty(model, "Hanning", 1, 10)[0], data["noisy_absorption"][coldest:][:10]])
    assert (hot.detected, cold.detected, hot.limit_least_x_hi, hot.limit_k > 40) == (False, True, 0.5, True)
    learners.plot_answer(learners.answer_files(model, [data.path], row=0)[0], tmp_path / "f.png")
    with pytest.raises(fastsim.InputError, match=r"from 0 to 0\.5"):
        learners.verdicts(model, data["noisy_absorption"][:10], least_x_hi=0.7)


def test_on_a_users_gas_the_temperatures_are_those_of_the_files(tmp_path, gas_folder):
    data = make("forest", tmp_path / "d", 1500, channels=512, igm__source=gas_folder)
    np.testing.assert_allclose(data["gas_models"][:, 2], [15, 28, 200], rtol=0.05)
    model = learners.fit(data, tmp_path / "m", settings=TINY)
    (cold,) = learners.answer_files(model, [data.path], row=1)
    assert (cold.verdict.detected, cold.values["neutral_temperature_k"]["median"]) == (True, data["gas_models"][1, 2])
    (hot,) = learners.verdicts(model, faulty(model, "white noise", 1, 10))
    assert (hot.detected, hot.limit_k) == (False, data["gas_models"][1, 2])
    learners.plot_answer(cold, tmp_path / "f.png")


def test_training_sees_every_training_row_and_no_held_out_one(tmp_path, monkeypatch):
    data, seen = make("forest", tmp_path / "d", 1000, **SETTINGS | {"channels": 64, "igm__cells": 32}), set()
    features = Contrasts.campaign_features

    def noting(self, clean, *others):
        seen.update(map(bytes, clean))
        return features(self, clean, *others)

    monkeypatch.setattr(Contrasts, "campaign_features", noting)
    trials = learners.tune(data, trials=1, settings={"steps": 5, "width": 8}, scratch=tmp_path)
    rows, held_out = data["absorption"][:], data["held_out"][:] == 1
    is_seen = np.array([bytes(row) in seen for row in rows])
    assert (is_seen[~held_out].all(), is_seen[held_out & rows.any(axis=1)].any(), len(trials)) == (True, False, 1)


@needs_reference
def test_the_measured_spectrum_gives_a_limit_and_no_detection(tmp_path):
    spectrum = REFERENCE / "ugmrt_J352-15.csv"
    start = fastsim.load_recipe("forest", {"source_redshift": 5.82})
    recipe = fastsim.recipe_like(start, fastsim.read_spectra(spectrum, several=True))
    model = learners.fit(make(recipe, tmp_path / "d", 2000, **SMALL_IGM), tmp_path / "m", settings=TINY)
    (answer,) = learners.answer_files(model, [spectrum])
    assert (answer.verdict.detected, answer.verdict.limit_k < 20) == (False, True)
