import importlib.util
import os

import pytest

from support.environment import unavailable

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


def pytest_collect_file():
    if not importlib.util.find_spec("tensorflow"):
        unavailable("TensorFlow is not installed; `make test-slow` installs it")


@pytest.fixture
def seeded_keras():
    for name in ("keras", "tf_keras"):
        importlib.import_module(name).utils.set_random_seed(0)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "golden"
