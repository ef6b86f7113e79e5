"""What all figures share."""

import itertools
import os
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fastsim.errors import InputError
from fastsim.files import written_whole

_MARK = {"Software": "fastsim21"}
_HEADER_BYTES = 256  # of a PNG file, which hold the mark


def panels(count: int, columns: int = 4, inches: float = 3.1) -> tuple[Figure, list[Axes]]:
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure(figsize=(inches * columns, 0.95 * inches * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, number + 1) for number in range(count)]


def label(name: str, units: str) -> str:
    return name if units == "1" else f"{name} [{units}]"


def free_figure_path(wanted: Path) -> Path:
    """For a PNG figure that the user did not name: `wanted`, or else NAME-2, ... if a file of theirs is there."""

    def is_free(path: Path) -> bool:
        if not path.is_file():
            return not path.exists()
        with path.open("rb") as file:
            return b"Software\0" + _MARK["Software"].encode() in file.read(_HEADER_BYTES)

    others = (wanted.with_stem(f"{wanted.stem}-{number}") for number in itertools.count(2))
    return next(filter(is_free, itertools.chain([wanted], others)))


def save_figure(figure: Figure, path: str | os.PathLike[str]) -> None:
    path = Path(path)
    kind = path.suffix.lstrip(".").lower()
    if kind not in ("png", "pdf", "svg"):
        raise InputError(f"{path}: a figure's name must end in .png, .pdf or .svg")
    path.parent.mkdir(parents=True, exist_ok=True)
    with written_whole(path) as file:
        figure.savefig(file, format=kind, dpi=110, metadata=_MARK if kind == "png" else None)
