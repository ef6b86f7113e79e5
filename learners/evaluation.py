"""Scores of a model on rows that it was not trained on."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import fastsim
from learners.loader import DEFAULT_MEMORY, DataSource, Split, as_dataset
from learners.model import Model, load, point_estimate
from learners.posterior import Posterior
from learners.storage import table_digest

LEVELS = np.arange(101) / 100
TILE = 100 * 0.05 * 0.2  # of (x_hi, log_fx), in per cent: the scale of E in Patil et al., eqs 10 and 11
_KEPT_EXAMPLES = 1500


@dataclass(frozen=True)
class Scores:
    """Per parameter. RMSE is in units of the prior's range; R^2 is NaN where the truth does not vary."""

    parameter_names: list[str]
    observations: int
    r2: np.ndarray
    rmse: np.ndarray
    coverage: np.ndarray | None  # of the central intervals of LEVELS, (levels, parameters)
    truth: np.ndarray  # this and the next: a sample, for figures
    estimate: np.ndarray
    units: list[str]
    fixed_names: list[str]
    joint_coverage: np.ndarray | None  # of the forest's smallest joint regions, at LEVELS
    posterior_e: float | None  # TILE times the geometric mean of the forest's posterior density at the truth

    def columns(self) -> dict[str, np.ndarray]:
        levels = {} if self.coverage is None else {f"coverage{n}": self.coverage[n] for n in (68, 95)}
        return {"r2": self.r2, "rmse": self.rmse, **levels}

    def as_dict(self) -> dict[str, Any]:
        """Each score as a map from parameter name, and "mean", to its value or None."""
        result: dict[str, Any] = {"observations": self.observations}
        for score, values in self.columns().items():
            known = [None if np.isnan(value) else float(value) for value in values]
            mean = None if np.isnan(values).all() else float(np.nanmean(values))
            result[score] = (
                dict(zip(self.parameter_names, known, strict=True)) | dict.fromkeys(self.fixed_names) | {"mean": mean}
            )
        if self.joint_coverage is not None:
            result |= {f"region{level}": float(self.joint_coverage[level]) for level in (68, 95)}
        if self.posterior_e is not None or "log_fx" in self.parameter_names + self.fixed_names:
            result["posterior_e"] = self.posterior_e
        return result


def _training_data(model: Model) -> fastsim.Dataset:
    trained = model.card["data"]
    for path in (Path(os.path.normpath((model.path or Path()) / trained["path_from_model"])), Path(trained["path"])):
        if path.exists() and (data := fastsim.open(path)).manifest.identity == trained["identity"]:
            return data
    raise fastsim.InputError(f"the model's dataset is no longer at {trained['path']}; name a dataset to score")


def _unseen_split(model: Model, data: fastsim.Dataset) -> Split:
    """All rows of another dataset, unless some share parameters, noise or skewers with the training rows."""
    trained, ours, theirs = model.card["data"], model.recipe, data.recipe
    same_rule = all(getattr(ours, key, 1) == getattr(theirs, key, 1) for key in ("held_out_every", "group_size"))
    from_table = bool(trained["table"] or data.manifest.table)
    if data.manifest.identity == trained["identity"]:
        cause = "is the model's training set"
    elif trained["table"] and trained["table"] == table_digest(data) and not getattr(theirs, "noise", True):
        raise fastsim.InputError(f"{data.path} repeats the training set's table without noise; score other values")
    elif data.seed == trained["seed"] and (getattr(theirs, "noise", True) or not from_table):
        cause, same_rule = f"has the seed of the training set, {data.seed}", same_rule and not from_table
    elif set(trained["input_digest"].split()) & set(data.manifest.input_digest.split()):
        cause, same_rule = "uses the gas files of the training set", ours.held_out_every == theirs.held_out_every
    else:
        return "all"
    if not same_rule and data.manifest.identity != trained["identity"]:
        raise fastsim.InputError(
            f"{data.path} {cause}, so its rows are not independent of it; generate it with another --seed "
            "and the same held_out_every"
        )
    fastsim.say(f"{data.path} {cause}, so only its held-out rows are scored.")
    return "test"


def evaluate(
    model: Model | str | os.PathLike[str],
    data: DataSource | None = None,
    *,
    memory: int | str = DEFAULT_MEMORY,
    sightlines: int | None = None,
    fresh_noise: bool = False,
) -> Scores:
    """Score a model on the rows that its fit held out, or on another dataset.

    For the forest, `sightlines` cuts each group into observations of that many, and `fresh_noise` lets a dataset
    of another telescope be used, by drawing the model's noise over its clean sightlines.
    """
    model = model if isinstance(model, Model) else load(model)
    split: Split = "test"
    if data is None:
        data, rows, fresh_noise = _training_data(model), model.card["data"]["rows"], True
    else:
        data, rows = as_dataset(data), None
        model.check_fits(data, fresh_noise)
        split = _unseen_split(model, data)
    usual = model.encoder.observation_rows
    sightlines = sightlines or (usual if "sightlines" in model.encoder.settings else data.group_size)
    model.encoder.check_rows(sightlines)
    if sightlines > data.group_size:
        raise fastsim.InputError(f"{data.path} has groups of {data.group_size} sightlines, fewer than {sightlines}")
    count, p = 0, len(model.parameter_names)
    is_forest = model.parameter_names == ["x_hi", "log_fx"]
    sums, ranks, kept = np.zeros((3, p)), np.zeros((len(LEVELS), p)), list[np.ndarray]()
    joint_ranks, log_density = np.zeros(len(LEVELS)), 0.0
    loader = model.loader(data, fresh_noise, split=split, memory=memory, rows=rows)
    for features, truth in model.examples(loader, sightlines):
        prediction = model.learner.predict(features)
        estimate = point_estimate(prediction)
        if count < _KEPT_EXAMPLES:
            kept.append(np.stack([truth, estimate])[:, : _KEPT_EXAMPLES - count])
        offset = truth - kept[0][0, 0]  # about one of its values, a constant has no variance at all
        sums += offset.sum(axis=0), (offset**2).sum(axis=0), ((estimate - truth) ** 2).sum(axis=0)
        count += len(truth)
        if isinstance(prediction, Posterior):
            ranks += (np.abs(2 * prediction.cdf(truth) - 1) <= LEVELS[:, None, None]).sum(axis=1)
            if is_forest:
                log_density += prediction.log_density(truth).sum()
                if prediction.bounded:
                    joint_ranks += (prediction.credibility(truth) <= LEVELS[:, None]).sum(axis=1)
    if not count:
        raise fastsim.InputError(f"{data.path}: there are no rows to score; generate more")
    mean, square, error = sums / count
    variance = square - mean**2
    shown = model.low + (model.high - model.low) * np.concatenate(kept, axis=1)
    return Scores(
        parameter_names=model.parameter_names,
        observations=count,
        r2=1 - error / np.where(variance > 0, variance, np.nan),
        rmse=np.sqrt(error),
        coverage=ranks / count if ranks.any() else None,
        truth=shown[0],
        estimate=shown[1],
        joint_coverage=joint_ranks / count if joint_ranks.any() else None,
        posterior_e=float(TILE * np.exp(log_density / count) / np.prod(model.high - model.low))
        if log_density
        else None,
        fixed_names=[name for name in model.recipe.priors if name not in model.parameter_names],
        units=[model.recipe.parameters()[name].units for name in model.parameter_names],
    )
