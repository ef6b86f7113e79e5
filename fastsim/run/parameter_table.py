"""A user's parameter values, from a file or from Python."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from fastsim.names import unknown_name
from fastsim.observations.columns import Column, Table, listed, without
from fastsim.observations.files import naming, read_table
from fastsim.observations.units import unit_of_name, without_brackets
from fastsim.probes.simulator import Simulator
from fastsim.progress import say
from fastsim.recipes.recipe import Recipe

TableSource = str | os.PathLike[str] | Mapping[str, ArrayLike] | np.ndarray


def _in_order(table: Table, grid: np.ndarray, recipe: Recipe) -> Table:
    """Columns without headings, such as a chain's, if there is one for each parameter or each free one."""
    grid = grid.reshape(len(grid), -1)
    for names in recipe.prior.free_names, recipe.prior.names:
        if grid.shape[1] == len(names):
            say(f"The table has no headings, so its columns are taken to be {', '.join(names)}.")
            return replace(table, columns=[Column(name, own.copy) for name, own in zip(names, grid.T, strict=True)])
    raise ValueError(
        f"it has {grid.shape[1]:,} columns without headings; name them in a header, or give one for each of "
        f"{', '.join(recipe.prior.free_names)}, in that order"
    )


def _spelling(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading).casefold()


def _match_columns(table: Table, parameters: list[str]) -> dict[str, Column]:
    # With a unit of its own, as in "depth [mK]", a heading need not repeat that of the name, depth_k.
    stems = {_spelling(name.rpartition("_")[0]): name for name in parameters if unit_of_name(name) != "1"}
    names, columns = {_spelling(name): name for name in parameters}, dict[str, Column]()
    for column in table.columns:
        spelling = _spelling(without_brackets(column.heading))
        name = names.get(spelling) or (stems.get(spelling) if column.unit else None)
        if name and columns.setdefault(name, column) is not column:
            raise ValueError(f"there are two columns named {name}")
    others = without(table.columns, list(columns.values()))
    numeric = [column for column in others if not column.labels]
    if numeric and len(columns) < len(parameters):  # a misspelt parameter would be drawn from its prior
        raise ValueError(unknown_name(numeric[0].heading, parameters, "column"))
    if not columns:
        raise ValueError(f"a header must name the columns, from {', '.join(parameters)}")
    if others:
        say(f"Ignoring columns that are not parameters: {listed(others)}")
    return {name: columns[name] for name in parameters if name in columns}


def load_parameter_table(source: TableSource, simulator: Simulator) -> dict[str, np.ndarray]:
    """Columns by parameter name, in the parameters' units and checked against the recipe's priors."""
    recipe, parameters = simulator.recipe, simulator.recipe.parameters()
    with naming(source if isinstance(source, str | os.PathLike) else "params"):
        table = read_table(source)
        table = table if (grid := table.grid) is None else _in_order(table, grid, recipe)
        columns = {
            name: table.whole(column, parameters[name].units)
            for name, column in _match_columns(table, list(parameters)).items()
        }
        if len(lengths := {len(values) for values in columns.values()} - {1}) > 1:
            raise ValueError(f"its columns have different lengths, {min(lengths):,} and {max(lengths):,}")
        for name, values in columns.items():
            low, high = recipe.priors[name]
            if not (inside := (values >= low) & (values <= high)).all():
                row = int(inside.argmin())
                raise ValueError(
                    f"{name} is {values[row]:g} at {table.place(row)}, outside its prior [{low:g}, {high:g}]; "
                    f"correct it, or widen priors.{name}"
                )
        columns = {name: np.resize(values, max(lengths, default=1)) for name, values in columns.items()}
        simulator.check_table(columns)
    return columns
