"""Unseen rows, posteriors that keep to the prior, batches with refusals, seeds, devices and interrupted chains."""

import json
import resource
import signal
import subprocess
import sys

import astropy.units as u
import numpy as np
import pytest
import torch
import xgboost

import fastsim
import learners
from learners import parts
from learners.global_signal.sky_basis import principal_axes
from learners.models import devices
from learners.models.training import Schedule, trained_weights
from tests.helpers import FIDUCIAL, ROOT, command, make, prior_draws, run, wait_for

BRIEF = {"steps": 40, "width": 16}


def signal_table(rows, seed=0):
    return {name: values for name, values in prior_draws(rows, seed).items() if name in FIDUCIAL}


def test_noiseless_training_rows_that_come_back_through_a_table_are_not_scored(tmp_path):
    data = make("global-signal", tmp_path / "d", 300, channels=32)
    model = learners.fit(data, tmp_path / "m", "random-forest")
    np.savetxt(tmp_path / "back.csv", data["params"][::-1], "%.5g", ",", header=",".join(FIDUCIAL))
    back = make("global-signal", tmp_path / "back", None, seed=1, params=tmp_path / "back.csv", channels=32)
    honest, scores = learners.evaluate(model), learners.evaluate(model, back)
    assert scores.observations == honest.observations == 30
    np.testing.assert_allclose(scores.r2, honest.r2, atol=0.02)
    trained = data["params"][data["held_out"][:] == 0]
    with pytest.raises(fastsim.InputError, match="repeats the model's training rows"):
        learners.evaluate(model, make("global-signal", tmp_path / "same", None, params=trained, channels=32))
    new = make("global-signal", tmp_path / "new", None, params=signal_table(200), channels=32)
    assert learners.evaluate(model, new).observations == 200


def test_the_lines_that_a_table_repeats_stay_on_one_side(tmp_path):
    table = {name: np.tile(values, 3) for name, values in signal_table(200).items()}
    held = make("global-signal", tmp_path, None, params=table, channels=32)["held_out"][:].reshape(3, 200)
    assert held.sum(axis=1).tolist() == [20] * 3
    assert not np.ptp(held, axis=0).any()


def test_no_density_lies_outside_the_prior(global_data, global_model, built_in_data, forest_model):
    stored = ROOT / "tests/data/format-1/realistic"
    spectrum, truth = global_data["spectrum"][0], global_data["params"][:1]
    posterior = global_model.posterior(spectrum)
    assert np.isfinite(posterior.log_density(truth))
    assert posterior.log_density(np.where(np.arange(10) == 1, 1.6, truth)) == -np.inf
    places = np.array([[[0.5, -2], [0, -4], [-0.01, -2], [0.5, 1.2], [0.95, 0.9]]])  # X-rays forbid the last
    for model, data in (forest_model, built_in_data), (learners.load(f"{stored}-model"), fastsim.open(stored)):
        posterior = model.posterior(data["noisy_absorption"][:10])
        assert np.isfinite(posterior.log_density(places)).tolist() == [[True, True, False, False, False]]
        assert np.isfinite(posterior.log_density(posterior.sample(2000))).all()
        with pytest.raises(fastsim.InputError, match=r"0\.16 for 16%"):
            posterior.quantile(16)


def test_observations_may_be_quantities(global_data, global_model, built_in_data, forest_model):
    spectra = global_data["spectrum"][:2].astype(float)
    np.testing.assert_allclose(global_model.predict(1e3 * spectra * u.mK), global_model.predict(spectra), rtol=1e-5)
    with pytest.raises(fastsim.InputError, match="is in mJy"):
        forest_model.predict(built_in_data["noisy_absorption"][:10] * u.mJy)


