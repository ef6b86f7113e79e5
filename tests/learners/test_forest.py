import numpy as np
import pytest

import fastsim
import learners
from learners.forest.reproduction.published import TEST_POINTS, paper_e
from learners.forest.sloped_prior import SlopedPosterior, ceiling_table
from learners.forest.statistics import LEVELS
from learners.model import Model
from learners.posterior import Mixture
from tests.helpers import IDEAL_SKA, make


def noise(model, sightlines, seed=5):
    instrument = fastsim.ForestInstrument(model.recipe, model.axes["frequency_mhz"])
    return instrument.observe(np.zeros((sightlines, model.recipe.channels)), seed)


def test_the_default_does_not_see_the_continuum(built_in_data, forest_model):
    absorption = built_in_data["noisy_absorption"][built_in_data["held_out"][:] == 1][:100].reshape(10, 10, -1)
    logs = np.log(built_in_data["frequency_mhz"] / 147)
    in_mjy = (1 - absorption) * 64.2 * np.exp(-0.9 * logs + 0.3 * logs**2)
    np.testing.assert_allclose(forest_model.predict(1 - in_mjy), forest_model.predict(absorption), atol=0.02)


def test_the_order_of_sightlines_does_not_matter_and_1_to_50_are_taken(forest_model):
    observation = noise(forest_model, 51)
    np.testing.assert_allclose(
        forest_model.predict(observation[:50]), forest_model.predict(observation[49::-1]), atol=1e-3
    )
    assert forest_model.predict(observation[0]).shape == (1, 2)
    with pytest.raises(fastsim.InputError, match="1 to 50"):
        forest_model.predict(observation)


def test_pure_noise_gives_a_limit_inside_the_prior(forest_model):
    x_hi, log_fx = forest_model.posterior(noise(forest_model, 10)).sample(4000)[0].T
    assert np.mean((x_hi > 0.3) & (log_fx < -2)) < 0.03
    assert x_hi.std() > 0.15
    assert (x_hi <= forest_model.prior.ceiling.function(log_fx) + 1e-3).all()


def test_shuffled_labels_give_the_prior(tmp_path, monkeypatch):
    data = make("forest", tmp_path / "d", 12_000, **IDEAL_SKA | {"channels": 256, "group_size": 2})
    examples, rng = Model.examples, np.random.default_rng(0)
    monkeypatch.setattr(Model, "examples", lambda *given: ((x, rng.permutation(y)) for x, y in examples(*given)))
    model = learners.fit(data, tmp_path / "m", settings={"steps": 80, "width": 32, "batch": 128})
    draws = model.posterior(data["noisy_absorption"][:40].reshape(20, 2, -1)).sample(2000)
    np.testing.assert_allclose(draws.std(axis=1).mean(axis=0), data["params"][:].std(axis=0), rtol=0.1)


def test_a_unit_gaussian_is_the_sloped_prior():
    ceiling = ceiling_table(fastsim.load_recipe("forest").prior)
    prior = SlopedPosterior(
        np.ones((1, 1)), np.zeros((1, 1, 2)), np.ones((1, 1, 2)), None, bounded=True, ceiling=ceiling
    )
    grid = np.stack(np.meshgrid(*[(np.arange(300) + 0.5) / 300] * 2), axis=-1).reshape(-1, 2)
    grid = grid[grid[:, 0] < np.interp(grid[:, 1], np.linspace(0, 1, len(ceiling)), ceiling)]
    assert np.exp(prior.log_density(grid[None])).sum() / 300**2 == pytest.approx(1, abs=0.005)
    draws = prior.sample(100_000)[0]
    np.testing.assert_allclose(prior.mean()[0], draws.mean(axis=0), atol=0.005)
    np.testing.assert_allclose(prior.quantile(0.95)[0], np.quantile(draws, 0.95, axis=0), atol=0.01)


def test_joint_credibility_of_a_gaussian():
    gaussian = Mixture.gaussian(np.zeros((1, 2)), np.ones((1, 2)))
    assert gaussian.credibility(np.array([[1.0, 1.0]])) == pytest.approx(1 - np.exp(-1), abs=0.02)


