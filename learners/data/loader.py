"""Shuffled batches from a dataset of any size, in bounded memory."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from fastsim.errors import InputError, check_count
from fastsim.store import dataset
from fastsim.store.dataset import Dataset

Split = Literal["train", "test", "all"]
DataSource = Dataset | str | os.PathLike[str]
DEFAULT_MEMORY = "1GB"

_FEWEST_SPANS = 16  # stretches of the dataset that are mixed at a time
_SPAN_BYTES = 2**23  # beside which opening a shard costs little
_LARGEST_BUFFER_BYTES = 2**28  # more mixes no better
_SPANNING_ROWS = 2**15  # that show how far the parameters of a file of many signals reach
_ROW_OVERHEAD_BYTES = 16  # for its place in the shuffled order
_LEAST_MEMORY_BYTES = 10**6


def memory_bytes(size: int | str) -> int:
    """Bytes from a number, or from text such as 256MB, 1GB or 2GiB."""
    match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*([kmgt]?)(i?)b?\s*", str(size).lower())
    count = int(float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " ")) if match else 0
    if count < _LEAST_MEMORY_BYTES:
        raise InputError(f"memory must be a size of 1MB or more, such as 256MB or 2GB, not {size}")
    return count


def as_dataset(data: DataSource) -> Dataset:
    return data if isinstance(data, Dataset) else dataset.open(data)


def spanned_ranges(data: Dataset) -> dict[str, tuple[float, float]]:
    """The priors, or the values that the rows really span where a table or a user's files set them."""
    ranges = data.recipe.priors | {name: (values.min(), values.max()) for name, values in data.manifest.table.items()}
    if files := len(data.manifest.input_digest.split()):  # the first groups take every file in turn
        params = data["params"][: max(files * data.group_size, _SPANNING_ROWS)]
        ranges = dict(zip(ranges, zip(params.min(axis=0), params.max(axis=0), strict=True), strict=True))
    return {name: (float(low), float(high)) for name, (low, high) in ranges.items()}


class Loader:
    """Batches of a dataset's rows, in bounded memory.

    Iterating gives dicts from an array's name to a batch of its rows, with every row of the split once. A group's rows
    stay together and in order, and a last group that is incomplete is left out.

    Parameters
    ----------
    data : Dataset or path
    arrays : sequence of str
        The names of those to read.
    split : {"train", "test", "all"}
        "test" is the held-out rows.
    batch_rows : int
    memory : int or str
        The most data to hold at once, such as "256MB".
    shuffle : bool
    seed : int
        It fixes the order of each pass.
    rows : int, optional
        Use only the dataset's first rows.

    Examples
    --------
    >>> data = fastsim.generate("global", "data/sky", 2000, settings={"channels": 64})
    >>> [len(batch["spectrum"]) for batch in learners.Loader(data, ["spectrum", "params"], batch_rows=1000)]
    [1000, 800]
    """

    def __init__(
        self,
        data: DataSource,
        arrays: Sequence[str],
        *,
        split: Split = "train",
        batch_rows: int = 1024,
        memory: int | str = DEFAULT_MEMORY,
        shuffle: bool = True,
        seed: int = 0,
        rows: int | None = None,
    ) -> None:
        self.data = data = as_dataset(data)
        self.arrays = [arrays] if isinstance(arrays, str) else list(arrays)
        if absent := [name for name in self.arrays if name not in data.array_names]:
            raise InputError(f"{data.path} does not store {absent[0]}; generate it with that among its arrays")
        if split not in ("train", "test", "all") or batch_rows < 1:
            raise InputError("split must be train, test or all, and batch_rows 1 or more")
        seed = check_count("the seed", seed, 0, 2**64 - 1)
        self.split, self.shuffle, self.seed, self.epoch = split, shuffle, seed, 0
        group = data.group_size
        self.rows = min(rows or len(data), len(data)) // group * group
        row_bytes = _ROW_OVERHEAD_BYTES + sum(data[name].row_bytes for name in self.arrays)
        # Half is the buffer. The rest is for batches and for whatever the caller makes of them.
        self._memory_bytes = budget = memory_bytes(memory)
        buffer_rows = min(budget // 2, _LARGEST_BUFFER_BYTES) // row_bytes
        self.batch_rows = max(1, min(batch_rows, budget // 4 // row_bytes) // group) * group
        whole = int(np.lcm(group, data.chunk_rows))  # a chunk that is cut is read twice
        whole = whole if whole <= buffer_rows else group
        self._span_rows = max(1, min(buffer_rows // _FEWEST_SPANS, _SPAN_BYTES // row_bytes) // whole) * whole
        self._spans_per_buffer = max(1, buffer_rows // self._span_rows)

    def with_arrays(self, arrays: Sequence[str]) -> "Loader":
        """A plain loader of the same rows, that gives these stored arrays."""
        options: dict = {"split": self.split, "shuffle": self.shuffle, "seed": self.seed, "rows": self.rows}
        return Loader(self.data, arrays, batch_rows=self.batch_rows, memory=self._memory_bytes, **options)

    def __iter__(self) -> Iterator[dict[str, np.ndarray]]:
        self.epoch += 1
        return self.batches(self.epoch - 1)

    def batches(self, epoch: int, part: int = 0, parts: int = 1) -> Iterator[dict[str, np.ndarray]]:
        """Pass number `epoch`. Readers that ask for each of `parts` parts see every row once between them."""
        rng, group = np.random.default_rng([self.seed, epoch]), self.data.group_size
        starts = np.arange(0, self.rows, self._span_rows)
        starts = (rng.permutation(starts) if self.shuffle else starts)[part::parts]
        step, carried = max(1, self._spans_per_buffer // parts), None
        buffers = self.data.buffers([*self.arrays, "held_out"], min(step * self._span_rows, self.rows))
        for first in range(0, len(starts), step):
            spans = [(start, min(start + self._span_rows, self.rows)) for start in sorted(starts[first : first + step])]
            buffer = self.data.read(list(buffers), spans, buffers)
            held_out = buffer["held_out"][::group] == 1
            groups = np.flatnonzero((held_out == (self.split == "test")) | (self.split == "all"))
            order = ((rng.permutation(groups) if self.shuffle else groups)[:, None] * group + np.arange(group)).ravel()
            while len(order):
                wanted = self.batch_rows - (len(carried[self.arrays[0]]) if carried else 0)
                batch = {name: buffer[name].take(order[:wanted], axis=0) for name in self.arrays}
                if carried:
                    batch = {name: np.concatenate([carried[name], batch[name]]) for name in self.arrays}
                carried, order = (batch if len(order) < wanted else None), order[wanted:]
                if not carried:
                    yield batch
        if carried:
            yield carried
