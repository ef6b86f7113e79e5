"""From a dataset to a saved model."""

import os
import re
import resource
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import fastsim
from learners.examples import Examples
from learners.forest.grid import gas_models
from learners.loader import DEFAULT_MEMORY, DataSource, Loader, as_dataset, memory_bytes
from learners.model import Model, load, parameter_ranges
from learners.models import DEFAULT_MODEL, MODELS, Method
from learners.parts import Training, threads
from learners.storage import CARD, digest, own_files, table_digest

_FEWEST_EXAMPLES = 20
_GUARD_ROWS = 10_000
_LIBRARIES = ("fastsim21", "numpy", "scipy", "torch", "scikit-learn", "xgboost", "xgboost-cpu")


def _versions() -> dict[str, str]:
    versions = {}
    for library in _LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[library] = version(library)
    return versions


def _checked_settings(method: Method, given: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """The encoder's name, and every setting of it and of the learner."""
    given = dict(given)
    encoder = fastsim.known_name(str(given.pop("encoder", next(iter(method.encoders)))), method.encoders, "encoder")
    settings = method.encoder_class(encoder).defaults | method.learner_class().defaults
    settings |= {key: value for key, value in method.settings.items() if key in settings}
    for key, value in given.items():
        default = settings[key := fastsim.known_name(key, settings | {"encoder": None}, "setting")]
        value = value.item() if isinstance(value, np.generic) else value
        if choices := method.encoder_class(encoder).choices.get(key):
            wanted, fits = " or ".join(choices), value in choices
        elif isinstance(default, str | bool):
            wanted, fits = f"like {default!r}", type(value) is type(default)
        elif isinstance(default, float):
            wanted, fits = "a number of 0 or more", type(value) in (int, float) and 0 <= value < np.inf
        else:
            wanted, fits = "a whole number above 0", type(value) is int and value > 0
        if not fits:
            raise fastsim.InputError(f"the setting {key} must be {wanted}, not {value!r}")
        settings[key] = value
    return encoder, settings


def _check_folder(folder: Path) -> None:
    if folder.exists() and (
        not folder.is_dir() or (set(folder.iterdir()) - set(own_files(folder)) and not (folder / CARD).exists())
    ):
        raise fastsim.InputError(f"{folder} holds other things; choose a new or empty folder for the model")


def _narrowed_priors(data: fastsim.Dataset) -> dict[str, tuple[float, float]]:
    """A model must not claim a prior that its rows do not span. A parameter that never varies is fixed."""
    narrowed = {}
    for name, (least, most) in parameter_ranges(data).items():
        low, high = data.recipe.priors[name]
        if most - least < 0.8 * (high - low):
            margin = 0.05 * (most - least)
            narrowed[f"priors.{name}"] = (
                (max(low, least - margin), min(high, most + margin)) if margin else (least, most)
            )
    return narrowed


@dataclass(frozen=True)
class Plan:
    """A checked request for a fit."""

    model: Model  # not yet fitted
    loader: Loader
    training_rows: int
    memory_bytes: int
    device: str


def plan_fit(
    source: DataSource,
    model: str,
    memory: int | str,
    seed: int,
    device: str,
    rows: int | None,
    given: Mapping[str, Any],
) -> Plan:
    data, budget = as_dataset(source), memory_bytes(memory)
    name = fastsim.known_name(model, MODELS[data.recipe.probe], f"model for the {data.recipe.probe} probe:")
    keys = fastsim.ForestInstrument.KEYS if data.recipe.probe == "forest" else ()
    instrument = {key: value for key, value in given.items() if key.casefold() in keys}
    recipe, axes = fastsim.load_recipe(data.recipe, instrument | _narrowed_priors(data)), dict(data.axes)
    if keys:
        axes |= gas_models(data, recipe)
    if instrument:
        axes["noise_rms"] = fastsim.ForestInstrument(recipe, axes["frequency_mhz"]).noise_rms
    given = {key: value for key, value in given.items() if key not in instrument}
    encoder, settings = _checked_settings(MODELS[recipe.probe][name].for_recipe(recipe), given)
    seed = fastsim.check_count("the seed", seed, 0, 2**32 - 1)
    rows = len(data) if rows is None else fastsim.check_count("rows", rows, 1, len(data))
    if rows < len(data) and (data.manifest.table or data.recipe.design == "hammersley"):
        raise fastsim.InputError(f"{data.path}: its rows are sorted, so its first {rows:,} do not cover the prior")
    if device not in ("auto", "cpu"):
        from learners.devices import choose_device

        choose_device(device)
    card: dict[str, Any] = {"model": name, "encoder": encoder, "settings": settings, "seed": seed}
    card["recipe"] = recipe.model_dump(mode="json", exclude_none=True)
    card |= {"fit_id": digest([card, data.manifest.identity, rows, budget]), "versions": _versions()}
    card["data"] = {
        "path": str(data.path),
        "identity": data.manifest.identity,
        "input_digest": data.manifest.input_digest,
        "seed": data.seed,
        "rows": rows,
        "table": table_digest(data),
    }
    unfitted = Model(card, axes)
    if unfitted.encoder.observation_rows > data.group_size:
        raise fastsim.InputError(f"sightlines cannot be more than the {data.group_size} of the dataset's groups")
    if not unfitted.parameter_names:
        raise fastsim.InputError(f"{data.path}: every parameter is fixed, so there is nothing to infer")
    loader = unfitted.loader(data, memory=budget, seed=seed, rows=rows)
    training_rows = round(loader.rows * (1 - 1 / data.recipe.held_out_every))
    if training_rows < _FEWEST_EXAMPLES * data.group_size:
        least = 2 * _FEWEST_EXAMPLES * data.group_size
        raise fastsim.InputError(f"{data.path}: {rows:,} rows are too few to fit; generate {least:,} or more")
    unfitted.learner.check(training_rows // data.group_size, budget)
    return Plan(unfitted, loader, training_rows, budget, device)


@contextmanager
def encoded(plan: Plan, folder: Path, quiet: bool) -> Iterator[tuple[Examples, Training]]:
    """Fit the model's encoder and encode the training rows, in a folder that holds the temporary files."""
    model = plan.model
    checkpoint = folder / f"checkpoint-{model.card['fit_id']}"
    training = Training(plan.memory_bytes, model.card["seed"], plan.device, quiet, checkpoint)
    with threadpool_limits(threads()), closing(Examples(folder, plan.memory_bytes)) as examples:
        model.encoder.fit(plan.loader, training)
        if not model.encoder.own_examples(plan.loader, training, examples):
            with fastsim.Progress("Reading", plan.training_rows, quiet=quiet) as progress:
                for features, unit in model.examples(plan.loader, rows := model.encoder.observation_rows):
                    examples.append(features, unit)
                    progress.advance(len(unit) * rows)
        yield examples, training


def _peak_bytes() -> int:
    """Linux carries ru_maxrss over from the parent process, so there its own figure is read."""
    status = Path("/proc/self/status")
    own = re.search(r"VmHWM:\s*(\d+)", status.read_text()) if status.exists() else None
    return 1024 * int(own[1]) if own else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def fit(
    data: DataSource,
    out: str | os.PathLike[str],
    model: str = DEFAULT_MODEL,
    *,
    memory: int | str = DEFAULT_MEMORY,
    seed: int = 0,
    device: str = "auto",
    rows: int | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    quiet: bool = False,
) -> Model:
    """Fit a model to a dataset's training rows, save it in the folder `out` and return it.

    `memory` bounds what is held of the data. `rows` limits the fit to the dataset's first rows. The same call
    again continues an interrupted fit, or returns the finished one; a different model is replaced only with
    `overwrite`.
    """
    started, folder = time.monotonic(), Path(out)
    plan = plan_fit(data, model, memory, seed, device, rows, settings or {})
    fitted, card = plan.model, plan.model.card
    if (folder / CARD).exists() and not overwrite:
        if (existing := load(folder)).card["fit_id"] != card["fit_id"]:
            raise fastsim.InputError(f"{folder} holds another model; choose another folder, or add --overwrite")
        if not quiet:
            fastsim.say(f"{folder} already holds this model.")
        return existing
    for key, (low, high) in _narrowed_priors(plan.loader.data).items() if not quiet else ():
        fastsim.say(f"The rows span only part of {key}, so the model assumes {low:g} to {high:g}.")
    _check_folder(folder)
    with fastsim.claimed(folder), encoded(plan, folder, quiet) as (examples, training):
        fitted.guard.fit(islice(plan.loader, max(1, _GUARD_ROWS // plan.loader.batch_rows)))
        fitted.learner.fit(examples, training)
        card["data"]["path_from_model"] = os.path.relpath(plan.loader.data.path, folder.absolute())
        card |= {"seconds": round(time.monotonic() - started, 1), "peak_bytes": _peak_bytes()}
        fitted.save(folder, fitted.learner.observations(examples.read(0, 64))[0])
    return fitted
