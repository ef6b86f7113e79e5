"""The fastsim command."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import fastsim

from .running import DEFAULT_DATASETS, Commands, print_table, whole_number


def _add_dataset_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--out", type=Path, metavar="DIR", help="the dataset's folder (default: data/RECIPE)")
    add("-n", "--rows", type=whole_number, help="number of rows (default: 100,000 global, 50,000 forest)")
    add(
        "--seed",
        type=whole_number,
        default=0,
        metavar="S",
        help="another seed gives independent rows (default: 0)",
    )
    add("--params", type=Path, metavar="TABLE", help="a table of parameter values to spread the rows over")
    add(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="override a recipe key; may be repeated",
    )
    add(
        "--shard-rows",
        type=whole_number,
        metavar="ROWS",
        help="rows in each file (default: chosen from the size)",
    )


def _dataset_options(arguments: argparse.Namespace, recipe: str, out: Path | None) -> dict[str, Any]:
    return {
        "recipe": recipe,
        "out": out or Path("data", Path(recipe).stem),
        "settings": dict(map(fastsim.parse_setting, arguments.set)),
        **{name: getattr(arguments, name) for name in ("rows", "seed", "params", "shard_rows")},
    }


def _print_estimate(options: dict[str, Any]) -> None:
    cost, size = fastsim.estimate(**options), fastsim.format_bytes
    too_little = ": not enough" * (cost.disk_bytes > cost.free_disk_bytes)
    print_table(
        [
            ("dataset", options["out"]),
            ("to write", f"{cost.rows:,} rows in {cost.shards:,} shards"),
            ("disk", f"{size(cost.disk_bytes)}, with {size(cost.free_disk_bytes)} free{too_little}"),
            ("memory", f"at most {size(cost.memory_bytes)} with {cost.workers} workers"),
            ("time", f"about {fastsim.format_seconds(cost.seconds)}"),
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
            print(f"{options['out']}: {len(fastsim.generate(**options)):,} rows")


def _recipe(arguments: argparse.Namespace) -> None:
    if arguments.name:
        recipe = fastsim.load_recipe(arguments.name, dict(map(fastsim.parse_setting, arguments.set)))
        print(fastsim.recipe_toml(recipe), end="")
    else:
        print_table((name, description) for name, (description, _) in fastsim.BUILT_IN.items())


def _info(arguments: argparse.Namespace) -> None:
    data = fastsim.open(arguments.dataset)
    manifest, recipe = data.manifest, data.recipe
    changes = fastsim.recipe_differences(fastsim.load_recipe(recipe.probe), recipe)
    print_table(
        [
            ("probe", recipe.probe),
            ("rows", f"{len(data):,} in {manifest.shard_count:,} shards"),
            ("size", fastsim.format_bytes(len(data) * manifest.row_bytes)),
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
        (name, axis.values.shape, f"{axis.values[0]:.6g} to {axis.values[-1]:.6g}", axis.units)
        for name, axis in manifest.axes.items()
        if axis.values.size
    ]
    print_table([("array", "shape", "values", "units"), *arrays, *axes])


def _parser() -> Commands:
    parser = Commands("fastsim", "Simulate global 21-cm signals and 21-cm forest sightlines.")

    generate = parser.command("generate", _generate, "write a dataset, or finish or extend one")
    generate.add_argument("recipe", nargs="?", help="a TOML file or a built-in name (default: global, then forest)")
    _add_dataset_options(generate)
    generate.add_argument("--workers", type=whole_number, metavar="W", help="processes (default: one per CPU)")
    generate.add_argument("--dry-run", action="store_true", help="only print the disk, memory and time needed")

    recipe = parser.command("recipe", _recipe, "list the built-in recipes, or print one as TOML to edit")
    recipe.add_argument("name", nargs="?", help="a built-in name or a TOML file")
    recipe.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="override a key")

    parser.command("info", _info, "describe a dataset").add_argument("dataset", type=Path, metavar="DIR")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    return _parser().run(argv)