def test_posterior_e_follows_its_definition(forest_model, tmp_path):
    points = {"x_hi": [0.2, 0.7], "log_fx": [-3, -2]}
    test = make("forest", tmp_path, 200, seed=3, params=points, **IDEAL_SKA)
    density = forest_model.posterior(test["noisy_absorption"][:].reshape(20, 10, -1)).log_density(test["params"][::10])
    assert learners.evaluate(forest_model, test).posterior_e == pytest.approx(
        100 * 0.05 * 0.2 * np.exp(density.mean()), rel=0.02
    )
    assert learners.evaluate(forest_model, test, sightlines=3).observations == 60


def test_the_papers_e_of_gaussians():
    samples = TEST_POINTS[:, None] + np.random.default_rng(0).normal(0, [0.05, 0.2], (5, 20_000, 2))
    assert paper_e(samples) == pytest.approx(100 / (2 * np.pi), rel=0.08)


def test_level_counts_against_a_direct_count(built_in_data, forest_model):
    spectra, encoder = built_in_data["noisy_absorption"][::500], forest_model.encoder
    counts = encoder._level_counts(spectra).reshape(len(spectra), -1, len(LEVELS))
    for scale, width in enumerate((1, 4, 16)):
        windows = np.lib.stride_tricks.sliding_window_view(spectra, width, axis=1)[:, :: max(1, width // 2)]
        z = windows.sum(axis=2) / width**0.5 / built_in_data["noise_rms"].mean()
        np.testing.assert_allclose(counts[:, scale], (z[..., None] >= LEVELS).sum(axis=1), atol=1)


def test_fresh_noise_is_new_in_each_pass_and_has_the_level_asked_for(built_in_data):
    loader = learners.FreshNoiseLoader(
        built_in_data, ["absorption"], {"telescope": "uGMRT", "hours": 500}, shuffle=False
    )
    first, second = (
        batch["noisy_absorption"] - batch["absorption"] for batch in (next(iter(loader)) for _ in range(2))
    )
    assert first.std() == pytest.approx(0.00377 / 2**0.5, rel=0.08)
    assert abs(np.corrcoef(first.ravel(), second.ravel())[0, 1]) < 0.005


def test_a_model_for_another_telescope_refuses_the_stored_noise(built_in_data, tmp_path):
    model = learners.fit(built_in_data, tmp_path, "b1", settings={"telescope": "uGMRT", "rounds": 2})
    assert model.recipe.telescope == "uGMRT"
    assert learners.evaluate(model).observations == 60
    with pytest.raises(fastsim.InputError, match="telescope"):
        learners.evaluate(model, built_in_data)


def test_emcee_and_the_grid_agree_on_the_power_likelihood(built_in_data, tmp_path):
    model = learners.fit(built_in_data, tmp_path, "a2")
    row = np.abs(built_in_data["params"][:] - (0.5, -2)).sum(axis=1).argmin()
    features = model.encoder.encode({"noisy_absorption": built_in_data["noisy_absorption"][row : row + 10]}, 10)
    chain, grid = model.learner.sample(features[0], 0, steps=1500), model.learner.predict(features).sample(20_000)[0]
    np.testing.assert_allclose(np.median(chain, axis=0), np.median(grid, axis=0), atol=0.04)


def test_held_out_skewers_of_the_training_boxes_are_not_scored(built_in_data, forest_model, tmp_path):
    same_boxes = make("forest", tmp_path, 400, seed=built_in_data.seed, **IDEAL_SKA | {"igm__test_boxes": 0})
    with pytest.raises(fastsim.InputError, match="not independent"):
        learners.evaluate(forest_model, same_boxes)


def test_rows_that_repeat_their_skewers_neither_calibrate_nor_tune(tmp_path, capsys):
    data = make("forest", tmp_path / "data", 500, **IDEAL_SKA | {"igm__sightlines": 50})
    for refused in (lambda: learners.fit(data, tmp_path / "default"), lambda: learners.tune(data, "b1")):
        with pytest.raises(fastsim.InputError, match="repeat their skewers"):
            refused()
    learners.fit(data, tmp_path / "b1", "b1", settings={"rounds": 1, "mean_flux": True})
    assert "mean_flux adds nothing" in capsys.readouterr().err
