"""The learners command."""

import argparse
import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import fastsim
import learners
from fastsim.progress import format_bytes, format_seconds, say

from .observation_commands import add_observation_commands
from .running import DEFAULT_DATASETS, Commands, draw, full_path, list_of, print_table, settings_of, whole_number


def _add_memory(parser: argparse.ArgumentParser, memory: str = "1GB") -> None:
    parser.add_argument(
        "--memory", default=memory, metavar="SIZE", help=f"most data to hold at once (default: {memory})"
    )


def _add_fit_options(parser: argparse.ArgumentParser, memory: str = "1GB") -> None:
    _add_memory(parser, memory)
    parser.add_argument("--seed", type=whole_number, default=0, metavar="S", help="seed of the fit (default: 0)")
    parser.add_argument("--device", default="auto", help="auto, cpu or cuda (default: a GPU if there is one)")


def _fit_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in ("memory", "seed", "device")}


def _settings(arguments: argparse.Namespace) -> dict[str, Any]:
    continuum = {"continuum": arguments.continuum} if arguments.continuum else {}
    return settings_of(arguments) | continuum


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"


def _fit(arguments: argparse.Namespace) -> None:
    if arguments.dataset:
        jobs = {arguments.dataset: arguments.out or Path("models", full_path(arguments.dataset).name)}
    else:
        names = [name for name in DEFAULT_DATASETS if Path("data", name).exists()]
        jobs = {Path("data", name): (arguments.out or Path("models")) / name for name in names}
    if not jobs:
        raise fastsim.InputError("there is no data/global or data/forest; name a dataset, or run fastsim generate")
    options = _fit_options(arguments) | {"rows": arguments.rows, "overwrite": arguments.overwrite}
    for dataset, out in jobs.items():
        model = learners.fit(dataset, out, arguments.model, settings=_settings(arguments), **options)
        print(f"{out}: {model.name} model of {', '.join(model.parameter_names)}")


def _print_scores(scores: dict[str, Any]) -> None:
    columns = {name: values for name, values in scores.items() if isinstance(values, dict)}
    rows = [[name, *(_number(c[name]) for c in columns.values())] for name in scores["r2"]]
    print_table([["parameter", *columns], *rows])
    print_table(
        (name, f"{value:,}" if isinstance(value, int) else _number(value))
        for name, value in scores.items()
        if name not in columns
    )


def _evaluate(arguments: argparse.Namespace) -> None:
    scores = learners.evaluate(
        arguments.model,
        arguments.dataset,
        **{name: getattr(arguments, name) for name in ("memory", "sightlines", "fresh_noise")},
    )
    if arguments.json:
        print(json.dumps(scores.as_dict(), indent=1))
    else:
        _print_scores(scores.as_dict())
    model = full_path(arguments.model)
    on = f"on-{full_path(arguments.dataset).name}" if arguments.dataset else "scores"
    draw(partial(learners.plot_scores, scores), arguments.figure, model.with_name(f"{model.name}-{on}.png"))


def _models(arguments: argparse.Namespace) -> None:
    for probe, models in learners.list_models().items():
        print(f"{probe}:")
        print_table((" ", name, summary) for name, summary in models.items())


def _tune(arguments: argparse.Namespace) -> None:
    options = _fit_options(arguments) | {"rows": arguments.rows}
    if arguments.out and arguments.out.exists() and (arguments.out.is_file() or any(arguments.out.iterdir())):
        raise fastsim.InputError(f"{arguments.out} is not empty; choose a new folder for the tuned model")
    trials = learners.tune(
        arguments.dataset, arguments.model, trials=arguments.trials, settings=_settings(arguments), **options
    )
    flags = [" ".join(f"--set {key}={value}" for key, value in trial.settings.items()) for trial in trials]
    print_table(
        [("r2", "settings"), *((f"{t.r2:.4f}", f or "the defaults") for t, f in zip(trials, flags, strict=True))]
    )
    if arguments.out:
        learners.fit(arguments.dataset, arguments.out, arguments.model, settings=trials[0].settings, **options)
        print(f"{arguments.out}: fitted with the best settings")


