"""The learners command."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import fastsim
import learners

from .running import DEFAULT_DATASETS, Commands, print_table, whole_number


def _add_memory(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--memory", default="1GB", metavar="SIZE", help="most data to hold at once (default: 1GB)")


def _add_fit_options(parser: argparse.ArgumentParser) -> None:
    _add_memory(parser)
    parser.add_argument("--seed", type=whole_number, default=0, metavar="S", help="seed of the fit (default: 0)")
    parser.add_argument("--device", default="auto", help="auto, cpu or cuda (default: a GPU if there is one)")


def _fit_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in ("memory", "seed", "device")}


def _fit(arguments: argparse.Namespace) -> None:
    if arguments.dataset:
        jobs = {arguments.dataset: arguments.out or Path("models", arguments.dataset.resolve().name)}
    else:
        names = [name for name in DEFAULT_DATASETS if Path("data", name).exists()]
        jobs = {Path("data", name): (arguments.out or Path("models")) / name for name in names}
    if not jobs:
        raise fastsim.InputError("there is no data/global or data/forest; name a dataset, or run fastsim generate")
    options = _fit_options(arguments) | {"rows": arguments.rows, "overwrite": arguments.overwrite}
    for dataset, out in jobs.items():
        settings = dict(map(fastsim.parse_setting, arguments.set))
        model = learners.fit(dataset, out, arguments.model, settings=settings, **options)
        print(f"{out}: {model.name} model of {', '.join(model.parameter_names)}")


def _print_scores(scores: dict[str, Any]) -> None:
    columns = {name: values for name, values in scores.items() if isinstance(values, dict)}
    rows = [[name, *("-" if c[name] is None else f"{c[name]:.4f}" for c in columns.values())] for name in scores["r2"]]
    print_table([["parameter", *columns], *rows])
    print_table(
        (name, f"{value:,}" if isinstance(value, int) else f"{value:.3f}")
        for name, value in scores.items()
        if name not in columns
    )


def _evaluate(arguments: argparse.Namespace) -> None:
    scores = learners.evaluate(arguments.model, arguments.dataset, memory=arguments.memory)
    if arguments.json:
        print(json.dumps(scores.as_dict(), indent=1))
    else:
        _print_scores(scores.as_dict())
    model = arguments.model.resolve()
    on = f"on-{arguments.dataset.resolve().name}" if arguments.dataset else "scores"
    figure = arguments.figure or model.with_name(f"{model.name}-{on}.png")
    try:
        learners.plot_scores(scores, figure)
        fastsim.say(f"Figure: {figure}")
    except OSError as error:
        fastsim.say(f"No figure: {figure} cannot be written ({error.strerror}); choose a place with --figure.")


def _parser() -> Commands:
    parser = Commands("learners", "Fit inference models to fastsim's datasets, and use them.")

    fit = parser.command("fit", _fit, "fit a model to a dataset's training rows")
    fit.add_argument("dataset", nargs="?", type=Path, metavar="DIR", help="default: data/global and data/forest")
    fit.add_argument("-o", "--out", type=Path, metavar="MODEL", help="the model's folder (default: models/DIR)")
    fit.add_argument("--model", default="posterior", metavar="NAME", help="the kind of model (default: posterior)")
    fit.add_argument("-n", "--rows", type=whole_number, help="use only the dataset's first rows")
    fit.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="change a setting of the model")
    fit.add_argument("--overwrite", action="store_true", help="replace a different model in that folder")
    _add_fit_options(fit)

    evaluate = parser.command("evaluate", _evaluate, "score a model on rows that it has not seen, and draw the result")
    evaluate.add_argument("model", type=Path, metavar="MODEL")
    evaluate.add_argument("dataset", nargs="?", type=Path, metavar="DIR", help="default: the rows that fit held out")
    evaluate.add_argument("--json", action="store_true", help="print the scores as one JSON object")
    evaluate.add_argument("--figure", type=Path, metavar="FILE", help="default: MODEL-scores.png")
    _add_memory(evaluate)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    return _parser().run(argv)
