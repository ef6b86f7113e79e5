"""The reports of the papers' reproductions, in Markdown."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from fastsim.errors import InputError
from fastsim.files import written_whole

_SIZES = ("quick", "table", "full")
QUICK_NOTE = "This is the quick size, which only checks that everything runs: its scores mean nothing."


def check_size(size: str) -> None:
    if size not in _SIZES:
        raise InputError(f"size must be one of {', '.join(_SIZES)}")


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def write_report(folder: Path, title: str, paragraphs: Sequence[str]) -> str:
    text = "\n\n".join([f"# {title}", *paragraphs]) + "\n"
    with written_whole(folder / "report.md") as file:
        file.write(text.encode())
    return text
