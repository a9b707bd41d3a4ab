"""Copies the photograph out of scikit-image."""

import shutil
from importlib.metadata import distribution

shutil.copy(str(distribution("scikit-image").locate_file("skimage/data/coins.png")), "coins.png")
