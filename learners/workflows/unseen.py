"""Which rows of a dataset a model has not seen, so that they may be scored."""

import os
from pathlib import Path

import numpy as np

from fastsim.errors import InputError
from fastsim.progress import say
from fastsim.store import dataset
from fastsim.store.dataset import Dataset
from learners.data.loader import Loader, Split
from learners.model import Model

_SAME_PLACE = 1e-3  # of a prior's range: what rounding in a text file may move a parameter by
_SHARE_OF_SPACING = 0.01  # between training rows, so that hardly any new row is that near to one by chance
_BLOCK_ROWS = 2**18


def training_data(model: Model, cure: str) -> Dataset:
    trained = model.card["data"]
    for path in (Path(os.path.normpath((model.path or Path()) / trained["path_from_model"])), Path(trained["path"])):
        if path.exists() and (data := dataset.open(path)).manifest.identity == trained["identity"]:
            return data
    raise InputError(f"the model's dataset is no longer at {trained['path']}; {cure}")


def shares_input_files(model: Model, data: Dataset) -> bool:
    return bool(set(model.card["data"]["input_digest"].split()) & set(data.manifest.input_digest.split()))


def unseen_split(model: Model, data: Dataset) -> Split:
    """All rows of another dataset, unless some share parameters, noise or skewers with the training rows."""
    trained, ours, theirs = model.card["data"], model.recipe, data.recipe
    same_rule = ours.held_out_rule == theirs.held_out_rule
    from_table = bool(trained["table"] or data.manifest.table)
    if data.manifest.code_digest != trained.get("code_digest", ""):
        say(f"{data.path} was made with another function than the model's training set.")
    if data.manifest.identity == trained["identity"]:
        cause = "is the model's training set"
    elif data.seed == trained["seed"] and (theirs.is_random or not from_table):
        cause, same_rule = f"has the seed of the training set, {data.seed}", same_rule and not from_table
    elif shares_input_files(model, data):
        cause, same_rule = "uses the input files of the training set", ours.held_out_every == theirs.held_out_every
    else:
        return "all"
    if not same_rule and data.manifest.identity != trained["identity"]:
        raise InputError(
            f"{data.path} {cause}, so its rows are not independent of it; generate it with another --seed "
            "and the same held_out_every"
        )
    say(f"{data.path} {cause}, so only its held-out rows are scored.")
    return "test"


def repeated_rows(model: Model, data: Dataset, split: Split, rows: int | None) -> np.ndarray | None:
    """For each row of the split, in order, whether it repeats a training row; None where none can.

    Without noise a row is its parameters, and a table can bring back any. Another file of signals can bring back
    any signal.
    """
    trained = model.card["data"]
    names = model.parameter_names
    if (looked_up := data.recipe.looked_up_names()) and data.manifest.input_digest != trained["input_digest"]:
        names = [name for name in names if name in looked_up]
    elif data.recipe.is_random or not (trained["table"] or data.manifest.table):
        return None
    from scipy.spatial import KDTree

    is_own = data.manifest.identity == trained["identity"]
    source = data if is_own else training_data(model, "put it back, since these rows may repeat its")
    reach = min(_SAME_PLACE, _SHARE_OF_SPACING * trained["rows"] ** (-1 / len(names)))
    columns = [model.parameter_names.index(name) for name in names]
    repeats = [np.zeros(0, bool)]
    for block in Loader(data, "params", split=split, shuffle=False, batch_rows=_BLOCK_ROWS, rows=rows):
        places = model.prior.scaled_free(block["params"])[:, columns]
        repeats.append(np.zeros(len(places), bool))
        for seen in Loader(source, "params", shuffle=False, batch_rows=_BLOCK_ROWS, rows=trained["rows"]):
            tree = KDTree(np.unique(model.prior.scaled_free(seen["params"])[:, columns], axis=0))
            repeats[-1] |= np.isfinite(tree.query(places, p=np.inf, distance_upper_bound=reach)[0])
    is_repeat = np.concatenate(repeats)
    if not is_repeat.any():
        return None
    if is_repeat.all():
        raise InputError(f"{data.path} repeats the model's training rows; score other values")
    say(f"{data.path}: {is_repeat.sum():,} of {len(is_repeat):,} rows repeat training rows, and are not scored.")
    return is_repeat
