"""The paper's protocol: for each case, a random search for each model's settings, and then its fit."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fastsim.errors import OverBudgetError
from fastsim.files import written_whole
from fastsim.progress import say
from fastsim.run.generate import generate
from fastsim.store.dataset import Dataset
from learners.global_signal.encoders import ComponentSettings
from learners.global_signal.reproduction.published import Case
from learners.workflows.comparison import MeasuredFit, measured_fit
from learners.workflows.fitting import plan_fit
from learners.workflows.tuning import tune

Hours = int | None  # of integration; None is no noise at all


@dataclass(frozen=True)
class _Search:
    trials: int
    most_rows: int  # on which the trials are fitted and scored
    fixed: dict[str, Any] = field(default_factory=dict)
    brief: dict[str, Any] = field(default_factory=dict)  # settings that make a trial cheaper than the fit


# More trees never hurt, so their number is set by time, not searched. The Gaussian process's own optimiser would take
# every trial to the same place. A network's steps are fixed, or a larger batch would shorten its training.
# The paper has no weight decay, and one that suits a brief trial is too strong for the whole fit.
_SEARCHES = {
    "paper-rfr": _Search(6, 10_000, fixed={"trees": 200}, brief={"trees": 16}),
    "paper-gpr": _Search(24, 4000, fixed={"optimise": False}),
    "paper-svr": _Search(12, 2500),
    "paper-ann": _Search(6, 10_000, fixed={"steps": 20_000, "weight_decay": 0}, brief={"steps": 5000}),
}
_STAND_INS = {"paper-rfr": "random-forest", "paper-gpr": "gp", "paper-svr": "svr"}  # which stream
_HELD_OUT_EVERY = {False: 3, True: 10}  # without and with a foreground: section 6 has 70:30 and 9:1
_QUICK_SETTINGS: dict[str, dict[str, Any]] = {
    "paper-rfr": {"trees": 10},
    "paper-ann": {"steps": 200},
    "paper-moments": {"steps": 200},
    "paper-gpr": {"optimise": False},
}
_QUICK_TRIALS, _QUICK_LEAST_ROWS, _QUICK_ONE_IN = 2, 50, 200


@dataclass(frozen=True)
class Fit:
    """A finished fit, and its settings where they are not the model's own."""

    measured: MeasuredFit
    folder: Path
    settings: dict[str, Any]


@dataclass(frozen=True)
class Protocol:
    """Keeps its datasets, searches and models in `folder`, and takes them from there the next time."""

    folder: Path
    is_quick: bool
    memory: int | str
    seed: int
    device: str

    @property
    def _options(self) -> dict[str, Any]:
        return {"memory": self.memory, "seed": self.seed, "device": self.device}

    def _dataset(self, case: Case, rows: int, hours: Hours, for_search: bool = False) -> Dataset:
        rows = _QUICK_LEAST_ROWS + rows // _QUICK_ONE_IN if self.is_quick else rows
        settings: dict[str, Any] = {"design": "hammersley", "held_out_every": _HELD_OUT_EVERY[case.has_foreground]}
        recipe, name = "global-signal", f"signals-{rows}"
        if case.has_foreground:
            recipe, name = "global", f"spectra-{rows}-" + (f"{hours}h" if hours else "noiseless")
            settings |= {"arrays": ["spectrum"]} | ({"hours": hours} if hours else {"noise": False})
        path = self.folder / "data" / (name + "-search" * for_search)
        return generate(recipe, path, rows, seed=self.seed + for_search, settings=settings, quiet=True)

    def _quick_settings(self, model: str) -> dict[str, Any]:
        return _QUICK_SETTINGS.get(model, {}) if self.is_quick else {}

    def _searched(self, case: Case, hours: Hours, model: str) -> dict[str, Any]:
        """The best draw, on rows of another seed than any fit's. Nothing, if the model's own settings did better."""
        search = _SEARCHES[model]
        data = self._dataset(case, min(case.rows, search.most_rows), hours, for_search=True)
        path = self.folder / "searches" / f"{data.path.name}-{case.encoder}-{model}.json"
        if not path.exists():
            given = {"encoder": case.encoder} | search.fixed | search.brief | self._quick_settings(model)
            trials = _QUICK_TRIALS if self.is_quick else search.trials
            best, *_ = tune(
                data, model, trials=trials, settings=given, scratch=self.folder, quiet=True, **self._options
            )
            path.parent.mkdir(exist_ok=True)
            with written_whole(path) as file:
                file.write(json.dumps({key: best.settings[key] for key in best.settings if key not in given}).encode())
        return json.loads(path.read_text())

    def fit(self, case: Case, hours: Hours, model: str, searches: bool = True) -> Fit:
        """Of the model or, if that needs too much memory, of its stand-in on the same features."""
        data, encoder = self._dataset(case, case.rows, hours), {"encoder": case.encoder}
        settings = (_SEARCHES[model].fixed if searches else {}) | self._quick_settings(model)
        try:
            plan_fit(data, model, self.memory, self.seed, self.device, None, encoder | settings)
        except OverBudgetError:
            model, searches = _STAND_INS[model], False
            settings = dict(ComponentSettings()) if case.encoder == "pca" else {}  # by itself it would keep fewer
        say(f"Fitting {model} to {data.path.name}: {case.title}.")
        if searches:
            settings |= self._searched(case, hours, model)
        folder = self.folder / "models" / f"{data.path.name}-{case.encoder}" / (model + "-searched" * searches)
        return Fit(measured_fit(data, folder, model, settings=encoder | settings, **self._options), folder, settings)
