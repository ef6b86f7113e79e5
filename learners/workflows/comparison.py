"""Several models side by side. Each is fitted in a process of its own, which gives its true peak memory."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fastsim.errors import InputError, OverBudgetError, RunError
from fastsim.progress import say
from fastsim.store.dataset import Dataset
from learners.data.loader import DEFAULT_MEMORY, DataSource, as_dataset
from learners.loading import load
from learners.registry import inference_for
from learners.workflows.evaluation import Scores, evaluate
from learners.workflows.fitting import fit, plan_fit


@dataclass(frozen=True)
class MeasuredFit:
    """One `model` fitted to some `rows`: its `scores`, its `seconds`, and the `peak_bytes` of its whole process."""

    model: str
    rows: int
    scores: Scores
    seconds: float
    peak_bytes: int

    def as_dict(self) -> dict[str, Any]:
        """As `learners compare --json` prints it."""
        return {
            name: getattr(self, name) for name in ("model", "rows", "seconds", "peak_bytes")
        } | self.scores.as_dict()


def measured_fit(
    data: Dataset,
    folder: Path,
    model: str,
    test: DataSource | None = None,
    rows: int | None = None,
    **options: Any,
) -> MeasuredFit:
    """Fit in a new process, unless the folder already holds this model, and score the result."""
    call = {"data": str(data.path), "out": str(folder), "model": model, "rows": rows, "quiet": True, **options}
    done = subprocess.run(
        [sys.executable, "-P", "-m", __name__], input=json.dumps(call), text=True, stdout=subprocess.PIPE, check=False
    )
    if done.returncode == 2:
        raise InputError(done.stdout.strip())
    if done.returncode:
        raise RunError(f"the fit of {model} failed with status {done.returncode}")
    fitted = load(folder)
    return MeasuredFit(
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
) -> list[MeasuredFit]:
    """Fit several models to one dataset, each in a process of its own, and score them.

    A model that does not fit the memory budget is skipped.

    Parameters
    ----------
    data : Dataset or path
    out : path
        Each model goes into a subfolder of this.
    models : sequence of str, optional
        By default all that stream.
    rows : sequence of int
        Fit each model to the dataset's first rows, for each of these numbers. By default to all.
    test : Dataset or path, optional
        Score on this, and not on the held-out rows.
    memory, seed, device, settings
        As for `fit`.

    Returns
    -------
    list of MeasuredFit

    Examples
    --------
    >>> data = fastsim.generate("global", "data/sky", 2000, settings={"channels": 64})
    >>> [(fit.model, fit.rows) for fit in learners.compare(data, "models/compared", ["gp"], rows=[300, 600])]
    [('gp', 300), ('gp', 600)]
    """
    data, options, todo = as_dataset(data), {"memory": memory, "seed": seed, "device": device}, []
    methods = inference_for(data.recipe.probe).methods
    for model in models or [name for name, method in methods.items() if not method.published]:
        for count in rows or [len(data)]:
            try:
                plan = plan_fit(data, model, memory, seed, device, count, settings or {})
                if test is not None:
                    plan.model.check_fits(as_dataset(test), fresh_noise=True)
                todo.append((plan.model.name, count))
            except OverBudgetError as reason:
                say(f"Skipping {model}: {reason}")
    if not todo:
        raise InputError("no model fits the memory budget")
    results = []
    for model, count in todo:
        say(f"Fitting {model} to {count:,} rows.")
        results.append(
            measured_fit(data, Path(out, f"{model}-{count}"), model, test, count, settings=settings, **options)
        )
    return results


if __name__ == "__main__":
    try:
        fit(**json.load(sys.stdin))
    except InputError as error:
        print(error)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(1)
