"""Reports in Markdown."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from fastsim.files import written_whole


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
