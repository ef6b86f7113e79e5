"""What every format is read into: a table of named columns."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from fastsim.observations.units import PURE, converted, plain_numbers, unit_in, unit_of_array

_MOST_VALUES = 2**27
_MOST_LISTED = 8  # names in a message


@dataclass(frozen=True)
class Column:
    """`read` gives floats of one or two axes, with NaN for gaps. Columns without headings come as one, a grid."""

    heading: str  # with its unit, if the file gives one
    read: Callable[[], np.ndarray]
    group: str = ""  # where in the file it is, if the file has parts
    labels: tuple[str, ...] = ()  # its cells, if none of them is a number

    @property
    def name(self) -> str:
        return f"{self.group}/{self.heading}" if self.group else self.heading

    @cached_property
    def unit(self) -> str | None:
        return unit_in(self.heading)


@dataclass(frozen=True)
class Table:
    columns: list[Column]
    lines: Sequence[int] = ()  # of each row, in a text file
    notes: list[str] = field(default_factory=list)  # titles, comments and attributes

    def place(self, row: int) -> str:
        return f"line {self.lines[row]}" if self.lines else f"entry {row}"

    def whole(self, column: Column, unit: str | None = None) -> np.ndarray:
        """A column that must be one list of numbers without gaps, converted to `unit` if it states another."""
        values = column.read()
        if values.ndim != 1:
            raise ValueError(f"{column.name} must be one list of numbers, not of shape {values.shape}")
        if not (is_number := np.isfinite(values)).all():
            raise ValueError(f"{self.place(int(is_number.argmin()))}: {column.name} needs a number, and has nothing")
        try:
            return converted(values, column.unit, unit) if unit and column.unit else values
        except ValueError as error:
            raise ValueError(f"{column.name!r} {error}") from None

    @property
    def grid(self) -> np.ndarray | None:
        """The numbers of a table without headings, (rows, columns), or (values,) for a list."""
        return self.columns[0].read() if len(self.columns) == 1 and not self.columns[0].heading else None


def matching(columns: Sequence[Column], pattern: str) -> list[Column]:
    return [column for column in columns if re.search(pattern, column.heading.strip(), re.IGNORECASE)]


def without(columns: Sequence[Column], *others: Sequence[Column]) -> list[Column]:
    left_out = {id(column) for some in others for column in some}
    return [column for column in columns if id(column) not in left_out]


def listed(columns: Sequence[Column]) -> str:
    """Their names, for a message."""
    names = ", ".join(repr(column.name[:60]) for column in columns[:_MOST_LISTED])
    return names + f" and {len(columns) - _MOST_LISTED:,} more" * (len(columns) > _MOST_LISTED)


def only_column(columns: list[Column], what: str) -> Column | None:
    """The one column of this kind, or None."""
    if len(columns) > 1:
        raise ValueError(f"{listed(columns)} could each be {what}; keep one")
    return columns[0] if columns else None


def check_size(name: str, shape: tuple[int, ...]) -> None:
    if np.prod(shape, dtype=float) > _MOST_VALUES:
        raise ValueError(f"{name or 'it'} has more than 2^27 values; save the part that you want in a file of its own")


def _floats(heading: str, values: Any) -> np.ndarray:
    check_size(heading, np.shape(values))
    own = unit_of_array(values)
    array = np.asarray(plain_numbers(values, heading, PURE if own is None else str(own)))
    array = np.atleast_1d(array if array.ndim == 2 and not heading else array.squeeze())
    if array.dtype.kind not in "fiubOU" or array.ndim > 2 or not array.size:
        found = f"{array.dtype} of shape {array.shape}"
        raise ValueError(f"{heading or 'it'} must hold real numbers along one or two axes, not {found}")
    return array.astype(float, copy=False)


def array_column(heading: str, values: Any, group: str = "", unit: Any = None) -> Column:
    """The column of an array, which is read only when asked for. `unit` defaults to the array's own."""
    if isinstance(values, list | tuple) and values and (first := unit_of_array(values[0])) is not None:
        values, unit = plain_numbers(values, heading, str(first)), first
    values = values if hasattr(values, "dtype") else np.asarray(plain_numbers(values, heading))
    unit = str(unit or unit_of_array(values) or "")
    labels = tuple(np.ravel(values).astype(str)) if values.dtype.kind in "SUO" else ()
    return Column(f"{heading} [{unit}]" if unit else heading, partial(_floats, heading, values), group, labels)


def array_columns(source: Any, group: str = "") -> list[Column]:
    """Those of a mapping, of a table of astropy or pandas, or of an array with or without named fields."""
    names = list(source.keys()) if hasattr(source, "keys") else getattr(getattr(source, "dtype", None), "names", None)
    if names is None:
        return [array_column("", source)]
    return [array_column(str(name), source[name], group) for name in names]
