"""Randomised search over a learner's settings."""

import os
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fastsim.errors import InputError, OverBudgetError, RunError
from fastsim.progress import Progress, say
from learners.data.loader import DEFAULT_MEMORY, DataSource
from learners.inference import DEFAULT_MODEL
from learners.parts import point_estimate
from learners.workflows.fitting import encoded, plan_fit

_SCORED_ONE_IN = 5  # of the training rows
_MOST_TRIALS = 10_000


@dataclass(frozen=True)
class Trial:
    """The `settings` that one trial of `tune` changed, and its `r2`, as the mean over the parameters."""

    settings: dict[str, Any]
    r2: float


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
    """Search at random for a model's best settings.

    Trials are scored on a fifth of the training rows, so the held-out rows stay unseen. One has the default settings.

    Parameters
    ----------
    data, model, memory, seed, device, rows, quiet
        As for `fit`.
    trials : int
    settings : mapping, optional
        These stay fixed.
    scratch : path, optional
        The folder for temporary files.

    Returns
    -------
    list of Trial
        From best to worst. Give the first one's `settings` to `fit`.

    Examples
    --------
    >>> data = fastsim.generate("global", "data/sky", 2000, settings={"channels": 64})
    >>> best, *others = learners.tune(data, "gp", trials=3, rows=500)
    >>> all(best.r2 >= trial.r2 for trial in others)
    True
    """
    if not 1 <= trials <= _MOST_TRIALS:
        raise InputError(f"trials must be from 1 to {_MOST_TRIALS:,}")
    fixed, rng, results = dict(settings or {}), np.random.default_rng(seed), []
    plan = plan_fit(data, model, memory, seed, device, rows, fixed)
    plan.model.encoder.check_rows_can_be_set_aside(plan.loader.data)
    learner = plan.model.learner
    search = {key: ends for key, ends in learner.search.items() if key not in map(str.casefold, fixed)}
    with (
        tempfile.TemporaryDirectory(dir=scratch) as folder,
        encoded(plan, Path(folder), quiet) as (examples, training),
        Progress("Tuning", trials, "trials", quiet=quiet) as progress,
    ):
        aside, rest = examples.set_aside(_SCORED_ONE_IN)
        features, truth = learner.observations(aside)
        for number in range(trials):
            drawn = {key: _draw(rng, *ends) for key, ends in search.items()} if number else {}
            trial = type(learner)(learner.recipe, learner.axes, dict(learner.settings) | drawn)
            try:
                trial.check(len(examples), training.memory_bytes)
                trial.fit(rest, replace(training, quiet=True, checkpoint=Path(folder, f"trial-{number}")))
                error = np.mean((point_estimate(trial.predict(features)) - truth) ** 2, axis=0)
                varies = np.ptp(truth, axis=0) > 0
                results.append(Trial(fixed | drawn, float(np.mean(1 - error[varies] / truth.var(axis=0)[varies]))))
            except (RunError, OverBudgetError) as reason:
                say(f"Skipping {drawn}: {reason}")
            progress.advance(1)
    if not results:
        raise RunError("every trial failed")
    return sorted(results, key=lambda trial: -trial.r2)
