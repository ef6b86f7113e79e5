"""The commands of learners that take an observation."""

import argparse
import itertools
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import fastsim
import learners
from fastsim.files import LOCK, claimed
from fastsim.progress import say

from .running import (
    Commands,
    add_reading_options,
    draw,
    full_path,
    list_of,
    print_table,
    reading_options,
    settings_of,
    whole_number,
)

_CHAIN = "chain.h5"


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
    """The folder asked for if it is empty, or else one that no other run has. A new one that stays empty goes."""
    folder = wanted or _made(default)
    is_new = not (wanted and wanted.exists())

    def check_empty() -> None:
        if folder.is_file() or (folder.is_dir() and any(path.name != LOCK for path in folder.iterdir())):
            raise fastsim.InputError(f"{folder} is not empty; choose a new folder")

    check_empty()
    with claimed(folder):
        try:
            check_empty()  # another run may have come between
            yield folder
        except KeyboardInterrupt:
            if (folder / _CHAIN).exists():
                say(f"The chain so far is in {folder / _CHAIN}. A new run starts afresh, in another folder.")
            raise
        finally:
            (folder / LOCK).unlink()
            if is_new:
                with suppress(OSError):
                    folder.rmdir()


def _sample(arguments: argparse.Namespace) -> None:
    options = {name: getattr(arguments, name) for name in ("samples", "max_seconds", "seed")}
    options |= reading_options(arguments) | {"settings": settings_of(arguments)}
    with _new_folder(arguments.out, Path("chains", full_path(arguments.file).stem)) as out:
        chain = learners.sample_file(arguments.source, arguments.file, save=out / _CHAIN, **options)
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
        say("Not converged: do not trust these numbers. A larger --max-seconds runs longer.")
    say(f"Chain: {out / _CHAIN}")
    draw(partial(learners.plot_corner, chain), None, out / "corner.png")
    draw(partial(learners.plot_signal, chain), None, out / "signal.png")


def _print_answer(answer: "learners.Answer") -> None:
    print(answer.name)
    columns = [key for key in next(iter(answer.values.values())) if key != "median"]
    rows = ([name, *(f"{row[key]:.6g}" for key in columns)] for name, row in answer.values.items())
    print_table([["parameter", *columns], *rows])
    print(answer.note, end="\n" * bool(answer.note))


def _predict(arguments: argparse.Namespace) -> int:
    """Answers are printed as they come, and none but the first is kept, so a file of many takes no more memory."""
    model = learners.load(arguments.model)
    options = {name: getattr(arguments, name) for name in ("first", "source_redshift", "off_source", "least_x_hi")}
    outcomes = learners.each_answer(model, arguments.files, **options, **reading_options(arguments))
    leading = list(itertools.islice(outcomes, 2))
    is_list, first, refused = len(leading) > 1, None, 0
    for outcome in itertools.chain(leading, outcomes):
        if isinstance(outcome, fastsim.InputError):
            print(f"error: {outcome}", file=sys.stderr)
            refused += 1
            continue
        if arguments.json:
            print((",\n" if first else "[\n") * is_list + json.dumps(outcome.as_dict(), indent=1), end="")
        else:
            _print_answer(outcome)
        first = first or outcome
    if first and arguments.json:
        print("\n]" * is_list)
    if first and not arguments.no_figure:
        sys.stdout.flush()
        default = Path(f"{full_path(arguments.files[0]).stem}-fit.png")
        draw(partial(learners.plot_answer, first), arguments.figure, default)
    return 2 if refused else 0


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
    sample.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="override a key of the recipe, or give a model its function again",
    )
    sample.add_argument("--samples", type=whole_number, default=1000, help="effective samples wanted (default: 1000)")
    sample.add_argument("--max-seconds", type=float, default=120, help="stop then, converged or not (default: 120)")
    sample.add_argument("--seed", type=whole_number, default=0)
    sample.add_argument(
        "-o", "--out", type=Path, metavar="FOLDER", help="for the chain and figures (default: chains/FILE)"
    )
    sample.add_argument("--json", action="store_true", help="print the result as one JSON object")
