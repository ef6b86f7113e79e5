import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastsim
import learners
from learners.data.loader import memory_bytes
from tests.helpers import make


def stacked(batches, name):
    return np.concatenate([batch[name] for batch in batches])


@given(split=st.sampled_from(["train", "test", "all"]), batch_rows=st.integers(1, 700), megabytes=st.integers(1, 9))
def test_every_row_of_the_split_comes_once(global_data, split, batch_rows, megabytes):
    batches = list(
        learners.Loader(global_data, ["params", "signal"], split=split, batch_rows=batch_rows, memory=f"{megabytes}MB")
    )
    held = global_data["held_out"][:] == 1
    wanted = np.flatnonzero({"train": ~held, "test": held, "all": held | True}[split])
    order, truth = stacked(batches, "params")[:, 0].argsort(), global_data["params"][wanted][:, 0].argsort()
    np.testing.assert_array_equal(stacked(batches, "signal")[order], global_data["signal"][wanted[truth]])
    assert len({len(batch["params"]) for batch in batches[:-1]}) <= 1


def test_passes_differ_and_seeds_repeat(global_data):
    loader = learners.Loader(global_data.path, ["params"], seed=3)
    first, second = stacked(loader, "params"), stacked(loader, "params")
    assert not np.array_equal(first, second)
    np.testing.assert_array_equal(first, stacked(learners.Loader(global_data, ["params"], seed=3), "params"))


def test_groups_stay_whole(forest_data):
    batches = list(learners.Loader(forest_data, ["params", "absorption"], split="all", batch_rows=25, memory="2MB"))
    assert len(stacked(batches, "params")) == 600
    assert not any(np.ptp(batch["params"].reshape(-1, 10, 2), axis=1).any() for batch in batches)


def test_a_sorted_design_is_mixed_within_the_budget(tmp_path):
    data = make("global-signal", tmp_path, 100_000, design="hammersley", channels=128)
    tracemalloc.start()
    spreads = [batch["params"][:, 0].std() for batch in learners.Loader(data, ["params", "signal"], memory="20MB")]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6
    assert np.median(spreads) > 0.8 * data["params"][:, 0].std()


def test_sizes():
    assert [memory_bytes(size) for size in ("256MB", "1.5 gb", "1GiB", 2**20)] == [256e6, 1.5e9, 2**30, 2**20]
    for size in "lots", "256", "-1GB":
        with pytest.raises(fastsim.InputError, match="256MB"):
            memory_bytes(size)


@pytest.mark.parametrize("start", ["fork", "spawn"])
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_torch_workers_share_out_the_rows(global_data, start):
    from torch.utils.data import DataLoader

    dataset = learners.TorchDataset(learners.Loader(global_data, ["params"], split="all", batch_rows=100, memory="1MB"))
    global_data["params"][:1]  # a file that was read before the fork must not matter
    loader = DataLoader(dataset, batch_size=None, num_workers=2, multiprocessing_context=start, persistent_workers=True)
    first, second = (stacked(loader, "params")[:, 0] for _ in range(2))
    assert sorted(first) == sorted(second) == sorted(global_data["params"][:, 0])
    assert not np.array_equal(first, second)
