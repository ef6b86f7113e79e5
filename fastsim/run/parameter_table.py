"""A user's parameter values, from a file or from Python."""

import os
import re
from collections.abc import Container, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from fastsim.arrays import unmasked
from fastsim.errors import InputError
from fastsim.probes.base import Probe
from fastsim.progress import say
from fastsim.settings import unknown_name
from fastsim.tables import read_table

TableSource = str | os.PathLike[str] | Mapping[str, ArrayLike]


def _match_columns(headings: list[str], parameters: list[str], remarks: Container[int] = ()) -> dict[str, int]:
    columns: dict[str, int] = {}
    for column, heading in enumerate(headings):
        with suppress(KeyError):
            name = {parameter.casefold(): parameter for parameter in parameters}[
                re.sub(r"[ -]", "_", heading).casefold()
            ]
            if columns.setdefault(name, column) != column:
                raise ValueError(f"there are two columns named {name}")
    others = [heading for column, heading in enumerate(headings) if heading and column not in columns.values()]
    numeric = [heading for heading in others if headings.index(heading) not in remarks]
    if numeric and len(columns) < len(parameters):  # a misspelt parameter would be drawn from its prior
        raise ValueError(unknown_name(numeric[0], parameters, "column"))
    if not columns:
        raise ValueError(f"a header must name the columns, from {', '.join(parameters)}")
    if others:
        say(f"Ignoring columns that are not parameters: {', '.join(others)}")
    return {name: columns[name] for name in parameters if name in columns}


def _from_mapping(source: Mapping[str, ArrayLike], parameters: list[str]) -> dict[str, np.ndarray]:
    keys = list(source.keys())
    columns = _match_columns([str(key) for key in keys], parameters)
    values = np.broadcast_arrays(
        *(np.array(unmasked(source[keys[column]]), float, ndmin=1) for column in columns.values())
    )
    if values[0].ndim != 1 or not values[0].size:
        raise ValueError("each column must be a number or a list of numbers")
    return {name: column.copy() for name, column in zip(columns, values, strict=True)}


def load_parameter_table(source: TableSource, probe: Probe) -> dict[str, np.ndarray]:
    """Columns by parameter name, checked against the recipe's priors."""
    priors, file = (probe.recipe.priors, read_table(Path(source)) if isinstance(source, str | os.PathLike) else None)
    try:
        if file:
            remarks = [column for column in range(len(file.names)) if file.is_text(column)]
            columns = _match_columns(list(file.names), list(priors), remarks)
            table = {name: file.numbers(column) for name, column in columns.items()}
        else:
            table = _from_mapping(source, list(priors))  # type: ignore[arg-type]
        for name, values in table.items():
            low, high = priors[name]
            if not (inside := (values >= low) & (values <= high)).all():
                row = int(inside.argmin())
                place = f"line {file.line_numbers[row]}" if file else f"entry {row}"
                raise ValueError(
                    f"{name} is {values[row]:g} at {place}, outside its prior [{low:g}, {high:g}]; "
                    f"correct it, or widen priors.{name}"
                )
        probe.check_table(table)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{file.path if file else 'params'}: {error}") from None
    return table
