"""Each learner's fit, against a fixed amount of matrix arithmetic that stands for the machine's speed."""

import itertools

import numpy as np
import pytest

import learners
from tests.helpers import SMALL_IGM, make, run

MATRIX = np.random.default_rng(0).random((1000, 1000), np.float32)
STEPS = {"posterior": "steps", "paper-ann": "steps", "paper-moments": "steps", "b2": "unet_steps", "b3": "unet_steps"}
SHORT = {"xgboost": {"rounds": 5}, "paper-rfr": {"trees": 20}, "paper-gpr": {"optimise": False}, "b3": {"rounds": 5}}


def arithmetic():
    for _ in range(10):
        MATRIX @ MATRIX


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    return {
        "global": make("global", tmp_path_factory.mktemp("global"), 1500),
        "forest": make("forest", tmp_path_factory.mktemp("forest"), 3400, channels=512, **SMALL_IGM),
    }


@pytest.mark.parametrize(
    ("probe", "name"), [(probe, name) for probe, names in learners.list_models().items() for name in names]
)
def test_fit(race, timed, datasets, tmp_path, monkeypatch, probe, name):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    settings, turn = (
        SHORT.get(name, {}) | ({STEPS[name]: 100 if timed else 5} if name in STEPS else {}),
        itertools.count(),
    )
    rows = 300 if probe == "global" and not timed else None

    def fit():
        return learners.fit(datasets[probe], tmp_path / str(next(turn)), name, rows=rows, settings=settings, quiet=True)

    assert race(fit, arithmetic, rounds=2).name == name


@pytest.fixture(scope="module")
def models(datasets, tmp_path_factory, timed):
    settings = {} if timed else {"steps": 100}
    return {
        probe: learners.fit(data, tmp_path_factory.mktemp("model"), settings=settings, quiet=True)
        for probe, data in datasets.items()
    }


@pytest.mark.parametrize("probe", ["global", "forest"])
def test_predict_with_its_checks(race, datasets, models, probe):
    data = datasets[probe]
    observed = data["spectrum"][:200] if probe == "global" else data["noisy_absorption"][:].reshape(-1, 10, 512)
    assert len(race(lambda: models[probe].predict(observed), arithmetic, rounds=5)) == len(observed)


def test_mcmc(race, datasets, models):
    spectrum_k = datasets["global"]["spectrum"][0]
    chain = race(lambda: learners.sample(models["global"], spectrum_k), arithmetic, rounds=2)
    assert chain.converged


@pytest.mark.parametrize("words", ["predict MODEL sky.npy", "evaluate MODEL", "fit DATA --set steps=100 --overwrite"])
def test_command(race, datasets, models, tmp_path, words):
    np.save(tmp_path / "sky.npy", datasets["global"]["spectrum"][0])
    paths = {"MODEL": models["global"].path, "DATA": datasets["global"].path}
    result = race(
        lambda: run("learners", *(paths.get(w, w) for w in words.split()), cwd=tmp_path), arithmetic, rounds=3
    )
    assert "J_z0" in result.stdout
