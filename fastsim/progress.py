"""Progress on standard error: a bar on a terminal, and plain lines in a log."""

import sys
import time
from types import TracebackType
from typing import Self

_LINE_EVERY_S = 10


def say(message: str) -> None:
    """Tell the user something that is not the command's result."""
    print(message, file=sys.stderr, flush=True)


def format_bytes(count: float) -> str:
    power = min(max(len(str(int(count))) - 1, 0) // 3, 5)
    return f"{count / 1000**power:.{1 if power else 0}f} {' kMGTP'[power].strip()}B"


def format_seconds(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.{1 if seconds < 10 else 0}f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


class Progress:
    """A context in which `advance` counts finished work and shows its rate and the time left."""

    def __init__(self, label: str, total: int, unit: str = "rows", *, quiet: bool = False) -> None:
        self.label, self.total, self.unit, self.quiet = label, total, unit, quiet
        self.done, self.started = 0, time.monotonic()
        self._last_line, self._bar = self.started, None
        if sys.stderr.isatty() and not quiet:
            from rich import console, progress

            status = progress.TextColumn("{task.description}", markup=False)
            self._bar = progress.Progress(
                progress.BarColumn(), status, console=console.Console(stderr=True), transient=True
            )
            self._task = self._bar.add_task(label, total=total)

    def __enter__(self) -> Self:
        if self._bar:
            self._bar.start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if self._bar:
            self._bar.stop()
        if kind is None and self.done and not self.quiet:
            seconds = time.monotonic() - self.started
            say(f"{self.label}: {self.done:,} {self.unit} in {format_seconds(seconds)}, {self._rate()}")

    def _rate(self) -> str:
        rate = self.done / (time.monotonic() - self.started)
        return f"{rate:,.{0 if rate >= 10 else 2}f} {self.unit}/s"

    def advance(self, count: int, note: str = "") -> None:
        self.done += count
        now = time.monotonic()
        if self.quiet or not self.done or not (self._bar or now - self._last_line >= _LINE_EVERY_S):
            return
        left = format_seconds((now - self.started) * (self.total - self.done) / self.done)
        status = f"{self.label}: {self.done:,} of {self.total:,} {self.unit}, {self._rate()}, ETA {left} {note}"
        if self._bar:
            self._bar.update(self._task, completed=self.done, description=status)
        else:
            self._last_line = now
            say(status.rstrip())
