"""The whole job on a bundled model: a Fashion-MNIST classifier that needs two small boards."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mcusplit import api
from mcusplit.base.progress import Progress, no_progress
from mcusplit.compiler.partition.analysis import DeviceEstimate
from mcusplit.device.verification import Verification

MODEL = Path(__file__).with_name("fashion.tflite")
IMAGES = Path(__file__).with_name("test_images.npz")
BOARD = "qemu-m4:flash=48K,ram=32K"
CLASSES = (
    "T-shirt/top",
    "Trouser",
    "Pullover",
    "Dress",
    "Coat",
    "Sandal",
    "Shirt",
    "Sneaker",
    "Bag",
    "Ankle boot",
)


@dataclass(frozen=True)
class Demo:
    one_board: DeviceEstimate
    """What the model would need on a single board."""
    verification: Verification
    predicted: list[str]
    true: list[str]


def run_demo(output: Path, progress: Progress = no_progress) -> Demo:
    with np.load(IMAGES) as data:
        brightness, labels = data["images"] / 255, data["labels"]
    result = api.run(MODEL, [BOARD, BOARD], output, inputs=brightness, progress=progress)
    (scores,) = result.outputs.values()
    return Demo(
        api.analyze(MODEL, [BOARD]).devices[0],
        result,
        [CLASSES[sample.argmax()] for sample in scores],
        [CLASSES[label] for label in labels],
    )
