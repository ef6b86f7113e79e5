"""The loader as a torch dataset, for people who bring their own model."""

from collections.abc import Iterator

import torch
from torch.utils.data import IterableDataset, get_worker_info

from learners.data.loader import Loader


class TorchDataset(IterableDataset[dict[str, torch.Tensor]]):
    """A Loader's batches as tensors, for torch's DataLoader with ``batch_size=None``.

    Its workers, forked or spawned, share out the rows and the memory budget. Each pass has a new order, which follows
    torch's seed.

    Parameters
    ----------
    loader : Loader

    Examples
    --------
    >>> from torch.utils.data import DataLoader
    >>> data = fastsim.generate("global", "data/sky", 2000, settings={"channels": 64})
    >>> batches = learners.TorchDataset(learners.Loader(data, ["spectrum"], batch_rows=256))
    >>> next(iter(DataLoader(batches, batch_size=None)))["spectrum"].shape
    torch.Size([256, 64])
    """

    def __init__(self, loader: Loader) -> None:
        self.loader = loader

    def __iter__(self) -> Iterator[dict[str, torch.Tensor]]:
        if worker := get_worker_info():
            # Workers are copies, so only torch's seed tells one pass from the next; persistent ones also count.
            self.loader.epoch += 1
            batches = self.loader.batches(worker.seed - worker.id + self.loader.epoch, worker.id, worker.num_workers)
        else:
            batches = iter(self.loader)
        return ({name: torch.from_numpy(array) for name, array in batch.items()} for batch in batches)
