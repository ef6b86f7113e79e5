"""Randomised search over a learner's settings."""

import os
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import fastsim
from learners.fitting import encoded, plan_fit
from learners.loader import DEFAULT_MEMORY, DataSource
from learners.model import point_estimate
from learners.models import DEFAULT_MODEL


@dataclass(frozen=True)
class Trial:
    settings: dict[str, Any]
    r2: float  # mean over the parameters


def _draw(rng: np.random.Generator, low: float, high: float) -> float:
    value = np.exp(rng.uniform(np.log(low), np.log(high)))
    return round(value) if isinstance(low, int) else float(f"{value:.3g}")


def tune(
    data: DataSource,
    model: str = DEFAULT_MODEL,
    *,
    trials: int = 12,
    memory: int | str = DEFAULT_MEMORY,
    seed: int = 0,
    device: str = "auto",
    rows: int | None = None,
    settings: Mapping[str, Any] | None = None,
    scratch: str | os.PathLike[str] | None = None,
    quiet: bool = False,
) -> list[Trial]:
    """Trials from best to worst; one has the default settings. Those in `settings` stay fixed.

    Trials are scored on a fifth of the training rows, so the held-out rows stay unseen.
    """
    if not 1 <= trials <= 10_000:
        raise fastsim.InputError("trials must be from 1 to 10,000")
    fixed, rng, results = dict(settings or {}), np.random.default_rng(seed), []
    plan = plan_fit(data, model, memory, seed, device, rows, fixed)
    learner = plan.model.learner
    search = {key: ends for key, ends in learner.search.items() if key not in map(str.casefold, fixed)}
    with (
        tempfile.TemporaryDirectory(dir=scratch) as folder,
        encoded(plan, Path(folder), quiet) as (examples, training),
        fastsim.Progress("Tuning", trials, "trials", quiet=quiet) as progress,
    ):
        aside, rest = examples.set_aside(5)
        features, unit = learner.observations(aside)
        for number in range(trials):
            drawn = {key: _draw(rng, *ends) for key, ends in search.items()} if number else {}
            trial = type(learner)(learner.recipe, learner.axes, learner.settings | drawn)
            try:
                trial.check(len(examples), training.memory_bytes)
                trial.fit(rest, replace(training, quiet=True, checkpoint=Path(folder, f"trial-{number}")))
                error = np.mean((point_estimate(trial.predict(features)) - unit) ** 2, axis=0)
                varies = np.ptp(unit, axis=0) > 0
                results.append(Trial(fixed | drawn, float(np.mean(1 - error[varies] / unit.var(axis=0)[varies]))))
            except (fastsim.RunError, fastsim.OverBudgetError) as reason:
                fastsim.say(f"Skipping {drawn}: {reason}")
            progress.advance(1)
    if not results:
        raise fastsim.RunError("every trial failed")
    return sorted(results, key=lambda trial: -trial.r2)
