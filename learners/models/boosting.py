"""Gradient-boosted trees, fed through XGBoost's iterator."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import xgboost

from fastsim.progress import Progress, say
from fastsim.recipes.settings import Settings
from learners.data.examples import Examples
from learners.parts import Learner, Positive, Size, Training, threads

_BLOCK_ROWS = 2**15


class _Feed(xgboost.DataIter):
    def __init__(self, examples: Examples) -> None:
        super().__init__()
        self.examples = examples
        self.reset()

    def reset(self) -> None:
        self.blocks = self.examples.blocks(_BLOCK_ROWS)

    def next(self, input_data: Callable) -> bool:
        block = next(self.blocks, None)
        if block:
            input_data(data=np.ascontiguousarray(block[0]), label=np.ascontiguousarray(block[1]))
        return bool(block)


class _Report(xgboost.callback.TrainingCallback):
    def __init__(self, progress: Progress) -> None:
        self.progress = progress

    def after_iteration(self, model: object, epoch: int, evals_log: object) -> bool:
        self.progress.advance(1)
        return False


def _device(wanted: str) -> str:
    if wanted in ("auto", "cpu"):
        return "cpu"
    if not xgboost.build_info()["USE_CUDA"]:
        say("The trees grow on the CPU. For the GPU, install the package xgboost in place of xgboost-cpu.")
        return "cpu"
    return wanted


class BoostingSettings(Settings):
    rounds: Size = 250
    depth: Size = 7
    learning_rate: Positive = 0.12


class BoostedTrees(Learner):
    settings: BoostingSettings
    search = {"rounds": (50, 500), "depth": (3, 10), "learning_rate": (0.03, 0.4)}

    def fit(self, examples: Examples, training: Training) -> None:
        # XGBoost holds each row's binned features twice, and its label, gradients and prediction for each target.
        affordable = training.memory_bytes // (2 * examples.features + 32 * examples.targets + 32)
        if affordable < len(examples):
            say(f"Using {affordable:,} of the {len(examples):,} training examples; a larger --memory uses more.")
            examples = examples.part(0, affordable)
        options: dict[str, object] = {
            "max_depth": self.settings.depth,
            "eta": self.settings.learning_rate,
            "seed": training.seed,
        }
        options |= {"nthread": threads(), "device": _device(training.device)}
        with Progress("Boosting", self.settings.rounds, "rounds", quiet=training.quiet) as progress:
            data = xgboost.QuantileDMatrix(_Feed(examples), nthread=threads())
            booster = xgboost.train(options, data, self.settings.rounds, callbacks=[_Report(progress)])
        self.state = {"booster": np.frombuffer(booster.save_raw("ubj"), np.uint8)}

    @cached_property
    def booster(self) -> xgboost.Booster:
        return xgboost.Booster({"device": "cpu", "nthread": threads()}, model_file=bytearray(self.state["booster"]))

    def predict(self, features: np.ndarray) -> np.ndarray:
        return self.booster.inplace_predict(features.astype(np.float32)).reshape(len(features), -1)
