"""The fastsim command."""

import argparse
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import fastsim
from fastsim.progress import format_bytes, format_seconds, say

from .running import (
    DEFAULT_DATASETS,
    Commands,
    add_reading_options,
    print_table,
    reading_options,
    settings_of,
    whole_number,
)

_SBATCH_OPTIONS = ("time", "partition", "account", "mem", "mem-per-cpu")


def _add_dataset_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--out", type=Path, metavar="DIR", help="the dataset's folder (default: data/RECIPE)")
    add("-n", "--rows", type=whole_number, help="number of rows (default: 100,000 global, 50,000 forest)")
    add("--seed", type=whole_number, default=0, metavar="S", help="another seed gives independent rows (default: 0)")
    add("--params", type=Path, metavar="TABLE", help="a table of parameter values to spread the rows over")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="override a recipe key; may be repeated")
    add("--shard-rows", type=whole_number, metavar="ROWS", help="rows in each file (default: chosen from the size)")


def _dataset_options(arguments: argparse.Namespace, recipe: str, out: Path | None) -> dict[str, Any]:
    return {
        "recipe": recipe,
        "out": out or Path("data", Path(recipe).stem),
        "settings": settings_of(arguments),
        **{name: getattr(arguments, name) for name in ("rows", "seed", "params", "shard_rows")},
    }


def _print_estimate(options: dict[str, Any]) -> None:
    cost, size = fastsim.estimate(**options), format_bytes
    too_little = ": not enough" * (cost.disk_bytes > cost.free_disk_bytes)
    print_table(
        [
            ("dataset", options["out"]),
            ("to write", f"{cost.rows:,} rows in {cost.shards:,} shards"),
            ("disk", f"{size(cost.disk_bytes)}, with {size(cost.free_disk_bytes)} free{too_little}"),
            ("memory", f"at most {size(cost.memory_bytes)} with {cost.workers} workers"),
            ("time", f"about {format_seconds(cost.seconds)}"),
        ]
    )


def _generate(arguments: argparse.Namespace) -> None:
    if arguments.recipe:
        jobs = [_dataset_options(arguments, arguments.recipe, arguments.out)]
    else:
        jobs = [_dataset_options(arguments, name, (arguments.out or Path("data")) / name) for name in DEFAULT_DATASETS]
        for options in jobs:  # a mistake in the second must not wait for the first to finish
            fastsim.load_recipe(options["recipe"], options["settings"])
    for options in jobs:
        options["workers"] = arguments.workers
        if arguments.dry_run:
            _print_estimate(options)
        else:
            print(f"{options['out']}: {len(fastsim.generate(**options, client=arguments.scheduler)):,} rows")


def _verify(arguments: argparse.Namespace) -> None:
    if arguments.repair:
        cluster = {"workers": arguments.workers, "client": arguments.scheduler}
        found = fastsim.repair(arguments.dataset, settings=settings_of(arguments), **cluster)
    elif arguments.set:
        raise fastsim.InputError("--set gives your functions to --repair; checking a dataset needs none")
    else:
        found = fastsim.verify(arguments.dataset)
    for name, fault in found.faults.items():
        print(f"{name} {fault}{': repaired' * arguments.repair}")
    if not (found or arguments.repair):
        cure = shlex.join(["fastsim", "verify", str(arguments.dataset), "--repair"])
        raise fastsim.InputError(f"{arguments.dataset} is not whole; rebuild what is listed with: {cure}")
    print(f"{arguments.dataset}: {found.rows:,} rows in {found.shards:,} sound shards")


def _submit(arguments: argparse.Namespace) -> None:
    options = _dataset_options(arguments, arguments.recipe, arguments.out)
    named = [f"--{name}={value}" for name in _SBATCH_OPTIONS if (value := getattr(arguments, name.replace("-", "_")))]
    sbatch_options = named + arguments.sbatch
    queued = fastsim.submit(**options, tasks=arguments.tasks, sbatch_options=sbatch_options, dry_run=arguments.dry_run)
    if not queued.finish_script:
        say(f"{options['out']} is already complete.")
    elif arguments.dry_run:
        print(queued.task_script or queued.finish_script, end="")
        say(f"\nGiven to: {shlex.join(['sbatch', *sbatch_options])}\nThen, to finish:\n\n{queued.finish_script}")
    else:
        say(
            f"Queued {len(queued.tasks)} tasks, with logs in {options['out']}/logs. This job then finishes the dataset:"
        )
        print(queued.finish_job)


def _add_cluster_options(parser: argparse.ArgumentParser) -> None:
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--workers", type=whole_number, metavar="W", help="local processes (default: one per CPU)")
    where.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster instead")


def _add_inputs(parser: argparse.ArgumentParser) -> None:
    what = "your own function again, as in signal=FILE.py:function, or where your files now are"
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help=what)


def _task(arguments: argparse.Namespace) -> None:
    from fastsim.run.array_tasks import run_task

    run_task(arguments.dataset, arguments.task, arguments.tasks, settings_of(arguments))


