"""The tables of the report."""

from collections.abc import Mapping, Sequence

import numpy as np

from learners.forest.denoising import Denoiser
from learners.forest.reproduction.published import (
    DENOISING_POINTS,
    FIRST_TELESCOPE,
    PUBLISHED_E,
    PUBLISHED_MRSE,
    TELESCOPES,
)
from learners.forest.reproduction.trials import Run, Trial
from learners.workflows.report import markdown_table

Scores = Mapping[tuple[str, str], Sequence[float]]  # by run and telescope, one for each seed

_DENOISED_SHARE = 4  # of the test sightlines, at each point: the authors take 200


def _spread(values: Sequence[float]) -> str:
    return f"{np.mean(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def published_table(scores: Scores) -> str:
    """Table 1. A published value is reached if any seed gives as much, to the two places that it has."""
    rows = [
        (
            name,
            label,
            f"{e:.2f}",
            _spread(scores[name, label]),
            "yes" if round(max(scores[name, label]), 2) >= e else "no",
        )
        for name, values in PUBLISHED_E.items()
        for label, e in zip(TELESCOPES, values, strict=True)
    ]
    return markdown_table(("method", "telescope", "published E", "ours", "reached"), rows)


def spread_table(heading: str, scores: Scores, runs: Sequence[Run]) -> str:
    rows = [
        (run.name, *(_spread(scores[run.name, label]) if label in run.telescopes else "" for label in TELESCOPES))
        for run in runs
    ]
    return markdown_table((heading, *TELESCOPES), rows)


def _mrse(estimate: np.ndarray | float, clean: np.ndarray) -> float:
    """Eq. 15, from 1 - F."""
    return float(np.mean((estimate - clean) ** 2 / (1 - clean)))


def denoising_errors(trial: Trial, runs: Sequence[Run]) -> dict[str, float]:
    """The loss of each run's U-Net, and of two plain estimates, on the authors' test models."""
    clean = trial.clean("denoising", DENOISING_POINTS, trial.budget.test_sightlines // _DENOISED_SHARE)
    clean = clean.reshape(-1, clean.shape[-1])
    noisy, denoised = trial.observed(clean, FIRST_TELESCOPE), dict[str, np.ndarray]()
    for run in runs:
        encoder = trial.model(run, FIRST_TELESCOPE).encoder
        assert isinstance(encoder, Denoiser)
        denoised[f"U-Net of {run.name}"] = encoder.denoise(noisy)
    used = np.s_[:, : next(iter(denoised.values())).shape[1]]  # the channels that a U-Net takes
    estimates: dict[str, np.ndarray | float] = {"noisy spectrum": noisy[used], "F = 1": 0, **denoised}
    return {name: _mrse(estimate, clean[used]) for name, estimate in estimates.items()}


def denoising_table(errors: Mapping[str, float]) -> str:
    errors = {**errors, "the authors' U-Net of B3": PUBLISHED_MRSE}
    rows = [(name, f"{error:.2e}") for name, error in errors.items()]
    return markdown_table((f"estimate, {FIRST_TELESCOPE}", "MRSE"), rows)
