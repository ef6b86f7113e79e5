import json

import numpy as np
import pytest

import fastsim
import learners
from tests.helpers import IDEAL_SKA, REFERENCE, SMALL_IGM, make, needs_reference, run, write_table

EDGES = REFERENCE / "edges_figure1_plotdata.csv"
SIGMA = (200e6 / 199 * 3.6e6) ** -0.5  # of global_data, over the sky


@pytest.fixture(scope="module")
def new_spectra(tmp_path_factory):
    return make("global", tmp_path_factory.mktemp("new"), 400, seed=9, channels=200)["spectrum"][:]


def refused(model, observations):
    return np.mean([reason is not None for reason in model.check(observations)])


def test_spectra_of_the_trained_kind_pass_and_faulty_ones_do_not(global_model, new_spectra):
    rng, x = np.random.default_rng(0), np.log10(global_model.axes["frequency_mhz"] / 80)
    assert refused(global_model, new_spectra) == 0
    faults = {
        "level": 1e3,
        "noise": 1 + 8**0.5 * SIGMA * rng.standard_normal(new_spectra.shape),
        "a2": 10 ** (0.004 * x**2),
        "one channel": 1 + 20 * SIGMA * (np.arange(200) == rng.integers(20, 200, (400, 1))),
    }
    for word, factor in faults.items():
        reasons = global_model.check(new_spectra * factor)
        assert np.mean([word in (reason or "") for reason in reasons]) > 0.95, word
    with pytest.raises(learners.RefusedError, match="observation 1 "):
        global_model.predict(new_spectra[:2] * [[1], [1e3]])


def test_scattered_flags_change_little_and_a_wide_gap_is_refused(global_model, new_spectra):
    flagged = np.where(np.random.default_rng(0).random(new_spectra.shape) < 0.02, np.nan, new_spectra)
    shift = (global_model.predict(flagged, check=False) - global_model.predict(new_spectra)) / (
        global_model.prior.high - global_model.prior.low
    )
    assert np.abs(shift.mean(axis=0)).max() < 0.003
    flagged[:, 40:90] = np.nan
    assert "flags" in global_model.check(flagged)[0]


def test_sightlines_of_the_trained_kind_pass_and_faulty_ones_do_not(forest_model, tmp_path):
    data = make("forest", tmp_path, 1000, seed=9, **IDEAL_SKA)
    clean, noisy = (data[name][:].reshape(100, 10, -1) for name in ("absorption", "noisy_absorption"))
    assert refused(forest_model, noisy) <= 0.01
    assert refused(forest_model, clean + 3 * (noisy - clean)) == 1
    noisy[:, 3, 500] -= 30 * data["noise_rms"][500]
    assert refused(forest_model, noisy) == 1


def test_a_model_for_several_sources_with_flags(tmp_path):
    settings = {"sources": [{}, {"hours": 800}], "rfi.flagged_fraction": 0.1, "channels": 512} | SMALL_IGM
    data = make("forest", tmp_path / "d", 3000, instrument="ideal", **settings)
    model = learners.fit(data, tmp_path / "m", settings={"steps": 150, "width": 32})
    assert learners.evaluate(model).r2[1] > 0.4
    pairs = data["noisy_absorption"][:100].reshape(50, 2, -1)
    assert (refused(model, pairs), refused(model, pairs[:, ::-1])) == (0, 1)


def test_predict_reads_a_file_answers_and_draws(global_model, new_spectra, tmp_path):
    write_table(tmp_path / "sky.csv", "freq_hz,T (mK)", 1e6 * global_model.axes["frequency_mhz"], 1e3 * new_spectra[0])
    answer = json.loads(run("learners", "predict", global_model.path, "sky.csv", "--json", cwd=tmp_path).stdout)
    estimates = [value["estimate"] for value in answer["parameters"].values()]
    np.testing.assert_allclose(estimates, global_model.predict(new_spectra[0])[0], rtol=1e-5)
    assert (tmp_path / "sky-fit.png").exists()
    np.save(tmp_path / "mk.npy", 1e3 * new_spectra[0])
    result = run("learners", "predict", global_model.path, "mk.npy", cwd=tmp_path)
    assert (result.returncode, result.stdout, "check its unit" in result.stderr) == (2, "", True)


def test_a_signal_that_the_priors_lack_is_refused(global_model, tmp_path):
    data = make("global", tmp_path / "d", 20, seed=4, channels=200, heating_height_k=150, priors__J_z0=(20, 27))
    with pytest.raises(learners.RefusedError):
        learners.answer_files(global_model, [data.path], row=3)


def test_a_foreground_that_mimics_a_signal_is_refused_by_its_best_fit(global_model, new_spectra, tmp_path):
    spectra = make("global", tmp_path / "d", 40, seed=4, channels=200, foreground_order=5)["spectrum"][:]
    reasons = global_model.check(spectra)
    mimics = spectra[["chi-squared" in (reason or "") for reason in reasons]]
    assert len(mimics) > 5
    assert reasons.count(None) <= 1
    np.save(tmp_path / "sky.npy", mixed := np.vstack([new_spectra[:300], mimics]))
    for ask in global_model.predict, global_model.posterior:
        with pytest.raises(learners.RefusedError, match=r"observation 300 .* chi-squared"):
            ask(mixed)
    with pytest.raises(learners.RefusedError, match=r"sky\.npy, spectrum 300: .* chi-squared"):
        learners.answer_files(global_model, [tmp_path / "sky.npy"])


