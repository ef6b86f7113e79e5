"""The commands of learners that take an observation."""

import argparse
import json
from pathlib import Path

import fastsim
import learners

from .running import Commands, print_table, whole_number


def _new_folder(wanted: Path | None, default: Path) -> Path:
    """The folder asked for if it is empty, or else the first of default, default-2, ... that does not exist."""
    if wanted and wanted.exists() and (wanted.is_file() or any(wanted.iterdir())):
        raise fastsim.InputError(f"{wanted} is not empty; choose a new folder")
    names = (default.with_name(f"{default.name}-{number}") if number > 1 else default for number in range(1, 10**6))
    return wanted or next(path for path in names if not path.exists())


def _sample(arguments: argparse.Namespace) -> None:
    spectrum_k = fastsim.open(arguments.file)["spectrum"][arguments.row]
    out = _new_folder(arguments.out, Path("chains", arguments.file.resolve().stem))
    options = {name: getattr(arguments, name) for name in ("samples", "max_seconds", "seed")}
    chain = learners.sample(arguments.source, spectrum_k, save=out / "chain.h5", **options)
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


def add_observation_commands(parser: Commands) -> None:
    sample = parser.command("sample", _sample, "run MCMC on the exact likelihood of one global spectrum")
    sample.add_argument("source", metavar="MODEL", help="a model, whose posterior starts the walkers, or a recipe")
    sample.add_argument("file", type=Path, metavar="FILE", help="a spectrum, or a dataset")
    sample.add_argument("--row", type=whole_number, default=0, help="which spectrum, if there are several (default: 0)")
    sample.add_argument("--samples", type=whole_number, default=1000, help="effective samples wanted (default: 1000)")
    sample.add_argument("--max-seconds", type=float, default=120, help="stop then, converged or not (default: 120)")
    sample.add_argument("--seed", type=whole_number, default=0)
    sample.add_argument(
        "-o", "--out", type=Path, metavar="FOLDER", help="for the chain and figures (default: chains/FILE)"
    )
    sample.add_argument("--json", action="store_true", help="print the result as one JSON object")
