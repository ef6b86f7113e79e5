"""The commands of learners that take an observation."""

import argparse
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import fastsim
import learners

from .running import Commands, add_reading_options, draw, list_of, print_table, reading_options, whole_number


def _made(default: Path) -> Path:
    """The first of default, default-2, ... that this run is the one to make."""
    default.parent.mkdir(parents=True, exist_ok=True)
    path, number = default, 1
    while True:
        with suppress(FileExistsError):
            path.mkdir()
            return path
        path = default.with_name(f"{default.name}-{(number := number + 1)}")


@contextmanager
def _new_folder(wanted: Path | None, default: Path) -> Iterator[Path]:
    """The folder asked for if it is empty, or else one that no other run has. That is removed if it stays empty."""
    if wanted and wanted.exists() and (wanted.is_file() or any(wanted.iterdir())):
        raise fastsim.InputError(f"{wanted} is not empty; choose a new folder")
    folder = wanted or _made(default)
    try:
        yield folder
    finally:
        if not wanted:
            with suppress(OSError):
                folder.rmdir()


def _sample(arguments: argparse.Namespace) -> None:
    source = arguments.source
    if arguments.set and Path(source).is_dir():
        raise fastsim.InputError("--set changes a recipe, and a model keeps the one that it was trained on")
    if arguments.set:
        source = fastsim.load_recipe(source, dict(map(fastsim.parse_setting, arguments.set)))
    options = {name: getattr(arguments, name) for name in ("samples", "max_seconds", "seed")}
    with _new_folder(arguments.out, Path("chains", arguments.file.resolve().stem)) as out:
        chain = learners.sample_file(
            source, arguments.file, reading_options(arguments), save=out / "chain.h5", **options
        )
    summary = chain.as_dict()
    if arguments.json:
        print(json.dumps(summary, indent=1))
    else:
        columns = "mean", "sigma", "low68", "high68", "autocorrelation_steps"
        rows = (
            [name, *(f"{row[c]:.8g}" if c in ("mean", "low68", "high68") else f"{row[c]:.3g}" for c in columns)]
            for name, row in summary.pop("parameters").items()
        )
        print_table([["parameter", *columns], *rows])
        print_table((name, f"{value:.4g}" if isinstance(value, float) else value) for name, value in summary.items())
    if not chain.converged:
        fastsim.say("Not converged: do not trust these numbers. A larger --max-seconds runs longer.")
    fastsim.say(f"Saved: {', '.join(map(str, [out / 'chain.h5', *learners.plot_chain(chain, out)]))}")


def _predict(arguments: argparse.Namespace) -> None:
    model = learners.load(arguments.model)
    options = {name: getattr(arguments, name) for name in ("first", "source_redshift", "off_source", "least_x_hi")}
    answers = learners.answer_files(model, arguments.files, **options, **reading_options(arguments))
    if arguments.json:
        results = [answer.as_dict() for answer in answers]
        print(json.dumps(results[0] if len(results) == 1 else results, indent=1))
    for answer in answers if not arguments.json else ():
        print(answer.name)
        columns = [key for key in next(iter(answer.values.values())) if key != "median"]
        rows = ([name, *(f"{row[key]:.6g}" for key in columns)] for name, row in answer.values.items())
        print_table([["parameter", *columns], *rows])
        print(answer.note, end="\n" * bool(answer.note))
    if not arguments.no_figure:
        sys.stdout.flush()
        figure = arguments.figure or fastsim.free_figure_path(Path(f"{arguments.files[0].resolve().stem}-fit.png"))
        draw(partial(learners.plot_answer, answers[0]), figure)


def add_observation_commands(parser: Commands) -> None:
    predict = parser.command("predict", _predict, "infer the parameters of observed spectra, or refuse and say why")
    predict.add_argument("model", type=Path, metavar="MODEL")
    predict.add_argument("files", type=Path, nargs="+", metavar="FILE", help="forest sightlines make one observation")
    add_reading_options(predict)
    predict.add_argument("--first", type=whole_number, metavar="N", help="take only the first N spectra or sightlines")
    add = predict.add_argument_group("forest").add_argument
    add("--source-redshift", type=list_of(float), metavar="Z,Z", help="one for all sightlines, or one for each")
    add("--off-source", action="append", default=[], metavar="FILE", help="blank sky; once, or once for each FILE")
    add("--least-x-hi", type=float, metavar="X", help="the least x_hi that the limit assumes (default: 0.1)")
    predict.add_argument("--json", action="store_true", help="print one JSON object, or a list for several spectra")
    predict.add_argument("--figure", type=Path, metavar="PATH", help="of the first observation (default: FILE-fit.png)")
    predict.add_argument("--no-figure", action="store_true")

    sample = parser.command("sample", _sample, "run MCMC on the exact likelihood of one global spectrum")
    sample.add_argument("source", metavar="MODEL", help="a model, whose posterior starts the walkers, or a recipe")
    sample.add_argument("file", type=Path, metavar="FILE", help="a spectrum, or a dataset")
    add_reading_options(sample)
    sample.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="override a key of the recipe")
    sample.add_argument("--samples", type=whole_number, default=1000, help="effective samples wanted (default: 1000)")
    sample.add_argument("--max-seconds", type=float, default=120, help="stop then, converged or not (default: 120)")
    sample.add_argument("--seed", type=whole_number, default=0)
    sample.add_argument(
        "-o", "--out", type=Path, metavar="FOLDER", help="for the chain and figures (default: chains/FILE)"
    )
    sample.add_argument("--json", action="store_true", help="print the result as one JSON object")
