"""From a dataset to a saved model."""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import fastsim
from learners.examples import Examples
from learners.loader import DEFAULT_MEMORY, DataSource, Loader, as_dataset, memory_bytes
from learners.model import Model, load
from learners.models import DEFAULT_MODEL, MODELS, Method
from learners.parts import Training
from learners.storage import CARD, LOCK, digest, own_files

_FEWEST_EXAMPLES = 20
_LIBRARIES = ("fastsim21", "numpy", "scipy", "torch", "scikit-learn", "xgboost")


def _versions() -> dict[str, str]:
    versions = {}
    for library in _LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[library] = version(library)
    return versions


def _pick(name: str, choices: Mapping[str, Any], kind: str) -> str:
    if name.casefold() not in choices:
        raise fastsim.InputError(f"unknown {kind} {name!r}; choose from {', '.join(choices)}")
    return name.casefold()


def _checked_settings(method: Method, given: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """The encoder's name, and every setting of it and of the learner."""
    given = dict(given)
    encoder = _pick(str(given.pop("encoder", next(iter(method.encoders)))), method.encoders, "encoder")
    settings = method.encoder_class(encoder).defaults | method.learner_class().defaults | method.settings
    for key, value in given.items():
        default = settings[key := _pick(key, settings | {"encoder": None}, "setting")]
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(default, str | bool):
            wanted, fits = f"like {default!r}", type(value) is type(default)
        elif isinstance(default, float):
            wanted, fits = "a number of 0 or more", type(value) in (int, float) and 0 <= value < np.inf
        else:
            wanted, fits = "a whole number above 0", type(value) is int and value > 0
        if not fits:
            raise fastsim.InputError(f"the setting {key} must be {wanted}, not {value!r}")
        settings[key] = value
    return encoder, settings


@contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    if folder.exists() and (
        not folder.is_dir() or (set(folder.iterdir()) - set(own_files(folder)) and not (folder / CARD).exists())
    ):
        raise fastsim.InputError(f"{folder} holds other things; choose a new or empty folder for the model")
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(fastsim.locked(folder / LOCK, wait=False))
        except BlockingIOError:
            raise fastsim.InputError(f"{folder}: another fit is writing here; wait for it to end") from None
        except OSError as error:
            raise fastsim.InputError(f"{folder}: cannot write here ({error.strerror})") from None
        yield


def _encode(model: Model, loader: Loader, examples: Examples, expected_rows: int, quiet: bool) -> None:
    data = loader.data
    with fastsim.Progress("Reading", expected_rows, quiet=quiet) as progress:
        for batch in loader:
            examples.append(model.encoder.encode(batch, data.group_size), model.unit_parameters(data, batch["params"]))
            progress.advance(len(batch["params"]))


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
    started, data, folder, budget = time.monotonic(), as_dataset(data), Path(out), memory_bytes(memory)
    name = _pick(model, MODELS[data.recipe.probe], f"model for the {data.recipe.probe} probe")
    encoder, settings = _checked_settings(MODELS[data.recipe.probe][name], settings or {})
    if seed < 0 or (rows is not None and not 0 < rows <= len(data)):
        raise fastsim.InputError(f"the seed must be 0 or more, and rows from 1 to the dataset's {len(data):,}")
    if rows not in (None, len(data)) and (data.manifest.table or data.recipe.design == "hammersley"):
        raise fastsim.InputError(f"{data.path}: its rows are sorted, so its first {rows:,} do not cover the prior")
    if device not in ("auto", "cpu"):
        from learners.descent import choose_device

        choose_device(device)
    rows = rows or len(data)
    card: dict[str, Any] = {"model": name, "encoder": encoder, "settings": settings, "seed": seed}
    card["fit_id"] = digest([card, data.manifest.identity, rows, budget])
    card |= {"recipe": data.recipe.model_dump(mode="json", exclude_none=True), "versions": _versions()}
    card["data"] = {
        "path": str(data.path),
        "path_from_model": os.path.relpath(data.path, folder.absolute()),
        "identity": data.manifest.identity,
        "input_digest": data.manifest.input_digest,
        "seed": data.seed,
        "rows": rows,
        "from_table": bool(data.manifest.table),
    }
    fitted = Model(card, data.axes)
    if not fitted.parameter_names:
        raise fastsim.InputError(f"{data.path}: every parameter is fixed, so there is nothing to infer")
    arrays = ["params", *fitted.encoder.arrays(data.array_names)]
    loader = Loader(data, arrays, batch_rows=2048, memory=budget, seed=seed, rows=rows)
    training_rows = round(loader.rows * (1 - 1 / data.recipe.held_out_every))
    if training_rows < _FEWEST_EXAMPLES * data.group_size:
        least = 2 * _FEWEST_EXAMPLES * data.group_size
        raise fastsim.InputError(f"{data.path}: {rows:,} rows are too few to fit; generate {least:,} or more")
    fitted.learner.check(training_rows // data.group_size, budget)
    if (folder / CARD).exists() and not overwrite:
        if (existing := load(folder)).card["fit_id"] != card["fit_id"]:
            raise fastsim.InputError(f"{folder} holds another model; choose another folder, or add --overwrite")
        if not quiet:
            fastsim.say(f"{folder} already holds this model.")
        return existing

    training = Training(budget, seed, device, quiet, folder / f"checkpoint-{card['fit_id']}")
    with (
        _claimed(folder),
        threadpool_limits(fastsim.available_cpus()),
        closing(Examples(folder, budget)) as examples,
    ):
        fitted.encoder.fit(loader, training)
        _encode(fitted, loader, examples, training_rows, quiet)
        fitted.learner.fit(examples, training)
        card["seconds"] = round(time.monotonic() - started, 1)
        fitted.save(folder, examples.read(0, 64)[0])
    return fitted
