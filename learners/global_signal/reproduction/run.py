"""The whole reproduction of Tripathi et al."""

import os
from pathlib import Path

from learners.global_signal.reproduction import figures, tables
from learners.global_signal.reproduction.fits import Hours, Protocol
from learners.global_signal.reproduction.published import (
    COMPONENTS,
    CURVE_ROWS,
    LOGARITHMS,
    MODELS,
    SIGNALS,
    TABULATED,
    TEST_SPECTRA,
    WITH_ERROR_BARS,
    Case,
)
from learners.workflows.report import begin, write_report

_LEVELS: tuple[Hours, ...] = (None, 10_000_000, 1000)  # none, the longest that a recipe takes, and its default
# The other reading of the paper's "normalization and standardization".
_NOT_NORMALISED = Case("log, not normalised", True, "log-standardise", LOGARITHMS.rows)


def reproduce_global(
    out: str | os.PathLike[str], size: str = "full", *, memory: int | str = "8GB", seed: int = 0, device: str = "auto"
) -> str:
    """Rebuild the tables and figures of Tripathi et al., beside their published numbers. Finished fits are reused.

    Parameters
    ----------
    out : path
        The folder for report.md, the figures, the datasets and the models.
    size : {"full", "table", "quick"}
        "table" leaves out the middle points of the learning curves, and the case without normalisation. "quick" only
        checks that everything runs.
    memory, seed, device
        As for `fit`.

    Returns
    -------
    str
        The report, in Markdown.

    Examples
    --------
    >>> print(learners.reproduce_global("reproduction/global", "table"))  # doctest: +SKIP
    """
    begin(Path(out), "global", size, memory, seed)
    protocol = Protocol(Path(out), size == "quick", memory, seed, device)
    levels = _LEVELS[:1] if protocol.is_quick else _LEVELS
    shown = [*TABULATED, _NOT_NORMALISED] if size == "full" else TABULATED
    runs: list[tuple[Case, Hours]] = [(case, None) for case in shown]
    runs += [(case, hours) for hours in levels[1:] for case in TABULATED if case.has_foreground]
    if size == "full":
        for case, counts in CURVE_ROWS.items():
            runs += [(Case(case.title, case.has_foreground, case.encoder, rows), None) for rows in counts]
    results = {(case, hours): [protocol.fit(case, hours, model) for model in MODELS] for case, hours in runs}
    # As they come, since the search looks only at estimates and would spoil the error bars.
    unsearched = {case: [protocol.fit(case, None, model, False) for model in WITH_ERROR_BARS] for case in TEST_SPECTRA}
    figures.draw_all(results, protocol.folder)
    paragraphs = [
        "## Scores",
        tables.score_table(results, shown, levels),
        tables.noise_verdict(results, shown, levels),
        f"Spectra have 1,024 channels from 20 to 220 MHz. A model that does not fit {memory} is replaced by one that "
        "streams, on the same features and without a search. For GPR and SVR on 10,000 signals the paper gives only a "
        "range, whose ends are shown.",
        "## Table 3: costs, without noise",
        tables.cost_table(results, TABULATED),
        "In brackets are the published values, from a Xeon Gold 5320. Our memory is the peak, and theirs the average. "
        "Our times are of the fit, without the search, and a setting that is not listed is the model's own.",
        "## Table 4: error bars on four signals",
        tables.spectrum_table(SIGNALS, unsearched[SIGNALS]),
        "## Tables 5 and 6: error bars on four spectra, without noise",
        tables.spectrum_table(COMPONENTS, unsearched[COMPONENTS]),
    ]
    return write_report(protocol.folder, "Tripathi et al.", size, paragraphs)