def _compare(arguments: argparse.Namespace) -> None:
    out = arguments.out or Path("models", f"{full_path(arguments.dataset).name}-comparison")
    options: dict[str, Any] = _fit_options(arguments) | {
        "rows": arguments.rows,
        "test": arguments.test,
        "settings": _settings(arguments),
    }
    results = learners.compare(arguments.dataset, out, arguments.models, **options)
    summaries = [result.as_dict() for result in results]
    if arguments.json:
        print(json.dumps(summaries, indent=1))
    else:
        for score in "r2", "rmse":
            header = [score, "rows", *summaries[0][score], "time", "peak memory"]
            rows = (
                [
                    s["model"],
                    f"{s['rows']:,}",
                    *map(_number, s[score].values()),
                    format_seconds(s["seconds"]),
                    format_bytes(s["peak_bytes"]),
                ]
                for s in summaries
            )
            print_table([header, *rows])
            print()
    draw(partial(learners.plot_predictions, results), None, out / "predictions.png")
    if len({result.rows for result in results}) > 1:
        draw(partial(learners.plot_learning_curves, results), None, out / "learning-curves.png")


def _reproduce(arguments: argparse.Namespace) -> None:
    size = "quick" if arguments.quick else arguments.size
    out = arguments.out or Path("reproduction", arguments.paper + "-quick" * (size == "quick"))
    print(getattr(learners, f"reproduce_{arguments.paper}")(out, size, **_fit_options(arguments)))
    say(f"The report and figures are in {out}.")


def _add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", default="posterior", metavar="NAME", help="see learners models (default: posterior)")
    parser.add_argument("-n", "--rows", type=whole_number, help="use only the dataset's first rows")
    _add_settings(parser)
    _add_fit_options(parser)


def _add_settings(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="change a setting of the model")
    parser.add_argument("--continuum", choices=("fitted", "known"), help="of the forest's sources (default: fitted)")


def _parser() -> Commands:
    parser = Commands("learners", "Fit inference models to fastsim's datasets, and use them.")

    fit = parser.command("fit", _fit, "fit a model to a dataset's training rows", continues=True)
    fit.add_argument("dataset", nargs="?", type=Path, metavar="DIR", help="default: data/global and data/forest")
    fit.add_argument("-o", "--out", type=Path, metavar="MODEL", help="the model's folder (default: models/DIR)")
    fit.add_argument("--overwrite", action="store_true", help="replace a different model in that folder")
    _add_model_options(fit)

    parser.command("models", _models, "list the kinds of model")

    evaluate = parser.command("evaluate", _evaluate, "score a model on rows that it has not seen, and draw the result")
    evaluate.add_argument("model", type=Path, metavar="MODEL")
    evaluate.add_argument("dataset", nargs="?", type=Path, metavar="DIR", help="default: the rows that fit held out")
    evaluate.add_argument("--json", action="store_true", help="print the scores as one JSON object")
    evaluate.add_argument("--figure", type=Path, metavar="FILE", help="default: MODEL-scores.png")
    evaluate.add_argument(
        "--sightlines", type=whole_number, metavar="N", help="in each forest observation (default: a group)"
    )
    evaluate.add_argument(
        "--fresh-noise", action="store_true", help="draw the model's noise over DIR's clean sightlines"
    )
    _add_memory(evaluate)

    tune = parser.command("tune", _tune, "search at random for a model's best settings")
    tune.add_argument("dataset", type=Path, metavar="DIR")
    tune.add_argument("--trials", type=whole_number, default=12, help="settings to try (default: 12)")
    tune.add_argument("-o", "--out", type=Path, metavar="MODEL", help="then fit the best, into this folder")
    _add_model_options(tune)

    compare = parser.command(
        "compare", _compare, "fit several models, and compare scores, time and memory", continues=True
    )
    compare.add_argument("dataset", type=Path, metavar="DIR")
    compare.add_argument("--models", type=list_of(str), metavar="A,B", help="default: all that stream")
    compare.add_argument(
        "--rows", type=list_of(whole_number), default=[], metavar="N,M", help="sizes for learning curves"
    )
    compare.add_argument("--test", type=Path, metavar="DIR", help="score on this dataset, not on the held-out rows")
    compare.add_argument("-o", "--out", type=Path, metavar="FOLDER", help="default: models/DIR-comparison")
    compare.add_argument("--json", action="store_true", help="print the results as JSON")
    _add_settings(compare)
    _add_fit_options(compare)

    reproduce = parser.command("reproduce", _reproduce, "rebuild a paper's table and figures", continues=True)
    reproduce.add_argument("paper", choices=DEFAULT_DATASETS)
    reproduce.add_argument("--size", choices=("quick", "table", "full"), default="full", help="default: full")
    reproduce.add_argument("--quick", action="store_true", help="the same as --size quick: only check that it runs")
    reproduce.add_argument("-o", "--out", type=Path, metavar="FOLDER", help="default: reproduction/PAPER")
    _add_fit_options(reproduce, memory="8GB")

    add_observation_commands(parser)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    return _parser().run(argv)
