"""Text tables as people save them: any common separator, comments, titles and empty rows."""

import io
import re
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fastsim.errors import InputError
from fastsim.observations.columns import Column, Table
from fastsim.observations.text_headers import COMMENT_MARKS, count_numbers, find_headings, is_units_row, split

if TYPE_CHECKING:
    import pandas as pd

_LARGEST_BYTES = 2**30
_SAMPLE_LINES, _SAMPLE_CHARACTERS, _FEWEST_SAMPLE_LINES = 200, 2**18, 6  # from which the layout is learnt
_LONGEST_LINE = 2**16  # that is split to find the separator
_DECIMAL_COMMA, _DECIMAL_POINT = (re.compile(rf"[-+]?\d*{mark}\d+([eE][-+]?\d+)?") for mark in (",", r"\."))
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,' \u00a0\u202f]\d{3})+([.,]\d*)?")
_SHEET_ERROR = re.compile(r"#(?=(N/A|DIV/0!|REF!|VALUE!|NUM!|NAME\?|NULL!))")  # a cell, though it starts like a comment
_EMPTY = re.compile(r'[ \t,;|"\x1a]*|```\w*')  # or the fence around a table that was pasted from Markdown
_SWAP_MARKS = str.maketrans(",.", ".,")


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
class _Cells:
    frame: "pd.DataFrame"
    lines: list[int]
    decimal: str

    def _parsed(self, column: int) -> np.ndarray:
        import pandas as pd

        cells = self.frame[column]
        if self.decimal == "," and cells.dtype.kind not in "fiub":
            cells = cells.astype(str).str.translate(_SWAP_MARKS)
        return pd.to_numeric(cells, errors="coerce").to_numpy(float)

    def labels(self, column: int) -> tuple[str, ...]:
        cells = self.frame[column]
        is_text = cells.dtype.kind not in "fiub" and np.isnan(self._parsed(column)).all()
        return tuple(map(str, cells)) if is_text else ()

    def numbers(self, column: int, heading: str = "") -> np.ndarray:
        values = self._parsed(column)
        if (bad := ~np.isfinite(values) & self.frame[column].notna().to_numpy()).any():
            found = str(self.frame[column][row := int(bad.argmax())]).replace("error ", "#")
            cure = "; write it without a thousands separator" * bool(_THOUSANDS.fullmatch(found))
            name = heading or f"column {column + 1}"
            raise ValueError(f"line {self.lines[row]}: {name} needs a number, and has {found[:40]!r}{cure}")
        return values

    def grid(self, columns: list[int]) -> np.ndarray:
        for column, kind in self.frame.dtypes[columns].items():
            if kind.kind not in "fiub":
                self.numbers(column)
        return self.frame[columns].to_numpy(float)


def _find_separator(lines: list[str]) -> str:
    def fits(cells: list[str], separator: str) -> bool:
        # A comma inside a number, as in "50.0 6,113.8", cuts off a cell that is two numbers.
        is_cut = separator == "," and any(count_numbers(cell.split()) == len(cell.split()) > 1 for cell in cells[:9])
        return len(cells) > 1 and count_numbers(cells) > 0 and not is_cut

    for separator in ";|\t,":
        if 2 * sum(fits(split(line[:_LONGEST_LINE], separator), separator) for line in lines) > len(lines):
            return separator
    return " "


def _sample(body: dict[int, str]) -> dict[int, str]:
    sample, size = dict[int, str](), 0
    for number, line in body.items():
        if len(sample) >= (_FEWEST_SAMPLE_LINES if size > _SAMPLE_CHARACTERS else _SAMPLE_LINES):
            break
        sample[number], size = line, size + len(line)
    return sample


def _first_row(rows: dict[int, list[str]]) -> tuple[int, int]:
    """The line at which the rows start, even if that one is faulty, and how many columns most of them have."""
    counts = {n: 0 if is_units_row(cells) else count_numbers(cells) for n, cells in rows.items()}
    usual = Counter((count, len(rows[n])) for n, count in reversed(counts.items()) if count).most_common(1)
    if not usual:
        raise ValueError("there are no rows of numbers; separate columns by commas, tabs or spaces")
    numbers, width = usual[0][0]
    first = next(n for n in rows if counts[n] >= numbers and len(rows[n]) == width)
    for n in reversed([n for n in rows if n < first]):
        is_mostly_numbers = count_numbers(rows[n][:1]) and (2 * counts[n] > len(rows[n]) or counts[n] >= numbers)
        if not (counts[n] and (len(rows[n]) == width or is_mostly_numbers)):
            break
        first = n
    return first, width


