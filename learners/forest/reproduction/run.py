"""The whole reproduction of Patil et al., with our default model beside it."""

import os
from collections import defaultdict
from pathlib import Path

from fastsim.progress import say
from learners.forest.reproduction import figures, tables
from learners.forest.reproduction.published import FIRST_TELESCOPE, paper_e
from learners.forest.reproduction.trials import Budget, Run, Trial
from learners.inference import DEFAULT_MODEL
from learners.workflows.report import begin, write_report

_A1, _A2, _B1, _B2, _B3 = _PUBLISHED = tuple(Run(name, name.lower()) for name in ("A1", "A2", "B1", "B2", "B3"))
_ONE_SIGHTLINE = Run("B3, one sightline", "b3", {"sightlines": 1}, _B3, (FIRST_TELESCOPE,))  # figure 6
_WITH_MEAN, _FITTED = {"mean_flux": True}, {"continuum": "fitted"}
_UNTRAINED = Run("B2, one step of training", "b2", {"unet_steps": 1})
_EXPERIMENTS = (
    Run("B1 with the mean flux", "b1", _WITH_MEAN),
    Run("B2 with the mean flux", "b2", _WITH_MEAN, _B2),
    _UNTRAINED,
    Run("B3 with the mean flux", "b3", _WITH_MEAN, _B3),
    Run("B3, continuum fitted", "b3", _FITTED),
)
_DEFAULTS = Run("default", DEFAULT_MODEL), Run("default, continuum fitted", DEFAULT_MODEL, _FITTED)
_DEFAULT_NOTE = "The default is one fit on other boxes than any seed's. The rest are fitted and tested in the same box."
_QUICK = Budget(
    seeds=2,
    training_sightlines=10,
    test_sightlines=120,
    mocks=200,
    likelihood_rows=4000,
    default_rows=4000,
    recipe={"channels": 256, "igm.cells": 32, "igm.boxes": 2, "igm.test_boxes": 1},
    settings={
        DEFAULT_MODEL: {"steps": 20},
        "b1": {"rounds": 3},
        **{name: {"rounds": 3, "unet_steps": 8} for name in ("b2", "b3")},
    },
)


def reproduce_forest(
    out: str | os.PathLike[str], size: str = "full", *, memory: int | str = "8GB", seed: int = 0, device: str = "auto"
) -> str:
    """Rebuild table 1 and the figures of Patil et al., beside their published numbers. Finished fits are reused.

    Parameters
    ----------
    out : path
        The folder for report.md, the figures, the datasets and the models.
    size : {"full", "table", "quick"}
        "table" leaves out the experiments and our default model. "quick" only checks that everything runs.
    memory, device
        As for `fit`.
    seed : int
        The first of five. Each has a box, noise and fits of its own.

    Returns
    -------
    str
        The report, in Markdown.

    Examples
    --------
    >>> print(learners.reproduce_forest("reproduction/forest", "table"))  # doctest: +SKIP
    """
    folder, budget = Path(out), _QUICK if size == "quick" else Budget()
    begin(folder, "forest", size, memory, seed, path=str(folder.absolute()))  # fits name each other's U-Nets by it
    experiments, defaults = ((), ()) if size == "table" else (_EXPERIMENTS, _DEFAULTS)
    others, with_posterior = (_ONE_SIGHTLINE, *experiments, *defaults), (_A1, _A2, *defaults)
    e, posterior_e = defaultdict(list), defaultdict(list)
    for number in range(budget.seeds):
        trial, contours = Trial(folder, budget, number, seed, memory, device), {}
        for run in (*_PUBLISHED, *others):
            say(f"Seed {number + 1} of {budget.seeds}: {run.name}.")
            for label in run.telescopes:
                samples = trial.samples(run, label)
                e[run.name, label].append(paper_e(samples))
                if run in (*_PUBLISHED, _ONE_SIGHTLINE):
                    contours[run.name, label] = samples
                if run in with_posterior:
                    posterior_e[run.name, label].append(trial.posterior_e(run, label))
        if number == 0:
            figures.draw_all(folder, trial, {run.name: run for run in _PUBLISHED}, contours)
            errors = tables.denoising_errors(trial, (_B3, _B2, _UNTRAINED) if experiments else (_B3, _B2))
    paragraphs = [
        f"E and posterior_e are means over {budget.seeds} seeds, with the least and the greatest in brackets. The "
        "figures and the denoising are of the first seed. The continuum is known unless a line says otherwise.",
        "## Table 1",
        tables.published_table(e),
        "A value is reached if the greatest of ours is as high. For A1 and A2, which learn from "
        f"{budget.likelihood_rows:,} sightlines drawn from the prior, E is the posterior's density at the truth on one "
        "mock at each test point. For the others, which learn from the paper's grid, it is the density of the "
        f"estimates from {budget.mocks:,} mocks. B2 and B3 have the slim U-Net, an eighth as wide as the paper's.",
        "## Other methods",
        tables.spread_table("E", e, others),
        tables.spread_table("posterior_e", posterior_e, with_posterior),
        *[_DEFAULT_NOTE] * bool(defaults),
        "## Denoising",
        tables.denoising_table(errors),
        "The authors' value is their test loss of 34.09, a sum, over the 2,400 sightlines that their log gives. Those "
        "are the training sightlines in other models, where ours have other skewers.",
    ]
    return write_report(folder, "Patil et al.", size, paragraphs)
