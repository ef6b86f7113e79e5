import os

import pytest
from hypothesis import settings

from tests.helpers import IDEAL_SKA, make, toy_gas, write_skewers

os.environ["OMP_NUM_THREADS"] = "1"  # tests run side by side
settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def gas_folder(tmp_path_factory):
    """Three models of the same 200 skewers."""
    folder = tmp_path_factory.mktemp("gas")
    for x_hi, log_fx, temperature_k in (0.2, -3, 15), (0.5, -2, 28), (0.8, -1, 200):
        write_skewers(folder / f"x{x_hi}.h5", toy_gas(200, 256, temperature_k, x_hi), x_hi=x_hi, log_fx=log_fx)
    return folder


@pytest.fixture(scope="session")
def global_data(tmp_path_factory):
    return make("global", tmp_path_factory.mktemp("global"), 3000, shard_rows=1100, channels=200)


@pytest.fixture(scope="session")
def forest_data(tmp_path_factory, gas_folder):
    return make("forest", tmp_path_factory.mktemp("forest"), 605, shard_rows=256, igm__source=gas_folder)


@pytest.fixture(scope="session")
def built_in_data(tmp_path_factory):
    return make("forest", tmp_path_factory.mktemp("built-in"), 6000, **IDEAL_SKA)
