"""Several models side by side. Each is fitted in a process of its own, which gives its true peak memory."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fastsim
from learners.evaluation import Scores, evaluate
from learners.fitting import fit, plan_fit
from learners.loader import DEFAULT_MEMORY, DataSource, as_dataset
from learners.model import load
from learners.models import MODELS


@dataclass(frozen=True)
class Result:
    model: str
    rows: int
    scores: Scores
    seconds: float  # of the fit
    peak_bytes: int  # of the whole process that fitted it

    def as_dict(self) -> dict[str, Any]:
        return {
            name: getattr(self, name) for name in ("model", "rows", "seconds", "peak_bytes")
        } | self.scores.as_dict()


def measured_fit(
    data: fastsim.Dataset,
    folder: Path,
    model: str,
    test: DataSource | None = None,
    rows: int | None = None,
    **options: Any,
) -> Result:
    """Fit in a new process, unless the folder already holds this model, and score the result."""
    call = {"data": str(data.path), "out": str(folder), "model": model, "rows": rows, "quiet": True, **options}
    done = subprocess.run(
        [sys.executable, "-P", "-m", __name__], input=json.dumps(call), text=True, stdout=subprocess.PIPE, check=False
    )
    if done.returncode == 2:
        raise fastsim.InputError(done.stdout.strip())
    if done.returncode:
        raise fastsim.RunError(f"the fit of {model} failed with status {done.returncode}")
    fitted = load(folder)
    return Result(
        model,
        rows or len(data),
        evaluate(fitted, test, fresh_noise=True),
        fitted.card["seconds"],
        fitted.card["peak_bytes"],
    )


def compare(
    data: DataSource,
    out: str | os.PathLike[str],
    models: Sequence[str] | None = None,
    *,
    rows: Sequence[int] = (),
    test: DataSource | None = None,
    memory: int | str = DEFAULT_MEMORY,
    seed: int = 0,
    device: str = "auto",
    settings: Mapping[str, Any] | None = None,
) -> list[Result]:
    """Fit each model to the dataset, or to its first `rows` for each of those, into subfolders of `out`.

    By default all models that stream are compared. One that does not fit the memory budget is skipped.
    """
    data, options, todo = as_dataset(data), {"memory": memory, "seed": seed, "device": device}, []
    for model in models or [name for name, method in MODELS[data.recipe.probe].items() if not method.published]:
        for count in rows or [len(data)]:
            try:
                plan = plan_fit(data, model, memory, seed, device, count, settings or {})
                if test is not None:
                    plan.model.check_fits(as_dataset(test), fresh_noise=True)
                todo.append((plan.model.name, count))
            except fastsim.OverBudgetError as reason:
                fastsim.say(f"Skipping {model}: {reason}")
    if not todo:
        raise fastsim.InputError("no model fits the memory budget")
    results = []
    for model, count in todo:
        fastsim.say(f"Fitting {model} to {count:,} rows.")
        results.append(
            measured_fit(data, Path(out, f"{model}-{count}"), model, test, count, settings=settings, **options)
        )
    return results


if __name__ == "__main__":
    try:
        fit(**json.load(sys.stdin))
    except fastsim.InputError as error:
        print(error)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(1)
