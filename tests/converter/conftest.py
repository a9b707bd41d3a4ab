import importlib.util
import os

from support.environment import unavailable

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


def pytest_collect_file():
    if not importlib.util.find_spec("tensorflow"):
        unavailable("TensorFlow is not installed; `make test-converter` installs it")
