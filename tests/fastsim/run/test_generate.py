import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from distributed import Client

import fastsim
from fastsim.files import claimed
from fastsim.run import folder
from fastsim.run.job import plan
from tests.helpers import FIDUCIAL, ON_LOOPBACK, make, same_rows


def test_workers_and_shard_size_change_no_bit(tmp_path, gas_folder, forest_data):
    settings = {"igm.source": gas_folder}
    assert same_rows(
        forest_data, fastsim.generate("forest", tmp_path, 605, workers=3, shard_rows=37, settings=settings)
    )


def test_a_users_client_writes_the_same_files(tmp_path, global_data):
    with Client(processes=False, n_workers=1, threads_per_worker=2, **ON_LOOPBACK) as client:
        fastsim.generate("global", tmp_path, 3000, client=client, shard_rows=1100, settings={"channels": 200})
    for path in global_data.path.rglob("*.h5"):
        assert path.read_bytes() == (tmp_path / path.relative_to(global_data.path)).read_bytes()


def test_a_script_needs_no_main_guard(tmp_path):
    (tmp_path / "s.py").write_text(
        "import fastsim\nprint(len(fastsim.generate('global', 'd', 20, workers=2, shard_rows=10)))"
    )
    assert subprocess.check_output([sys.executable, "s.py"], cwd=tmp_path, text=True, timeout=200) == "20\n"


def test_a_small_job_starts_no_cluster_and_writes_the_same_files(tmp_path, global_data):
    call = "fastsim.generate('global', '.', 3000, shard_rows=1100, settings={'channels': 200})"
    code = f"import sys, fastsim; {call}; print('distributed' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "False\n"
    for path in global_data.path.rglob("*.h5"):
        assert path.read_bytes() == (tmp_path / path.relative_to(global_data.path)).read_bytes()


def test_memory_does_not_grow_with_the_shard(tmp_path):
    peaks = []
    for rows in 100, 70_000, 280_000:
        job = plan("global", tmp_path / str(rows), rows, 0, None, {"channels": 16}, rows)
        with claimed(job.folder):
            folder.begin(job)
            tracemalloc.start()
            job.write(0)
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]


def test_a_long_job_that_stores_little_has_work_for_64_workers(tmp_path):
    assert plan("forest", tmp_path, 400_000, 0, None, {"arrays": "noisy_power"}, None).manifest.shard_count >= 64


def test_a_table_spreads_rows_over_its_lines_in_order(tmp_path):
    (tmp_path / "p.csv").write_text("t_z0;J_Z0\n5,5;10\n6;11\n7;12\n")
    data = make("global", tmp_path / "d", 9, params=tmp_path / "p.csv", channels=16)
    np.testing.assert_array_equal(data["params"][:, [0, 2]], np.repeat([[10, 5.5], [11, 6], [12, 7]], 3, axis=0))
    assert len(set(data["params"][:, 1])) == 9


def test_copies_of_a_noise_free_row_are_on_one_side(tmp_path):
    table = FIDUCIAL | {"J_z0": np.linspace(10, 20, 30)}
    held = make("global-signal", tmp_path, 300, params=table, channels=16)["held_out"][:].reshape(30, 10)
    assert held.sum() == 30
    assert not np.ptp(held, axis=1).any()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rows": 0}, "number of rows"),
        ({"rows": 10**12}, "number of rows"),
        ({"rows": 4 * 10**9, "settings": {"channels": 4096}}, "limit|disk"),
        ({"seed": -1}, "seed"),
        ({"workers": 0}, "workers"),
        ({"params": {"J_z": [10]}}, "did you mean J_z0"),
        ({"params": {"J_z0": [10, 99]}}, "J_z0 is 99 at entry 1"),
        ({"params": {"J_z0": [10, 11]}, "rows": 1}, "cannot cover"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(tmp_path, options, cause):
    with pytest.raises(fastsim.InputError, match=cause):
        fastsim.generate("global", tmp_path / "d", **options)
    assert not list(tmp_path.iterdir())


def test_the_estimate_knows_the_size_and_writes_nothing(tmp_path, global_data):
    cost = fastsim.estimate("global", tmp_path / "d", 3000, shard_rows=1100, settings={"channels": 200})
    assert cost.disk_bytes == pytest.approx(sum(p.stat().st_size for p in global_data.path.rglob("*.h5")), rel=0.02)
    assert not list(tmp_path.iterdir())
