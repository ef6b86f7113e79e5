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
    ("probe", "name"), [(probe, name) for probe, names in learners.MODELS.items() for name in names]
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


def test_predict_command(race, datasets, tmp_path):
    model = learners.fit(datasets["global"], tmp_path / "model", settings={"steps": 100}, quiet=True)
    np.save(tmp_path / "sky.npy", datasets["global"]["spectrum"][0])
    result = race(lambda: run("learners", "predict", model.path, "sky.npy", cwd=tmp_path), arithmetic, rounds=3)
    assert "J_z0" in result.stdout