def _decimal_mark(rows: dict[int, list[str]], separator: str) -> str:
    cells = [(n, cell) for n, row in rows.items() for cell in row if len(cell) < 64]
    commas = [(n, cell) for n, cell in cells if _DECIMAL_COMMA.fullmatch(cell)]
    if len(commas) <= sum(bool(_DECIMAL_POINT.fullmatch(cell)) for _, cell in cells):
        return "."
    if separator != ";" and all(_THOUSANDS.fullmatch(cell) for _, cell in commas):
        raise ValueError(
            "line {}: the comma in {!r} may be a thousands separator or a decimal mark; "
            "write numbers with a decimal point and no separator".format(*commas[0])
        )
    return ","


def _check_widths(rows: dict[int, str], separator: str, width: int) -> None:
    for n, line in rows.items():
        if (separator == " " or line.count(separator) != width - 1) and (own := len(split(line, separator))) != width:
            cure = ""
            if own > width and not count_numbers(split(line, separator)[-1:]):
                cure = "; start a note with #"
            elif own > width and re.search(rf"\d{re.escape(separator)}\d{{3}}(?!\d)", line):
                cure = "; write numbers without a thousands separator"
            raise ValueError(f"line {n}: most rows have {width} columns, and this one has {own}{cure}")


def _columns(cells: _Cells, headings: list[str]) -> list[Column]:
    if any(headings):
        # A column without a heading beside others is a row's number, or the empty end of each line.
        return [Column(h, partial(cells.numbers, i, h), "", cells.labels(i)) for i, h in enumerate(headings) if h]
    filled = np.flatnonzero(cells.frame.notna().any()).tolist()
    labels = cells.labels(filled[0])
    if 1 < len(set(labels)) == len(labels) < len(filled):  # each row is a column, and starts with its heading
        return [Column(name, row.copy) for name, row in zip(labels, cells.grid(filled[1:]), strict=True)]
    return [Column("", partial(cells.grid, filled))]


def read_text_table(path: Path) -> Table:
    """Its header, which may be a comment, stands above the first row."""
    import pandas as pd

    text = _SHEET_ERROR.sub("error ", read_text(path)).replace("\u2212", "-")
    lines = {n: line for n, line in enumerate(text.splitlines(), 1) if not _EMPTY.fullmatch(line)}
    body = {n: line.partition("#")[0] for n, line in lines.items() if line.lstrip(' \t"')[0] not in COMMENT_MARKS}
    sample = _sample(body)
    numeric = [line for line in sample.values() if count_numbers(re.split(r'[\s;|,"]+', line[:_LONGEST_LINE]))]
    if not numeric:
        raise ValueError("there are no rows of numbers")
    separator = _find_separator(numeric[-max(3, len(numeric) // 2) :] if len(numeric) > 2 else numeric[-1:])
    sampled = {n: split(line, separator) for n, line in sample.items()}
    first, width = _first_row(sampled)
    rows, above = {n: line for n, line in body.items() if n >= first}, {n: lines[n] for n in lines if n < first}
    _check_widths(rows, separator, width)
    headings, used = find_headings(above, separator, width)
    decimal = _decimal_mark({n: cells for n, cells in sampled.items() if n >= first}, separator)
    try:
        frame = pd.read_csv(
            io.StringIO("\n".join(line.strip(" ") for line in rows.values())),
            sep=r"\s+" if separator == " " else separator,
            header=None,
            decimal=decimal,
            na_values=["--"],  # how astropy and NumPy print a masked value
            skipinitialspace=True,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        raise ValueError(f"the rows from line {first} on do not form a table ({error})") from None
    columns = _columns(_Cells(frame, list(rows), decimal), headings)
    is_turned = not any(headings) and bool(columns[0].heading)
    return Table(columns, () if is_turned else list(rows), [line for n, line in above.items() if n not in used])
