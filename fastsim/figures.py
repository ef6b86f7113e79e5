"""What all figures share: labels, a journal's style, and saving."""

import io
import itertools
import os
from pathlib import Path
from typing import Any

import matplotlib.figure
from matplotlib.axes import Axes

from fastsim.errors import InputError
from fastsim.files import written_whole

FigurePath = str | os.PathLike[str] | None

FREQUENCY = r"$\nu$ [MHz]"
SIGNAL = r"$\delta T_\mathrm{b}$ [mK]"
SKY = r"$T_\mathrm{sky}$ [K]"
RESIDUAL = "residual [mK]"
WAVENUMBER = r"$k$ [MHz$^{-1}$]"
POWER = r"$k\,P(k)$"

_MARK = {"Software": "fastsim21"}
_HEADER_BYTES = 256  # of a PNG file, which hold the mark
_DOTS_PER_INCH = 130


class Figure(matplotlib.figure.Figure):
    """A figure that a notebook shows though pyplot, which is slow to load, does not know it."""

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png")
        return image.getvalue()


def panels(count: int, columns: int = 4, inches: float = 3.1) -> tuple[Figure, list[Axes]]:
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure(figsize=(inches * columns, 0.95 * inches * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, number + 1) for number in range(count)]


def legend_above(axes: Axes, **options: Any) -> None:
    """For a panel whose data may lie anywhere in it."""
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), frameon=False, borderaxespad=0, **options)


def free_figure_path(wanted: Path) -> Path:
    """For a PNG figure that the user did not name: `wanted`, or else NAME-2, ... if a file of theirs is there."""

    def is_free(path: Path) -> bool:
        if not path.is_file():
            return not path.exists()
        with path.open("rb") as file:
            return b"Software\0" + _MARK["Software"].encode() in file.read(_HEADER_BYTES)

    others = (wanted.with_stem(f"{wanted.stem}-{number}") for number in itertools.count(2))
    return next(filter(is_free, itertools.chain([wanted], others)))


def finished(figure: Figure, path: FigurePath) -> Figure:
    """The figure with ticks as journals have them, saved if there is a path."""
    for axes in figure.axes:
        axes.tick_params(which="both", direction="in", top=True, right=True)
    if path is not None:
        path = Path(path)
        kind = path.suffix.lstrip(".").lower()
        if kind not in ("png", "pdf", "svg"):
            raise InputError(f"{path}: a figure's name must end in .png, .pdf or .svg")
        path.parent.mkdir(parents=True, exist_ok=True)
        with written_whole(path) as file:
            figure.savefig(file, format=kind, dpi=_DOTS_PER_INCH, metadata=_MARK if kind == "png" else None)
    return figure
