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

from fastsim.errors import InputError, check_count
from fastsim.files import claimed
from fastsim.names import known_name, spelt_as
from fastsim.progress import Progress, say
from fastsim.store.dataset import Dataset
from learners.data.examples import Examples
from learners.data.loader import DEFAULT_MEMORY, DataSource, Loader, as_dataset, memory_bytes, spanned_ranges
from learners.inference import DEFAULT_MODEL, Method
from learners.loading import assembled, load, save
from learners.model import Model
from learners.parts import Training, threads
from learners.registry import inference_for
from learners.storage import CARD, digest, own_files, table_digest

_FEWEST_EXAMPLES = 20
_GUARD_ROWS = 10_000
_SAVED_FROM_ROWS = 64  # examples, among which some are sure to be observations
_WHOLE_PRIOR = 0.8  # rows that span this much of a prior are taken to fill it
_NARROWED_MARGIN = 0.05  # of what they span, on each side
_RESERVED_ONE_IN = 10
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
    wanted = given.pop(spelt_as("encoder", given) or "", next(iter(method.encoders)))
    encoder = known_name(str(wanted), method.encoders, "encoder")
    kinds = method.encoder_class(encoder).settings_class(), method.learner_class().settings_class()
    keys = [*(key for kind in kinds for key in kind.model_fields), "encoder"]
    values = {**method.settings, **{known_name(key, keys, "setting"): value for key, value in given.items()}}
    checked = (
        kind.checked({key: values[key] for key in kind.model_fields if key in values}, "settings") for kind in kinds
    )
    return encoder, {key: value for settings in checked for key, value in settings}


def _check_folder(folder: Path) -> None:
    if not folder.exists() or (folder / CARD).exists():
        return
    if not folder.is_dir() or set(folder.iterdir()) - set(own_files(folder)):
        raise InputError(f"{folder} holds other things; choose a new or empty folder for the model")


def _narrowed_priors(data: Dataset) -> dict[str, tuple[float, float]]:
    """A model must not claim a prior that its rows do not span. A parameter that never varies is fixed."""
    narrowed = {}
    for name, (least, most) in spanned_ranges(data).items():
        low, high = data.recipe.priors[name]
        if most - least < _WHOLE_PRIOR * (high - low):
            margin = _NARROWED_MARGIN * (most - least)
            ends = (max(low, least - margin), min(high, most + margin)) if margin else (least, most)
            narrowed[f"priors.{name}"] = ends
    return narrowed


@dataclass(frozen=True)
class Plan:
    """A checked request for a fit."""

    model: Model  # not yet fitted
    loader: Loader
    training_rows: int
    memory_bytes: int
    device: str


def _unfitted(data: Dataset, model: str, seed: int, rows: int, budget: int, given: Mapping[str, Any]) -> Model:
    inference = inference_for(data.recipe.probe)
    name = known_name(model, inference.methods, f"model for the {data.recipe.probe} probe:")
    of_recipe = {key: value for key, value in given.items() if spelt_as(key, inference.recipe_keys)}
    recipe = data.recipe.changed(of_recipe | _narrowed_priors(data))
    if not recipe.prior.free_names:
        raise InputError(f"{data.path}: every parameter is fixed, so there is nothing to infer")
    of_parts = {key: value for key, value in given.items() if key not in of_recipe}
    encoder, settings = _checked_settings(inference.method(name, recipe), of_parts)
    card: dict[str, Any] = {"model": name, "encoder": encoder, "settings": settings, "seed": seed}
    card["recipe"] = recipe.model_dump(mode="json", exclude_none=True)
    card |= {"fit_id": digest([card, data.manifest.identity, rows, budget]), "versions": _versions()}
    card["data"] = {
        "path": str(data.path),
        "identity": data.manifest.identity,
        "input_digest": data.manifest.input_digest,
        "code_digest": data.manifest.code_digest,
        "seed": data.seed,
        "rows": rows,
        "table": table_digest(data),
    }
    return assembled(card, inference.axes(data, recipe))


