"""Writes stripes.onnx, with photos of stripes in four directions and their labels."""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from PIL import Image

SIDE_PIXELS = 160
WAVELENGTH_PIXELS = 7
PHOTOS = 4
ANGLES = np.radians([0, 45, 90, 135])


def stripes(side: int, angle: float, phase: float = 0) -> "np.typing.NDArray[np.float64]":
    y, x = np.mgrid[:side, :side] - side // 2
    across = x * np.sin(angle) + y * np.cos(angle)
    return np.asarray(np.sin(2 * np.pi * across / WAVELENGTH_PIXELS + phase))


filters = np.stack([[stripes(5, angle)] * 3 for angle in ANGLES]).astype(np.float32) / 4
nodes = [
    helper.make_node("Conv", ["photo", "filters"], ["edges"], strides=[2, 2]),
    helper.make_node("Relu", ["edges"], ["strengths"]),
    helper.make_node("MaxPool", ["strengths"], ["peaks"], kernel_shape=[2, 2], strides=[2, 2]),
    helper.make_node("GlobalAveragePool", ["peaks"], ["means"]),
    helper.make_node("Flatten", ["means"], ["scores"]),
    helper.make_node("Softmax", ["scores"], ["direction"]),
]
graph = helper.make_graph(
    nodes,
    "stripes",
    [
        helper.make_tensor_value_info(
            "photo", onnx.TensorProto.FLOAT, [1, 3, SIDE_PIXELS, SIDE_PIXELS]
        )
    ],
    [helper.make_tensor_value_info("direction", onnx.TensorProto.FLOAT, [1, len(ANGLES)])],
    [numpy_helper.from_array(filters, "filters")],
)
onnx.save(
    helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9),
    "stripes.onnx",
)

random = np.random.default_rng(0)
labels = np.arange(PHOTOS) % len(ANGLES)
Path("photos").mkdir(exist_ok=True)
for index, label in enumerate(labels):
    pattern = stripes(SIDE_PIXELS, ANGLES[label] + random.normal(0, 0.1), random.uniform(0, 6))
    pixels = 128 + pattern[..., None] * random.uniform(40, 100, 3)
    pixels += random.normal(0, 10, pixels.shape)
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(f"photos/{index}.png")
np.save("labels.npy", labels)
