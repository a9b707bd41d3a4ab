"""The float models of the quantising benchmark, and their samples."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from common import Places
from mcusplit.ir.graph import Array

SAMPLES = 200
GLITCH = 327.67
TIMM_PIXELS = 160
TIMM_MODELS = ("mobilenetv3_small_100.lamb_in1k", "mobilenetv2_100.ra_in1k")
PHOTOGRAPHS = (
    *("astronaut", "chelsea", "coffee", "hubble_deep_field", "immunohistochemistry", "retina"),
    "rocket",
)


@dataclass(frozen=True)
class Case:
    name: str
    path: Path
    calibration: Array
    unseen: Array
    labels: Array | None = None


def cases(places: Places) -> Iterator[Case]:
    folder, models = places.shared / "cases", places.shared / "models"
    calibration, unseen, labels = (
        np.load(folder / f"watch_{name}.npy") for name in ("calibration", "test", "test_labels")
    )
    calibration, unseen = calibration.astype(np.float32), unseen.astype(np.float32)
    yield Case("watch", folder / "watch.keras", calibration, unseen, labels)

    path, normalised = _without_normalisation(folder / "watch.keras", places.scratch)
    glitched = calibration.copy()
    glitched[17, 0, 0] = GLITCH
    yield Case("glitch", path, normalised(glitched), normalised(unseen), labels)

    import onnx

    path = folder / "torch_yolo_head.onnx"
    side = onnx.load(path).graph.input[0].type.tensor_type.shape.dim[-1].dim_value
    yield Case("yolo", path, *(x.transpose(0, 3, 1, 2) / np.float32(255) for x in _crops(side)))
    yield Case("resnet", _without_softmax(models / "resnet.h5", places.scratch), *_crops(32))
    path = _without_softmax(models / "vww.h5", places.scratch)
    yield Case("vww", path, *(x / np.float32(255) for x in _crops(96)))
    for name in TIMM_MODELS:
        if (path := places.downloads / f"{name}.onnx").is_file():
            yield Case(name.split("_")[0], path, *map(_as_for_imagenet, _crops(TIMM_PIXELS)))
        else:
            print(f"{path} is absent, and left out. docs/quantising.md says how to export it.")


def _crops(side: int) -> tuple[Array, Array]:
    from skimage import data
    from sklearn.datasets import load_sample_images

    photographs = [*load_sample_images().images, *(getattr(data, x)() for x in PHOTOGRAPHS)]
    random, crops = np.random.default_rng(0), []
    for _ in range(2 * SAMPLES):
        photograph = photographs[random.integers(len(photographs))]
        size = int(min(photograph.shape[:2]) * random.uniform(0.35, 1))
        top, left = (random.integers(length - size + 1) for length in photograph.shape[:2])
        crop = Image.fromarray(photograph[top : top + size, left : left + size])
        crops.append(np.asarray(crop.resize((side, side), Image.Resampling.BILINEAR), np.float32))
    return np.array(crops[:SAMPLES]), np.array(crops[SAMPLES:])


def _as_for_imagenet(images: Array) -> Array:
    normalised = (images / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return np.asarray(normalised.transpose(0, 3, 1, 2), np.float32)


def _without_softmax(path: Path, folder: Path) -> Path:
    import tf_keras

    model = tf_keras.models.load_model(path, compile=False)
    model.layers[-1].activation = tf_keras.activations.linear
    model.save(folder / path.name)
    return folder / path.name


def _without_normalisation(path: Path, folder: Path) -> tuple[Path, Callable[[Array], Array]]:
    import keras

    layers = [
        x
        for x in keras.saving.load_model(path).layers
        if not isinstance(x, keras.layers.InputLayer)
    ]
    first, *rest = layers
    keras.Sequential([keras.Input(first.output.shape[1:]), *rest]).save(folder / "rest.keras")
    return folder / "rest.keras", lambda samples: np.array(first(samples))
