"""Text tables as people save them: any common separator, comments, titles and empty rows."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fastsim.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_LARGEST_BYTES = 2**30
_SAMPLE_LINES = 200
_LONGEST_LINE = 2**16  # that is split to learn the layout
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_COMMENT_MARKS = "#%!"
_SHEET_ERROR = re.compile(r"#(?=(N/A|DIV/0!|REF!|VALUE!|NUM!|NAME\?|NULL!))")  # a cell, though it starts like a comment
_UNITS_ROW = re.compile(r"[\[(]?\s*(-*|[kmg]?hz|m?k|m?jy|unitless|none|m\^?2/k)\s*[\])]?", re.IGNORECASE)


def read_text(path: Path) -> str:
    """The text of a user's file, or an InputError that says why not."""
    try:
        if path.stat().st_size > _LARGEST_BYTES:
            raise InputError(f"{path}: text files are limited to 1 GiB")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: this is not UTF-8 text; save it as UTF-8") from None


@dataclass(frozen=True)
class Table:
    path: Path
    names: tuple[str, ...]  # empty strings where a column has no heading
    cells: "pd.DataFrame"
    line_numbers: list[int]

    def is_text(self, column: int) -> bool:
        """Whether no cell of the column is a number."""
        import pandas as pd

        return bool(pd.to_numeric(self.cells[column], errors="coerce").isna().all())

    def numbers(self, column: int, *, gaps: bool = False) -> np.ndarray:
        """One column as floats. With `gaps`, empty and NaN cells are NaN instead of an error."""
        import pandas as pd

        cells = self.cells[column]
        values = pd.to_numeric(cells, errors="coerce").to_numpy(float)
        bad = ~np.isfinite(values) & (cells.notna().to_numpy() | (not gaps))
        if bad.any():
            row = int(bad.argmax())
            found = "nothing" if pd.isna(cells[row]) else repr(str(cells[row]))
            name = self.names[column] or f"column {column + 1}"
            raise InputError(f"{self.path}, line {self.line_numbers[row]}: {name} needs a number, and has {found}")
        return values


def _split(line: str, separator: str) -> list[str]:
    line = line.strip() if separator == " " else line
    return [
        cell.strip()
        for cell in next(csv.reader([line[:_LONGEST_LINE]], delimiter=separator, skipinitialspace=True), [])
    ]


def _count_numbers(cells: list[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)


def _find_separator(lines: list[str]) -> str:
    for separator in ";|\t,":
        rows = [_split(line, separator) for line in lines]
        if 2 * sum(len(cells) > 1 and _count_numbers(cells) > 0 for cells in rows) > len(rows):
            return separator
    return " "


def read_table(path: Path) -> Table:
    """Read a table of numbers. Its header, which may be a comment, is the line above the first row."""
    import pandas as pd

    lines = {
        number: line
        for number, line in enumerate(
            _SHEET_ERROR.sub("error ", read_text(path)).replace("\u2212", "-").splitlines(), 1
        )
        if line.strip(' \t,;|"\x1a')
    }
    body = {n: line.partition("#")[0] for n, line in lines.items() if line.lstrip(' \t"')[0] not in _COMMENT_MARKS}
    sample = {n: body[n][:_LONGEST_LINE] for n in list(body)[:_SAMPLE_LINES]}
    numeric = [line for line in sample.values() if _count_numbers(re.split(r'[\s;|,"]+', line))]
    if not numeric:
        raise InputError(f"{path}: there are no rows of numbers")
    separator = _find_separator(numeric[-max(3, len(numeric) // 2) :] if len(numeric) > 2 else numeric[-1:])

    def split(line: str) -> list[str]:
        return _split(line.replace("\t", " ") if separator == " " else line, separator)

    rows = {n: split(line) for n, line in sample.items()}
    counts = {n: _count_numbers(cells) for n, cells in rows.items()}
    usual = Counter(count for count in reversed(counts.values()) if count).most_common(1)
    if not usual:
        raise InputError(f"{path}: there are no rows of numbers; separate columns by commas, tabs or spaces")
    first = next(n for n, count in counts.items() if count >= usual[0][0])
    width = len(rows[first])
    # Rows with gaps may come before the first full one. What stands above the header is a title.
    above = [n for n in lines if n < first]
    while above and counts.get(above[-1]) and len(rows[above[-1]]) == width:
        first = above.pop()
    # Between spaces, a unit in brackets belongs to the word before it.
    texts = (lines[n].lstrip().lstrip(_COMMENT_MARKS) for n in reversed(above[-_SAMPLE_LINES:]))
    headings = [split(re.sub(r"(?<=\w) +(?=[\[(])", "", text) if separator == " " else text) for text in texts]
    headings = [cells for cells in headings if len(cells) == width and not _count_numbers(cells)]
    names = headings[0] if headings else [""] * width
    if len(headings) > 1 and all(map(_UNITS_ROW.fullmatch, names)):
        names = [
            f"{name} [{unit}]" if unit.strip("-[]() ") else name for name, unit in zip(headings[1], names, strict=True)
        ]
    if above and counts.get(above[-1]) and counts[above[-1]] == len(rows[above[-1]]):
        raise InputError(f"{path}, line {above[-1]}: this row does not have the {width} columns of the others")

    numbers = [n for n in body if n >= first]
    for n in numbers:
        if body[n].count(separator) != body[first].count(separator) and len(split(body[n])) != width:
            raise InputError(f"{path}, line {n}: this row does not have the {width} columns of the others")
    commas = any(_DECIMAL_COMMA.fullmatch(cell) for n in rows if n >= first for cell in rows[n])
    try:
        cells = pd.read_csv(
            io.StringIO("\n".join(body[n].strip(" ") for n in numbers)),
            sep=r"\s+" if separator == " " else separator,
            header=None,
            decimal="," if commas else ".",
            skipinitialspace=True,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        raise InputError(f"{path}: the rows from line {first} on do not form a table ({error})") from None
    return Table(path, tuple(names), cells, numbers)
