"""What compressing costs in accuracy, and how long compressing takes."""

import time

import numpy as np

import mcusplit
from common import BOARD, Places, fashion_mnist, mcusplit_json, percent_right, report
from mcusplit.cli.demo import MODEL
from mcusplit.ir.graph import INT8, Graph, Layer, Quantization, Tensor
from mcusplit.model.frontends import load_model
from mcusplit.model.frontends.tflite import write_tflite

WIDTH = 1024


def measure(places: Places) -> bool:
    return all(
        [
            _demo_accuracy(places),
            report("compressing 4 MiB of weights, seconds", _seconds(places), most=10),
        ]
    )


def _demo_accuracy(places: Places) -> bool:
    calibration, images, labels = fashion_mnist()
    out = places.scratch / "demo"
    sizes = mcusplit.generate(MODEL, [BOARD], out, bits=3, calibration=calibration).compression
    assert sizes is not None
    before, after = (
        percent_right(load_model(p).graph, images, labels)
        for p in (MODEL, out / "reference.tflite")
    )
    share = 100 * sizes.stored_bytes / sizes.plain_bytes
    return report("demo model at 3 bits, percent of its weight bytes", share, most=50) & report(
        "demo model at 3 bits, points of accuracy lost", before - after, most=1
    )


def _seconds(places: Places) -> float:
    """Four dense layers, with a table for each of their filters."""
    random, layers = np.random.default_rng(0), []

    def scaled(count: int, scale: float) -> Quantization:
        return Quantization(np.full(count, scale, np.float32), np.zeros(count, np.int64), 0)

    tensors = [Tensor(f"x{i}", (1, WIDTH), INT8, scaled(1, 0.1)) for i in range(5)]
    for i in range(4):
        values = random.normal(0, 35, (WIDTH, WIDTH)).clip(-127, 127).astype(INT8)
        weights = Tensor(f"w{i}", values.shape, INT8, scaled(WIDTH, 0.001), values)
        layers.append(Layer(i, "FULLY_CONNECTED", (tensors[i], weights, None), (tensors[i + 1],)))
    path = places.scratch / "large.tflite"
    path.write_bytes(write_tflite(Graph("large", tuple(layers), (tensors[0],), (tensors[-1],))))
    start = time.perf_counter()
    mcusplit_json("compress", path, "--bits=4")
    return time.perf_counter() - start
