import itertools
import os
import shutil

import h5py
import pytest

import learners
from tests.helpers import make, run


def write_plainly(path, size):
    block = os.urandom(2**22)
    with path.open("wb") as file:
        for _ in range(size // len(block)):
            file.write(block)
        os.fsync(file.fileno())


@pytest.mark.parametrize("memory", ["256MB", "1GB"])
def test_shuffling_loader_against_sequential_h5py(race, timed, tmp_path, memory):
    data = make("global", tmp_path, 200_000 if timed else 2000, arrays="spectrum", shard_rows=4096)

    def read_in_order():
        for path in sorted(tmp_path.glob("shards/*.h5")):
            with h5py.File(path) as file:
                file["spectrum"][()], file["params"][()]

    loader = learners.Loader(data, ["spectrum", "params"], split="all", memory=memory)
    assert race(lambda: sum(len(batch["params"]) for batch in loader), read_in_order, rounds=3) == len(data)
    shutil.rmtree(tmp_path)


def test_generate_command_against_a_plain_write(race, timed, tmp_path):
    rows, turn = 1_000_000 if timed else 1000, itertools.count()
    result = race(
        lambda: run("fastsim", "generate", "global", "-n", rows, "--workers", 2, "-o", tmp_path / str(next(turn))),
        lambda: write_plainly(tmp_path / "plain", rows * 8273),
        rounds=1,
    )
    shutil.rmtree(tmp_path)
    assert result.returncode == 0, result.stderr