def plan_fit(
    source: DataSource,
    model: str,
    memory: int | str,
    seed: int,
    device: str,
    rows: int | None,
    given: Mapping[str, Any],
) -> Plan:
    data, budget, seed = as_dataset(source), memory_bytes(memory), check_count("the seed", seed, 0, 2**32 - 1)
    rows = len(data) if rows is None else check_count("rows", rows, 1, len(data))
    if rows < len(data) and (data.manifest.table or data.recipe.design == "hammersley"):
        raise InputError(f"{data.path}: its rows are sorted, so its first {rows:,} do not cover the prior")
    unfitted = _unfitted(data, model, seed, rows, budget, given)
    if device not in ("auto", "cpu"):
        from learners.models.devices import choose_device

        choose_device(device)
    if unfitted.encoder.observation_rows > data.group_size:
        raise InputError(f"sightlines cannot be more than the {data.group_size} of the dataset's groups")
    if not inference_for(data.recipe.probe).methods[unfitted.name].published:  # ours calibrate their error bars
        unfitted.encoder.check_rows_can_be_set_aside(data)
    loader = unfitted.encoder.loader(data, memory=budget, seed=seed, rows=rows)
    training_rows = round(loader.rows * (1 - 1 / data.recipe.held_out_every))
    if training_rows < _FEWEST_EXAMPLES * data.group_size:
        least = 2 * _FEWEST_EXAMPLES * data.group_size
        raise InputError(f"{data.path}: {rows:,} rows are too few to fit; generate {least:,} or more")
    unfitted.learner.check(training_rows // data.group_size, budget)
    return Plan(unfitted, loader, training_rows, budget, device)


def _is_reserved(values: np.ndarray) -> np.ndarray:
    """Picks one in _RESERVED_ONE_IN of (rows, values), as by chance, but equal rows always alike."""
    weights = np.random.default_rng(0).integers(2**64, size=values.shape[1], dtype=np.uint64) | np.uint64(1)
    mixed = (np.ascontiguousarray(values, np.float32).view(np.uint32) * weights).sum(axis=1)
    return (mixed >> np.uint64(32)) % _RESERVED_ONE_IN == 0


def _encode_rows(plan: Plan, examples: Examples, quiet: bool) -> None:
    """Where rows repeat each other, a first pass takes those that calibrate, so that training has none like them."""
    model, rows_each = plan.model, plan.model.encoder.observation_rows
    repeated = [model.parameter_names.index(name) for name in model.encoder.repeated_parameters(plan.loader.data)]
    with Progress("Reading", plan.training_rows, quiet=quiet) as progress:
        for wants_reserved in (True, False) if repeated else (False,):
            examples.reserved = len(examples)
            for features, truth in model.examples(plan.loader, rows_each):
                taken = _is_reserved(truth[:, repeated]) == wants_reserved if repeated else slice(None)
                examples.append(features[taken], truth[taken])
                progress.advance(len(truth[taken]) * rows_each)


@contextmanager
def encoded(plan: Plan, folder: Path, quiet: bool) -> Iterator[tuple[Examples, Training]]:
    """Fit the model's encoder and encode the training rows, in a folder that holds the temporary files."""
    model = plan.model
    checkpoint = folder / f"checkpoint-{model.card['fit_id']}"
    training = Training(plan.memory_bytes, model.card["seed"], plan.device, quiet, checkpoint)
    with threadpool_limits(threads()), closing(Examples(folder, plan.memory_bytes)) as examples:
        model.encoder.fit(plan.loader, training)
        if not model.encoder.own_examples(plan.loader, training, examples):
            _encode_rows(plan, examples, quiet)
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
    """Fit a model to a dataset's training rows, and save it.

    The same call again continues an interrupted fit, or returns the finished one.

    Parameters
    ----------
    data : Dataset or path
    out : path
        The model's folder.
    model : str
        One of `list_models`.
    memory : int or str
        The most data to hold at once, such as "256MB".
    seed : int
    device : {"auto", "cpu", "cuda"}
    rows : int, optional
        Use only the dataset's first rows.
    settings : mapping, optional
        Of the model, such as ``{"steps": 2000}``. A forest model also takes another telescope, source or `hours`.
    overwrite : bool
        Replace a different model in that folder.
    quiet : bool
        Show no progress.

    Returns
    -------
    Model

    Examples
    --------
    >>> data = fastsim.generate("global", "data/sky", 2000, settings={"channels": 64})
    >>> learners.fit(data, "models/sky")
    <posterior model of J_z0, J_dz, T_z0, T_dz, X_z0, X_dz, a0, a1, a2, a3>
    """
    started, folder = time.monotonic(), Path(out)
    plan = plan_fit(data, model, memory, seed, device, rows, settings or {})
    fitted, card = plan.model, plan.model.card
    if (folder / CARD).exists() and not overwrite:
        if (existing := load(folder)).card["fit_id"] != card["fit_id"]:
            raise InputError(f"{folder} holds another model; choose another folder, or add --overwrite")
        if not quiet:
            say(f"{folder} already holds this model.")
        return existing
    for key, (low, high) in _narrowed_priors(plan.loader.data).items() if not quiet else ():
        say(f"The rows span only part of {key}, so the model assumes {low:g} to {high:g}.")
    _check_folder(folder)
    with claimed(folder), encoded(plan, folder, quiet) as (examples, training):
        fitted.guard.fit(islice(plan.loader, max(1, _GUARD_ROWS // plan.loader.batch_rows)))
        fitted.learner.fit(examples, training)
        card["data"]["path_from_model"] = os.path.relpath(plan.loader.data.path, folder.absolute())
        card |= {"seconds": round(time.monotonic() - started, 1), "peak_bytes": _peak_bytes()}
        features, _ = fitted.learner.observations(examples.read(0, _SAVED_FROM_ROWS))
        save(fitted, folder, features)
    return fitted