def _finish(arguments: argparse.Namespace) -> None:
    from fastsim.run.array_tasks import finish_tasks

    finish_tasks(arguments.dataset)


def _recipe(arguments: argparse.Namespace) -> None:
    if arguments.name:
        settings = settings_of(arguments)
        recipe = fastsim.load_recipe(arguments.name, settings)
        if arguments.like:
            from fastsim.probes.registry import probe_named

            several = probe_named(recipe.probe).joins_spectra
            spectra = fastsim.read_spectra(arguments.like, several=several, **reading_options(arguments))
            recipe = fastsim.recipe_like(recipe, spectra, keep=settings)
        print(fastsim.recipe_toml(recipe), end="")
    else:
        print_table(fastsim.built_in_recipes().items())


def _plot(arguments: argparse.Namespace) -> None:
    from fastsim.figures import free_figure_path

    data = fastsim.open(arguments.dataset)
    fastsim.plot(data, figure := arguments.out or free_figure_path(Path(f"{data.path.name}.png")))
    print(figure)


def _info(arguments: argparse.Namespace) -> None:
    from fastsim.recipes.settings import differences

    data = fastsim.open(arguments.dataset)
    manifest, recipe = data.manifest, data.recipe
    changes = differences(fastsim.load_recipe({"probe": recipe.probe}), recipe)
    print_table(
        [
            ("probe", recipe.probe),
            ("rows", f"{len(data):,} in {manifest.shard_count:,} shards"),
            ("size", format_bytes(len(data) * manifest.row_bytes)),
            ("seed", data.seed),
            ("design", f"a table of {', '.join(manifest.table)}" if manifest.table else recipe.design),
            ("written by", f"fastsim21 {manifest.code_version}"),
            *((key, value) for key, (_, value) in changes.items() if not key.startswith(("priors", "arrays"))),
            *((f"prior of {name}", f"{low:g} to {high:g}") for name, (low, high) in recipe.priors.items()),
        ]
    )
    print()
    arrays = [(name, data[name].shape, data[name].dtype, data[name].units) for name in data.array_names]
    axes = [
        (name, axis.values.shape, f"{axis.values.min():.6g} to {axis.values.max():.6g}", axis.units)
        for name, axis in manifest.axes.items()
        if axis.values.size
    ]
    print_table([("array", "shape", "values", "units"), *arrays, *axes])


def _parser() -> Commands:
    parser = Commands("fastsim", "Simulate global 21-cm signals and 21-cm forest sightlines.")

    generate = parser.command("generate", _generate, "write a dataset, or finish or extend one", continues=True)
    generate.add_argument("recipe", nargs="?", help="a TOML file or a built-in name (default: global, then forest)")
    _add_dataset_options(generate)
    _add_cluster_options(generate)
    generate.add_argument("--dry-run", action="store_true", help="only print the disk, memory and time needed")

    recipe = parser.command("recipe", _recipe, "list the built-in recipes, or print one as TOML to edit")
    recipe.add_argument("name", nargs="?", help="a built-in name or a TOML file")
    recipe.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="override a key")

    recipe.add_argument(
        "--like", type=Path, metavar="FILE", help="take the channels, flags, noise and source of this file"
    )
    add_reading_options(recipe)

    plot = parser.command("plot", _plot, "draw a gallery and summary of a dataset")
    plot.add_argument("dataset", type=Path, metavar="DIR")
    plot.add_argument("-o", "--out", type=Path, metavar="FILE", help="a .png, .pdf or .svg (default: DIR's name, here)")

    parser.command("info", _info, "describe a dataset").add_argument("dataset", type=Path, metavar="DIR")

    verify = parser.command("verify", _verify, "check every shard against its checksums")
    verify.add_argument("dataset", type=Path, metavar="DIR")
    verify.add_argument("--repair", action="store_true", help="rebuild the missing and damaged shards")
    _add_inputs(verify)
    _add_cluster_options(verify)

    submit = parser.command("submit", _submit, "generate on SLURM as a job array; again, to repeat failed tasks")
    submit.add_argument("recipe", help="a TOML file or a built-in name")
    _add_dataset_options(submit)
    submit.add_argument("--tasks", type=whole_number, default=64, help="one-core tasks, at most (default: 64)")
    for name in _SBATCH_OPTIONS:
        submit.add_argument(f"--{name}", help="as for sbatch")
    submit.add_argument(
        "--sbatch", action="append", default=[], metavar="=OPTION", help="any other, as in --sbatch=--qos=low"
    )
    submit.add_argument("--dry-run", action="store_true", help="only print the batch script")

    task = parser.command("task", _task, "run one task of submit's array", continues=True)
    task.add_argument("dataset", type=Path, metavar="DIR")
    task.add_argument("--task", type=int, required=True)
    task.add_argument("--tasks", type=int, required=True)
    _add_inputs(task)
    finish = parser.command("finish", _finish, "finish a dataset after those tasks")
    finish.add_argument("dataset", type=Path, metavar="DIR")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    return _parser().run(argv)


if __name__ == "__main__":
    sys.exit(main())
