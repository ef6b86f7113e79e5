import pytest

import learners

QUICK = {"steps": 300, "width": 48}


@pytest.fixture(scope="session")
def global_model(global_data, tmp_path_factory):
    return learners.fit(global_data, tmp_path_factory.mktemp("model"), settings=QUICK)


@pytest.fixture(scope="session")
def forest_model(built_in_data, tmp_path_factory):
    return learners.fit(built_in_data, tmp_path_factory.mktemp("model"), settings=QUICK | {"batch": 64})
