"""What the benchmarks share."""

import gzip
import json
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mcusplit.ir.graph import Array, Graph
from mcusplit.ir.ops import Reference
from mcusplit.model.samples.given import to_stored

MODELS = ("ad01", "kws", "resnet", "vww")
BOARD = "qemu-m4"
FASHION = Path("/usr/share/datasets/fashion-mnist")
CALIBRATION_IMAGES = 256


@dataclass(frozen=True)
class Places:
    shared: Path
    scratch: Path
    saves: bool
    """Whether the figures go into the docs."""
    only: Sequence[str]
    """Words that the board, model and options of a run of the kernels must hold."""
    jobs: int
    downloads: Path
    """Holds models that the user exported."""

    def model(self, name: str) -> Path:
        return self.shared / "models" / f"{name}.tflite"


def mcusplit(*arguments: str | Path) -> str:
    command = [sys.executable, "-m", "mcusplit", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(done.stderr)
    return done.stdout


def mcusplit_json(*arguments: str | Path) -> Any:
    return json.loads(mcusplit(*arguments, "--json"))


def report(
    title: str, value: float, *, most: float | None = None, least: float | None = None
) -> bool:
    """Prints a figure beside its target, and returns whether it meets that."""
    is_met = (most is None or value <= most) and (least is None or value >= least)
    target = f"at most {most:,}" if most is not None else f"at least {least:,}" if least else ""
    figure = f"{value:,}" if isinstance(value, int) else f"{value:,.2f}"
    print(f"{title:<60}{figure:>12}  {target}{'' if is_met else '  MISSED'}")
    return is_met


def percent_right(graph: Graph, images: Array, labels: Array, *, as_nnom: bool = False) -> float:
    reference = Reference(graph, as_nnom=graph.layers if as_nnom else ())
    (entry,), (scores,) = graph.inputs, graph.outputs
    classes = [reference.run({entry: to_stored(entry, x)[0]})[scores].argmax() for x in images]
    return 100 * float(np.mean(classes == labels))


def fashion_mnist() -> tuple[Array, Array, Array]:
    """Training images to calibrate with, the test images, and their classes."""
    if not FASHION.is_dir():
        sys.exit("This needs Fashion-MNIST: sudo apt-get install dataset-fashion-mnist")

    def read(name: str, header_bytes: int) -> Array:
        return np.frombuffer(
            gzip.decompress((FASHION / name).read_bytes()), np.uint8, offset=header_bytes
        )

    train, test = (
        read(f"{s}-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28, 1) for s in ("train", "t10k")
    )
    scale = np.float32(255)
    return train[:CALIBRATION_IMAGES] / scale, test / scale, read("t10k-labels-idx1-ubyte.gz", 8)