def test_a_model_that_guesses_badly_refuses_no_spectrum_of_its_kind(global_model, global_data):
    guesses = np.random.default_rng(1).random((200, 10))
    assert not any(reason for _, reason in global_model.guard.best_fit(global_data["spectrum"][:200], guesses))


@pytest.mark.parametrize(
    "settings",
    [
        {"channels": 8},
        {"rfi.flagged_channels": list(range(100))},
        {"rfi.spike_fraction": 2e-4, "rfi.spike_sigma": 20},
        {"signal": "trough", "priors.width_mhz": (2, 10)},
    ],
    ids=["few channels", "a gap", "rare spikes", "a narrow trough"],
)
def test_spectra_that_the_basis_holds_badly_are_not_refused(tmp_path, settings):
    data = make("global", tmp_path / "d", 1500, **{"channels": 512} | settings)
    model = learners.fit(data, tmp_path / "m", settings={"steps": 150, "width": 32})
    assert refused(model, data["spectrum"][:120]) == 0


def test_noise_that_a_like_recipe_would_leave_is_no_misfit(global_model, new_spectra):
    noisier = new_spectra * (1 + 0.5 * SIGMA * np.random.default_rng(0).standard_normal(new_spectra.shape))
    assert not any("chi-squared" in (reason or "") for reason in global_model.check(noisier))


def test_an_array_on_disk_gives_in_blocks_what_each_row_gives_alone(global_model, global_data):
    posterior, last = global_model.posterior(global_data["spectrum"]), global_data["spectrum"][2999]
    np.testing.assert_allclose(posterior.mean(), global_model.predict(global_data["spectrum"]))
    np.testing.assert_allclose(posterior.quantile(0.16)[-1], global_model.posterior(last).quantile(0.16)[0], rtol=1e-4)


def test_each_answer_has_a_fit_within_its_own_noise(global_model, new_spectra, tmp_path):
    np.save(tmp_path / "sky.npy", new_spectra)
    fitted = [answer.fitted for answer in learners.answer_files(global_model, [tmp_path / "sky.npy"])]
    assert np.mean(((new_spectra / fitted - 1) / SIGMA) ** 2) == pytest.approx(190 / 200, abs=0.03)


def test_forest_flux_in_mjy_gives_a_temperature_and_noise_a_limit(forest_model, built_in_data, tmp_path):
    nu, instrument = built_in_data["frequency_mhz"], forest_model.encoder.instrument
    row = np.abs(built_in_data["params"][:] - (0.6, -3)).sum(axis=1).argmin()
    answers = []
    for absorption in built_in_data["noisy_absorption"][row : row + 10], instrument.observe(np.zeros((10, 1024)), 1):
        header = ",".join(["freq", *(f"flux_{i} [mJy]" for i in range(10))])
        path = write_table(tmp_path / "f.csv", header, nu, *(instrument.source_mjy * (1 - absorption)))
        answers += learners.answer_files(forest_model, [path])
    assert 10 < answers[0].values["neutral_temperature_k"]["median"] < 25
    assert (answers[0].verdict.detected, answers[1].note[:12]) == (True, "No detection")
    learners.plot_answer(answers[1], tmp_path / "f.png")


@needs_reference
def test_the_edges_trough(tmp_path):
    result = json.loads(run("learners", "sample", "edges", EDGES, "--json", cwd=tmp_path).stdout)
    found = [result["parameters"][name]["mean"] for name in ("depth_k", "centre_mhz", "width_mhz")]
    assert (np.abs(np.subtract(found, [0.53, 78.2, 18.7])) < [0.05, 0.4, 0.5]).all()
    assert result["converged"]
    assert result["residual_rms_k"] == pytest.approx(0.025, abs=0.002)
    assert len(list(tmp_path.glob("chains/*/*"))) == 3


@needs_reference
def test_a_tanh_model_refuses_edges(tmp_path):
    recipe = fastsim.recipe_like("global", fastsim.read_spectra(EDGES))
    model = learners.fit(make(recipe, tmp_path / "d", 2000), tmp_path / "m", settings={"steps": 50, "width": 16})
    with pytest.raises(learners.RefusedError, match=r"foreground|noise"):
        learners.answer_files(model, [EDGES])
    with pytest.raises(learners.RefusedError, match="no spectrum inside the priors"):
        learners.sample_file("global", EDGES)


def test_a_repeated_sightline_is_not_new_evidence(forest_model, built_in_data):
    with pytest.raises(fastsim.InputError, match="0 and 10 are the same"):
        learners.answer_files(forest_model, [built_in_data.path] * 2)


def test_a_spike_is_not_taken_for_noise_by_mcmc(global_data):
    with pytest.raises(learners.RefusedError, match="flag it"):
        learners.sample(global_data.recipe, global_data["spectrum"][0] * (1 + 24 * SIGMA * (np.arange(200) == 90)))
