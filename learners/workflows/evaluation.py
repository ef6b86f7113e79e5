"""Scores of a model on rows that it was not trained on."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fastsim.errors import InputError
from fastsim.progress import say
from fastsim.recipes.prior import Prior
from fastsim.store.dataset import Dataset
from learners.data.loader import DEFAULT_MEMORY, DataSource, Split, as_dataset
from learners.loading import load
from learners.model import Model
from learners.parts import Prediction, point_estimate
from learners.posterior import Posterior
from learners.registry import inference_for
from learners.workflows.unseen import repeated_rows, shares_input_files, training_data, unseen_split

if TYPE_CHECKING:
    import pandas as pd

LEVELS = np.arange(101) / 100  # so that a level's place is its per cent
_QUOTED_PER_CENT = (68, 95)
_KEPT_EXAMPLES = 1500


@dataclass(frozen=True, repr=False)
class Scores:
    """How well a model does on rows that it has not seen.

    Attributes
    ----------
    parameter_names : list of str
    observations : int
    r2 : ndarray, shape (parameters,)
        1 less the mean squared error over the truth's variance; NaN where the truth does not vary.
    rmse : ndarray, shape (parameters,)
        The rms error, in units of the prior's range.
    coverage : ndarray, shape (101, parameters), or None
        How often the central interval of 0, 1, ... 100% holds the truth.
    joint_coverage : ndarray, shape (101,), or None
        The same for the forest's smallest regions of (x_hi, log_fx).
    posterior_e : float or None
        For the forest: the geometric mean of the posterior's density at the truth. Higher is sharper.
    truth, estimate : ndarray, shape (up to 1500, parameters)
        A sample, in the parameters' own units.
    """

    prior: Prior
    observations: int
    r2: np.ndarray
    rmse: np.ndarray
    coverage: np.ndarray | None
    joint_coverage: np.ndarray | None
    posterior_e: float | None
    reports_posterior_e: bool
    truth: np.ndarray
    estimate: np.ndarray

    @property
    def parameter_names(self) -> list[str]:
        """Those that were scored."""
        return self.prior.free_names

    def __repr__(self) -> str:
        return f"<Scores on {self.observations:,} observations: mean R^2 {self.as_dict()['r2']['mean'] or np.nan:.3f}>"

    def _columns(self) -> dict[str, np.ndarray]:
        levels = {} if self.coverage is None else {f"coverage{n}": self.coverage[n] for n in _QUOTED_PER_CENT}
        return {"r2": self.r2, "rmse": self.rmse, **levels}

    def to_dataframe(self) -> "pd.DataFrame":
        """A row for each parameter, with its R^2, RMSE and the coverage of its 68% and 95% intervals."""
        import pandas as pd

        return pd.DataFrame(self._columns(), index=pd.Index(self.parameter_names, name="parameter"))

    def as_dict(self) -> dict[str, Any]:
        """As `learners evaluate --json` prints them: each score by parameter and as their "mean", or None."""
        result: dict[str, Any] = {"observations": self.observations}
        fixed = dict.fromkeys(name for name in self.prior.names if name not in self.parameter_names)
        for score, values in self._columns().items():
            known = [None if np.isnan(value) else float(value) for value in values]
            mean = None if np.isnan(values).all() else float(np.nanmean(values))
            result[score] = dict(zip(self.parameter_names, known, strict=True)) | fixed | {"mean": mean}
        if self.joint_coverage is not None:
            result |= {f"region{n}": float(self.joint_coverage[n]) for n in _QUOTED_PER_CENT}
        return result | ({"posterior_e": self.posterior_e} if self.reports_posterior_e else {})


class _Tally:
    """Sums over scaled parameters, so that any number of observations can be scored."""

    def __init__(self, model: Model) -> None:
        self._prior, self._inference = model.prior, inference_for(model.recipe.probe)
        self._tile, free = self._inference.tile(model.prior), len(model.parameter_names)
        self.count, self._kept = 0, list[np.ndarray]()
        self._total, self._squares, self._errors = np.zeros((3, free))
        self._covered, self._jointly_covered = np.zeros((len(LEVELS), free)), np.zeros(len(LEVELS))
        self._log_density: float | None = None

    def add(self, prediction: Prediction, truth: np.ndarray) -> None:
        estimate = point_estimate(prediction)
        if self.count < _KEPT_EXAMPLES:
            self._kept.append(np.stack([truth, estimate])[:, : _KEPT_EXAMPLES - self.count])
        offset = truth - self._kept[0][0, 0]  # about one of its values, a constant has no variance at all
        self._total += offset.sum(axis=0)
        self._squares += (offset**2).sum(axis=0)
        self._errors += ((estimate - truth) ** 2).sum(axis=0)
        self.count += len(truth)
        if not isinstance(prediction, Posterior):
            return
        narrowest_level = np.abs(2 * prediction.cdf(truth) - 1)  # of a central interval that holds the truth
        self._covered += (narrowest_level <= LEVELS[:, None, None]).sum(axis=1)
        if self._tile:
            self._log_density = (self._log_density or 0) + prediction.log_density_nearby(truth).sum()
        if self._tile and prediction.bounded:
            self._jointly_covered += (prediction.credibility(truth) <= LEVELS[:, None]).sum(axis=1)

    def scores(self) -> Scores:
        error, variance = self._errors / self.count, self._squares / self.count - (self._total / self.count) ** 2
        truth, estimate = self._prior.unscaled(np.concatenate(self._kept, axis=1))
        posterior_e = None
        if self._tile and self._log_density is not None:
            posterior_e = float(self._tile * np.exp(self._log_density / self.count) / np.prod(self._prior.span))
        return Scores(
            prior=self._prior,
            observations=self.count,
            r2=1 - error / np.where(variance > 0, variance, np.nan),
            rmse=np.sqrt(error),
            coverage=self._covered / self.count if self._covered.any() else None,
            joint_coverage=self._jointly_covered / self.count if self._jointly_covered.any() else None,
            posterior_e=posterior_e,
            reports_posterior_e=self._inference.reports_posterior_e,
            truth=truth,
            estimate=estimate,
        )


def _unseen_examples(
    model: Model, data: Dataset, rows_each: int, fresh_noise: bool, split: Split, rows: int | None, memory: int | str
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    is_repeat = repeated_rows(model, data, split, rows)
    loader = model.encoder.loader(data, fresh_noise, shuffle=is_repeat is None, split=split, rows=rows, memory=memory)
    for features, truth in model.examples(loader, rows_each):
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
    """Score a model on rows that it was not trained on.

    Parameters
    ----------
    model : Model or path
    data : Dataset or path, optional
        By default, the rows that its fit held out.
    memory : int or str
        The most data to hold at once, such as "256MB".
    sightlines : int, optional
        For the forest: cut each group into observations of this many.
    fresh_noise : bool
        For the forest: take a dataset of another telescope, and draw the model's noise over its clean sightlines.

    Returns
    -------
    Scores

    Examples
    --------
    >>> model = learners.fit(fastsim.generate("global", "data/sky", 2000, settings={"channels": 64}), "models/sky")
    >>> table = learners.evaluate(model).to_dataframe()
    >>> bool(table.loc["a0", "r2"] > 0.9)
    True
    """
    model = model if isinstance(model, Model) else load(model)
    split: Split = "test"
    if data is None:
        data, rows, fresh_noise = training_data(model, "name a dataset to score"), model.card["data"]["rows"], True
    else:
        data, rows = as_dataset(data), None
        model.check_fits(data, fresh_noise)
        split = unseen_split(model, data)
    if shares_input_files(model, data) and model.encoder.scoring_caveat:
        say(model.encoder.scoring_caveat)
    rows_each = sightlines or model.encoder.scored_rows(data)
    model.encoder.check_rows(rows_each)
    if rows_each > data.group_size:
        raise InputError(f"{data.path} has groups of {data.group_size} sightlines, fewer than {rows_each}")
    tally = _Tally(model)
    for features, truth in _unseen_examples(model, data, rows_each, fresh_noise, split, rows, memory):
        tally.add(model.learner.predict(features), truth)
    if not tally.count:
        raise InputError(f"{data.path}: there are no rows to score; generate more")
    return tally.scores()
