"""Stores what a release wrote, and the names that it had, for tests/compiler/test_releases.py.

Run it once for each release, with that release installed and TensorFlow beside it:

    python tests/releases/store.py tests/releases/COMMIT
"""

import contextlib
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import program

import mcusplit

PACKAGE = Path(mcusplit.__file__).parent
PROJECT_FILE = """format = 1
model = "fashion.tflite"
boards = ["own-board.toml:reserve-ram=1K", "host"]
output = "project"
split-at = [1]
optimize = "ram"
golden = "golden.npz"
"""


def write_files():
    import keras

    model = next(PACKAGE.rglob("fashion.tflite"))
    shutil.copy(model, ".")
    shutil.copy(model.with_name("NOTICE"), ".")
    shutil.copytree(PACKAGE.parents[1] / "boards", "boards")
    shutil.copy("boards/host.toml", "own-board.toml")
    np.save("images.npy", np.random.default_rng(0).integers(-128, 128, (3, 28, 28, 1), np.int8))
    np.save("labels.npy", np.arange(3))
    Path("mcusplit.toml").write_text(PROJECT_FILE)
    boards = ["own-board.toml:reserve-ram=1K", "host"]
    mcusplit.generate("fashion.tflite", boards, "project", split_at=[1], optimize="ram")
    mcusplit.record("project", "golden.npz", samples=2)
    keras.utils.set_random_seed(0)
    dense = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2, name="dense")])
    mcusplit.record_training(dense, "training.npz", iterations=2, optimizer="adam")


def main(folder):
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as stored, contextlib.chdir(stored):
        write_files()
        shutil.make_archive(str(folder / "stored"), "xztar")
        lines = program.surface(Path(stored))
    (folder / "surface.txt").write_text("".join(f"{line}\n" for line in sorted(lines)))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
