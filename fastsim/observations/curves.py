"""Recipe keys that take a name, or a user's table of some quantity against frequency."""

from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationInfo

from fastsim.names import known_name
from fastsim.observations.columns import Column, Table, listed, matching, without
from fastsim.observations.files import naming, read_table
from fastsim.observations.frequencies import axis_columns, frequency_mhz
from fastsim.observations.units import plain_numbers, unit_of_array
from fastsim.recipes.settings import beside_recipe

Curve = Callable[[Table], np.ndarray]  # finds the wanted quantity among a table's columns, less its axis

_ZIGZAG = 1.5  # how much further a curve may travel in order of frequency than in the order that the file suggests
_WHOSE = r"telescope|instrument|array|antenna|station|name"


def _with_headings(table: Table) -> Table:
    """Two columns without headings are the frequency and the value, as are two long rows."""
    if (grid := table.grid) is None:
        return table
    if grid.ndim != 2 or 2 not in grid.shape:
        raise ValueError("it has no headings, so two columns are needed: the frequency and the value")
    frequency, value = grid.T if grid.shape[1] == 2 else grid
    lines = table.lines if grid.shape[1] == 2 else ()
    return replace(table, columns=[Column("frequency", frequency.copy), Column("value", value.copy)], lines=lines)


def _check_one_curve(mhz: np.ndarray, values: np.ndarray, columns: list[Column]) -> None:
    def travel(order: np.ndarray) -> float:
        return float(np.abs(np.diff(np.log(values[order]))).sum())

    by_frequency = travel(np.argsort(mhz))
    for column in (column for column in columns if len(set(column.labels)) > 1):
        if matching([column], _WHOSE) or by_frequency > _ZIGZAG * travel(np.lexsort((mhz, np.array(column.labels)))):
            names = ", ".join(list(dict.fromkeys(column.labels))[:4])
            raise ValueError(f"it holds several curves ({column.name}: {names}); keep the rows of one")
    if len(set(mhz)) < len(mhz) or by_frequency > _ZIGZAG * travel(np.arange(len(mhz))):
        raise ValueError("its frequencies repeat or start again, so it holds several curves; keep the rows of one")


def _read_curve(source: Any, curve: Curve) -> list[tuple[float, float]]:
    table = _with_headings(read_table(source))
    numeric = [column for column in table.columns if not column.labels]
    axis = axis_columns(table.columns)[:1] or numeric[: len(numeric) == 2]
    if not axis or len(table.columns) < 2:
        raise ValueError(f"a column of frequencies and one of values are needed; it has {listed(table.columns)}")
    mhz = frequency_mhz(axis[0], table.whole(axis[0]))
    others = without(table.columns, axis, axis_columns(table.columns))
    values = curve(replace(table, columns=others))
    if values.shape != mhz.shape:
        raise ValueError(f"it has {len(mhz):,} frequencies and {len(values):,} values")
    if not (is_positive := np.isfinite(values) & (values > 0)).all():
        raise ValueError(f"{table.place(int(is_positive.argmin()))}: the value must be positive")
    _check_one_curve(mhz, values, table.columns)
    return list(zip(mhz.tolist(), values.tolist(), strict=True))


def name_or_curve(given: Any, names: Collection[str], kind: str, unit: str, curve: Curve, info: ValidationInfo) -> Any:
    """One of `names`, or sorted (MHz, value in `unit`) pairs. The recipe then needs a file no more."""
    if isinstance(given, str | Path):
        try:
            return known_name(str(given), names, kind)
        except ValueError:
            given = beside_recipe(given, info)
            if not (given.suffix or given.exists()):
                raise
    if isinstance(given, Path) or hasattr(given, "keys") or unit_of_array(given) is not None:
        with naming(given if isinstance(given, Path) else "its table"):
            given = _read_curve(given, curve)
    try:
        pairs = sorted((float(plain_numbers(f, kind, "MHz")), float(plain_numbers(v, kind, unit))) for f, v in given)
    except (TypeError, ValueError):
        pairs = []
    if len(dict(pairs)) < max(2, len(pairs)) or not all(mhz > 0 and value > 0 for mhz, value in pairs):
        raise ValueError("a table needs two or more frequencies, each once, and positive values")
    return pairs