def test_refused_spectra_are_named_and_the_rest_answered(global_data, global_model, tmp_path):
    spectra = global_data["spectrum"][:300].astype(float)
    spectra[0], spectra[7], spectra[280, 50] = np.nan, 1.5 * spectra[7] + np.sin(np.arange(200)), -1
    np.save(tmp_path / "s.npy", spectra)
    result = run("learners", "predict", global_model.path, "s.npy", "--json", cwd=tmp_path)
    errors = [line.split(": ")[1] for line in result.stderr.splitlines() if line.startswith("error")]
    assert (result.returncode, errors) == (2, [f"s.npy, spectrum {row}" for row in (0, 7, 280)])
    good, answers = np.delete(np.arange(300), [0, 7, 280]), json.loads(result.stdout)
    assert [answer["name"] for answer in answers] == [f"s.npy, spectrum {row}" for row in good]
    estimates = [answer["parameters"]["T_z0"]["estimate"] for answer in answers]
    np.testing.assert_allclose(estimates, global_model.predict(spectra[good])[:, 2], rtol=1e-5)
    assert (tmp_path / "s-fit.png").exists()


def test_the_seed_fixes_dropout_and_leaves_the_callers_generator_alone(tmp_path):
    def trained(seed, name):
        torch.rand(1)
        before, training = torch.get_rng_state(), parts.Training(10**6, seed, "cpu", True, tmp_path / name)
        weights = trained_weights(
            {"w": np.ones(50, np.float32)},
            lambda weights: torch.nn.functional.dropout(weights["w"]).sum(),
            lambda rng: iter([()]),
            Schedule(steps=5, learning_rate=0.1, weight_decay=0),
            training,
        )
        assert torch.equal(before, torch.get_rng_state())
        return weights["w"].tolist()

    assert trained(1, "a") == trained(1, "b") != trained(2, "c")


def test_a_seed_of_none_is_named(global_data, global_model, tmp_path):
    for call in (
        lambda: learners.fit(global_data, tmp_path, seed=None),
        lambda: learners.Loader(global_data, "params", seed=None),
        lambda: learners.sample(global_model, global_data["spectrum"][0], seed=None),
        lambda: fastsim.global_spectrum(prior_draws(1), [50, 60], hours=1, seed=None),
    ):
        with pytest.raises(fastsim.InputError, match="the seed must be a whole number"):
            call()


@pytest.mark.parametrize("visible", ["0", ""])
def test_a_gpu_that_cannot_be_used_is_reported(monkeypatch, capsys, visible):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    assert devices._best_device.__wrapped__() == "cpu"
    assert ("There is a GPU, but" in capsys.readouterr().err) == bool(visible)
    for name, cause in ("cuda", "built without CUDA"), ("mps", "Apple"), ("meta", "use auto, cpu or cuda"):
        with pytest.raises(fastsim.InputError, match=cause):
            devices.choose_device(name)


def test_torch_and_xgboost_start_no_threads_together_on_macos(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setattr(parts, "available_cpus", lambda: 8)
    assert parts.threads() == 2
    monkeypatch.setattr(sys, "platform", "darwin")
    with xgboost.config_context(nthread=2):
        parts.avoid_openmp_clash()
        assert (parts.threads(), torch.get_num_threads(), xgboost.get_config()["nthread"]) == (1, 1, 1)


def test_the_axes_of_very_wide_spectra_are_those_of_an_svd():
    rng = np.random.default_rng(0)
    centred = rng.standard_normal((20, 20)) * np.geomspace(1e6, 1, 20) @ rng.standard_normal((20, 3000))
    _, singular, expected = np.linalg.svd(centred, full_matrices=False)
    axes, rms = principal_axes(centred, 8)
    np.testing.assert_allclose(np.abs(expected[:8] @ axes), np.eye(8), atol=1e-8)
    np.testing.assert_allclose(rms, singular[:8] / np.sqrt(20))


def test_sample_on_a_full_disk_and_when_cancelled(global_data, global_model, tmp_path):
    words = "learners", "sample", global_model.path, global_data.path, "--row", 1, "--samples", 10**7, "-o", "c"
    with subprocess.Popen(command(*words), cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        wait_for((tmp_path / "c/chain.h5").exists)
        process.send_signal(signal.SIGTERM)
        said = process.communicate()[1]
    assert (process.returncode, "continues" in said, "The chain so far is in c/chain.h5" in said) == (1, False, True)
    result = run(
        *words[:-1], "d", cwd=tmp_path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**6,) * 2)
    )
    assert (result.returncode, result.stderr.splitlines()[-1]) == (1, "error: [Errno 27] File too large: 'd/chain.h5'")
    assert not (tmp_path / "d").exists()
