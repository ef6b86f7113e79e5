"""Results know their parameters, print briefly and become tables."""

import numpy as np
import pytest

import fastsim
import learners


def test_tables_hold_each_value_under_its_name(global_data, global_model):
    spectra = global_data["spectrum"][:40]
    estimates, posterior = global_model.predict(spectra), global_model.posterior(spectra)
    scores = learners.evaluate(global_model)
    assert estimates.to_dataframe().loc[7, "T_z0"] == estimates[7, 2]
    assert posterior.to_dataframe().loc[(7, "T_z0"), "high95"] == posterior.quantile(0.975)[7, 2]
    assert scores.to_dataframe().loc["T_z0", "r2"] == scores.r2[2]
    assert global_data.to_dataframe().loc[7, "T_z0"] == global_data["params"][7, 2]
    for result in estimates, posterior, scores, global_model, global_data:
        assert result.parameter_names[2] == "T_z0" and len(repr(result)) < 400


def test_a_saved_chain_loads_and_is_drawn(global_data, tmp_path):
    chain = learners.sample(global_data.recipe, global_data["spectrum"][0], samples=50, save=tmp_path / "chain.h5")
    loaded = learners.load_chain(tmp_path)
    assert loaded.as_dict() == chain.as_dict() and loaded.recipe == chain.recipe
    np.testing.assert_array_equal(loaded.to_dataframe()["T_z0"], chain.samples[:, 2])
    assert r"$z_{0,T}$" in [axes.get_xlabel().split("\n")[0] for axes in learners.plot_corner(loaded).axes]
    assert learners.plot_signal(loaded, tmp_path / "signal.pdf").axes and (tmp_path / "signal.pdf").exists()
    with pytest.raises(fastsim.InputError, match="not written by learners sample"):
        learners.load_chain(global_data.path / "dataset.h5")


def test_features_are_what_the_learner_answers(global_data, global_model, built_in_data, forest_model):
    sightlines = built_in_data["noisy_absorption"][:30].reshape(3, 10, -1)
    for model, observed in (global_model, global_data["spectrum"][:3]), (forest_model, sightlines):
        scaled = model.learner.predict(model.features(observed)).mean()
        np.testing.assert_allclose(model.prior.unscaled(scaled), model.predict(observed))


@pytest.mark.parametrize(
    ("model", "settings", "cause"),
    [
        ("posterior", {"steps": 2.5}, "steps"),
        ("posterior", {"width": True}, "width"),
        ("posterior", {"learning_rate": float("nan")}, "learning_rate"),
        ("posterior", {"stpes": 5}, "did you mean steps"),
        ("xgboost", {"rounds": "many"}, "rounds"),
        ("paper-gpr", {"optimise": "perhaps"}, "optimise"),
    ],
)
def test_a_bad_setting_is_named_before_any_work(global_data, tmp_path, model, settings, cause):
    with pytest.raises(fastsim.InputError, match=cause):
        learners.fit(global_data, tmp_path / "m", model, settings=settings)
    assert not (tmp_path / "m").exists()
