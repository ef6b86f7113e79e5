"""The folder of a paper's reproduction, and its report in Markdown."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from fastsim.errors import InputError, check_count
from fastsim.files import claimed, written_whole
from learners.data.loader import memory_bytes

_SIZES = ("quick", "table", "full")
_MOST_SEED = 2**31  # a run also takes the next few
_QUICK_NOTE = "This is the quick size, which only checks that everything runs: its scores mean nothing."


def begin(folder: Path, paper: str, size: str, memory: int | str, seed: int, **others: str) -> None:
    """Check a run's options before any work. A folder's fits serve only the options that they were made with."""
    if size not in _SIZES:
        raise InputError(f"size must be one of {', '.join(_SIZES)}")
    options = {
        "paper": paper,
        "size": "quick" if size == "quick" else "table or full",
        "memory": f"{memory_bytes(memory):,} bytes",
        "seed": check_count("the seed", seed, 0, _MOST_SEED),
        **others,
    }
    if (path := folder / "options.json").exists():
        begun = json.loads(path.read_text())
        if key := next((key for key, value in options.items() if begun.get(key) != value), None):
            raise InputError(
                f"{folder} was begun with {key} {begun.get(key)}, not {options[key]}; choose another folder"
            )
    else:
        with claimed(folder), written_whole(path) as file:
            file.write(json.dumps(options).encode())


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def write_report(folder: Path, title: str, size: str, paragraphs: Sequence[str]) -> str:
    notes = [_QUICK_NOTE] if size == "quick" else []
    text = "\n\n".join([f"# {title}", *paragraphs, *notes]) + "\n"
    with written_whole(folder / "report.md") as file:
        file.write(text.encode())
    return text
