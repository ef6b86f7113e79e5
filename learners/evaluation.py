"""Scores of a model on rows that it was not trained on."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

import fastsim
from learners.loader import DEFAULT_MEMORY, DataSource, Split, as_dataset
from learners.model import Model, load, point_estimate
from learners.posterior import Posterior
from learners.unseen import repeated_rows, training_data, unseen_split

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


def _unseen_examples(
    model: Model, data: fastsim.Dataset, sightlines: int, fresh_noise: bool, **reading: Any
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    is_repeat = repeated_rows(model, data, reading["split"], reading["rows"])
    for features, truth in model.examples(
        model.loader(data, fresh_noise, shuffle=is_repeat is None, **reading), sightlines
    ):
        if is_repeat is not None:
            is_new, is_repeat = ~is_repeat[: len(truth)], is_repeat[len(truth) :]
            features, truth = features[is_new], truth[is_new]
        if len(truth):
            yield features, truth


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
        data, rows, fresh_noise = training_data(model, "name a dataset to score"), model.card["data"]["rows"], True
    else:
        data, rows = as_dataset(data), None
        model.check_fits(data, fresh_noise)
        split = unseen_split(model, data)
    usual = model.encoder.observation_rows
    sightlines = sightlines or (usual if "sightlines" in model.encoder.settings else data.group_size)
    model.encoder.check_rows(sightlines)
    if sightlines > data.group_size:
        raise fastsim.InputError(f"{data.path} has groups of {data.group_size} sightlines, fewer than {sightlines}")
    count, p = 0, len(model.parameter_names)
    is_forest = model.parameter_names == ["x_hi", "log_fx"]
    sums, ranks, kept = np.zeros((3, p)), np.zeros((len(LEVELS), p)), list[np.ndarray]()
    joint_ranks, log_density = np.zeros(len(LEVELS)), 0.0
    for features, truth in _unseen_examples(
        model, data, sightlines, fresh_noise, split=split, memory=memory, rows=rows
    ):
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
                log_density += prediction.log_density_nearby(truth).sum()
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
