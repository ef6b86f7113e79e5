"""Encoded training rows, kept in a temporary file so that any number of them fits the memory budget."""

import copy
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

_SPANS_PER_BLOCK = 64
_LARGEST_BLOCK_BYTES = 2**26

Block = tuple[np.ndarray, np.ndarray]  # features, and parameters scaled so that their priors are [0, 1]


class Examples:
    """Rows are appended in random order, so the first n of them are a fair sample."""

    def __init__(self, folder: Path, memory_bytes: int) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self.memory_bytes, self.count, self.features, self.targets = memory_bytes, 0, 0, 0
        self.run = 1  # consecutive rows that share their gas, and so must stay on one side of a split
        self.reserved = 0  # first rows that share no parameters with the later ones, where rows repeat each other
        self._first = 0

    def part(self, start: int, stop: int) -> "Examples":
        """A view of some of the rows."""
        view = copy.copy(self)
        view._first, view.count, view.reserved = self._first + start, stop - start, 0
        return view

    def set_aside(self, one_in: int, most: int = 10_000) -> tuple[Block, "Examples"]:
        """Some rows in memory, to calibrate or validate with, and a view of the others."""
        count = max(2, min(self.count // one_in, most, self.memory_bytes // 8 // self.row_bytes))
        count = self.run * max(1, count // self.run)
        if 2 <= self.reserved <= self.count // 2:
            return self.read(0, min(count, self.reserved)), self.part(self.reserved, self.count)
        return self.read(0, count), self.part(count, self.count)

    def __len__(self) -> int:
        return self.count

    def close(self) -> None:
        self._file.close()

    def append(self, features: np.ndarray, targets: np.ndarray) -> None:
        self.features, self.targets = features.shape[1], targets.shape[1]
        self._file.write(np.hstack([features, targets], dtype=np.float32).tobytes())
        self.count += len(features)

    @property
    def row_bytes(self) -> int:
        return 4 * (self.features + self.targets)

    @property
    def block_rows(self) -> int:
        """As many as can be held and copied a few times."""
        return max(1, min(self.memory_bytes // 6, _LARGEST_BLOCK_BYTES) // self.row_bytes)

    def _read(self, spans: list[tuple[int, int]]) -> np.ndarray:
        table, filled = np.empty((sum(b - a for a, b in spans), self.features + self.targets), np.float32), 0
        for start, stop in spans:
            self._file.seek((self._first + start) * self.row_bytes)
            self._file.readinto(table[filled : filled + stop - start].data)
            filled += stop - start
        return table

    def read(self, start: int = 0, stop: int | None = None) -> Block:
        table = self._read([(start, self.count if stop is None else min(stop, self.count))])
        return table[:, : self.features], table[:, self.features :]

    def blocks(self, rows: int) -> Iterator[Block]:
        """All rows, in order."""
        for first in range(0, self.count, rows):
            yield self.read(first, first + rows)

    def batches(self, rows: int, rng: np.random.Generator) -> Iterator[Block]:
        """All rows, shuffled, in batches of about `rows`."""
        span = max(1, min(self.memory_bytes // 4, _LARGEST_BLOCK_BYTES) // self.row_bytes // _SPANS_PER_BLOCK)
        starts = rng.permutation(np.arange(0, self.count, span))
        for part in np.array_split(starts, -(-len(starts) // _SPANS_PER_BLOCK)):
            table = self._read([(first, min(first + span, self.count)) for first in part])
            for picks in np.array_split(rng.permutation(len(table)), max(1, round(len(table) / rows))):
                batch = table.take(picks, axis=0)
                yield batch[:, : self.features], batch[:, self.features :]
