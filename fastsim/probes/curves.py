"""Recipe keys that take a name, or a user's table of some quantity against frequency."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from pydantic import ValidationInfo

from fastsim.errors import InputError
from fastsim.settings import known_name
from fastsim.tables import read_table


def _read_curve(path: Path, heading: str) -> list[tuple[float, float]]:
    """The two columns by their headings, or else in the order frequency in MHz, value."""
    table = read_table(path)
    frequency, value = (
        next((i for i, name in enumerate(table.names) if re.search(pattern, name, re.IGNORECASE)), None)
        for pattern in ("freq|mhz|^nu", heading)
    )
    if frequency is None or value is None or frequency == value:
        if len(table.names) != 2:
            raise InputError(f"{path}: two columns are needed, the frequency in MHz and the value")
        frequency, value = (1, 0) if frequency == 1 or (frequency is None and value == 0) else (0, 1)
    return list(zip(table.numbers(frequency).tolist(), table.numbers(value).tolist(), strict=True))


def name_or_curve(given: Any, names: Collection[str], kind: str, heading: str, info: ValidationInfo) -> Any:
    """One of `names`, or sorted (MHz, value) pairs. A file is kept by value, so the recipe needs it no more."""
    if isinstance(given, str | Path):
        try:
            return known_name(str(given), names, kind)
        except ValueError:
            path = (info.context or {}).get("folder", Path()) / Path(given).expanduser()
            if not (path.suffix or path.exists()):
                raise
        given = _read_curve(path, heading)
    try:
        pairs = sorted((float(mhz), float(value)) for mhz, value in given)
    except (TypeError, ValueError):
        pairs = []
    if len(dict(pairs)) < max(2, len(pairs)) or not all(min(pair) > 0 for pair in pairs):
        raise ValueError("a table needs two or more frequencies, each once, and positive values")
    return pairs
