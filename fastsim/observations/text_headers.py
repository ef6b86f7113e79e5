"""The headings of a text table, from the lines above its rows."""

import csv
import re
from collections.abc import Iterator

from fastsim.observations.units import is_usual

COMMENT_MARKS = "#%!"
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+|\d{1,3}([.,']\d{3})+([.,]\d*)?)([eE][-+]?\d+)?")
_LONGEST_NUMBER = 64
_LONGEST_HEADER = 2**17 - 1  # the longest cell that the csv module takes
_MOST_LINES = 200  # above the rows that are searched for a header
_DESCRIBED_COLUMN = re.compile(r"(?:col(?:umn)?\.?\s*)?\(?(\d+)\s*[:.)=-]*\s+(\D.*)", re.IGNORECASE)
_LEAD_IN = re.compile(r"^(columns?|cols|fields|units?)\s*[:=]\s*", re.IGNORECASE)
_IN_BRACKETS = re.compile(r"\[.*\]|\(.*\)")
_HAS_NO_UNIT = re.compile(r"weight|flag|mask|index|chan|redshift|^[zw]$", re.IGNORECASE)
_AXIS_WORD = re.compile(r"freq|hz|^nu$|^z$|redshift", re.IGNORECASE)


def split(line: str, separator: str) -> list[str]:
    """The cells of a line. A space stands for any white space."""
    if separator == " " and '"' not in line:
        return line.split()
    line = line.replace("\t", " ").strip() if separator == " " else line
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
    except csv.Error:
        raise ValueError(f"the line that starts {line[:30]!r} is too long to be a row of a table") from None


def count_numbers(cells: list[str]) -> int:
    return sum(len(cell) < _LONGEST_NUMBER and bool(_NUMBER.fullmatch(cell)) for cell in cells)


def _readings(line: str, separator: str) -> Iterator[list[str]]:
    """Ways to cut a line into headings, the likeliest first. They may be separated otherwise than the values."""
    line = _LEAD_IN.sub("", line.lstrip(" ").lstrip(COMMENT_MARKS).lstrip(" "))
    if separator != " ":
        yield split(line, separator)
    line = line[:_LONGEST_HEADER].strip()
    yield from (split(line, other) for other in "\t;|," if other in line and other != separator)
    yield [cell for cell in split(line, "|") if cell]  # between the bars of a drawn table
    words = re.sub(r"\[[^\[\]]*\]|\([^()]*\)", lambda found: found[0].replace(" ", ""), line)
    yield split(re.sub(r"(?<=\w) +(?=[\[(])", "", words), " ")
    yield re.split(r"\s{2,}|\t", line)
    yield re.split(r"(?<=[\])])\s+", line)
    yield re.split(r"(?<=[\])])\s+|\s{2,}|\t", line)


def is_units_row(cells: list[str]) -> bool:
    units = [cell.strip("[]() ") for cell in cells]
    is_marked = (_IN_BRACKETS.fullmatch(cell) or len(unit) < 12 for cell, unit in zip(cells, units, strict=True))
    stated = [unit for unit in units if unit.strip("-1")]
    return all(is_marked) and any(is_usual(unit) for unit in stated) and count_numbers(stated) == 0


def _with_units(headings: list[str], units: list[str]) -> list[str] | None:
    """None if it is not clear which unit is whose. Between spaces, a column without a unit leaves no cell."""
    takers = [i for i, name in enumerate(headings) if len(units) == len(headings) or not _HAS_NO_UNIT.search(name)]
    if len(takers) != len(units):
        return None
    stated = {i: unit.strip("[]() ") for i, unit in zip(takers, units, strict=True) if unit.strip("-[]() ")}
    return [f"{name} [{stated[i]}]" if i in stated else name for i, name in enumerate(headings)]


def _described(lines: dict[int, str], width: int) -> dict[int, str]:
    """By line, a description of each column, as in "# Column 2: temperature (mK)"; empty unless all have one."""
    found = {n: match for n, line in lines.items() if (match := _DESCRIBED_COLUMN.match(line.lstrip(" #%!")))}
    is_whole = [int(match[1]) for match in found.values()] == list(range(1, width + 1))
    return {n: match[2].strip() for n, match in found.items()} if is_whole else {}


def _header_line(fitting: dict[int, list[str]]) -> int:
    """Of the lines with a cell for each column, nearest first: the one that names an axis, and is not just units."""
    named = [n for n, cells in fitting.items() if not all(is_usual(cell.strip("[]() ")) for cell in cells)]
    with_axis = [
        n for n in named if any(_AXIS_WORD.search(cell) and not is_usual(cell.strip("[]() ")) for cell in fitting[n])
    ]
    return (with_axis or named or list(fitting))[0]


def find_headings(above: dict[int, str], separator: str, width: int) -> tuple[list[str], list[int]]:
    """The `width` headings among the lines above the rows, and the lines that gave them. Both may be empty."""
    lines = {n: above[n] for n in list(above)[-_MOST_LINES:] if above[n].strip(" \t-=+|:,;#")}
    if described := _described(lines, width):
        return list(described.values()), list(described)
    readings = {n: list(_readings(lines[n], separator)) for n in reversed(lines)}
    fitting = {
        n: found[0]
        for n, ways in readings.items()
        if (found := [cells for cells in ways if len(cells) == width and not count_numbers(cells)])
    }
    if fitting:
        header = _header_line(fitting)
        for n in (n for n in readings if n > header):
            for units in filter(is_units_row, readings[n]):
                if headings := _with_units(fitting[header], units):
                    return headings, [header, n]
        return fitting[header], [header]
    last = next(iter(readings), 0)
    most = max(readings.get(last, [[]]), key=len)
    if 1 < len(most) < width and any(map(_AXIS_WORD.search, most)) and not count_numbers(most):
        thousands = ", and write numbers without a thousands separator" * (separator in ", ")
        raise ValueError(f"line {last}: there are {len(most)} headings for {width} columns; name each one{thousands}")
    return [], []
