"""What the planner gains from three boards, and how long it takes on a large job."""

import time
from pathlib import Path

import numpy as np

import mcusplit
from common import BOARD, Places, mcusplit_json, report
from mcusplit.ir.graph import FLOAT32, Graph, Layer, Tensor
from mcusplit.model.frontends.tflite import write_tflite

LAYER_COUNT = 1000
BOARD_COUNT = 16


def measure(places: Places) -> bool:
    return _three_boards(places) & _large_job(places)


def _period_ms(places: Places, count: int, *options: str) -> float:
    """The busiest stage's cycles in emulation as time, with its transfers as estimated."""
    arguments: list[str | Path] = [
        places.model("vww"),
        *["--board", BOARD] * count,
        "--objective=throughput",
        "--no-prune",
        *options,
    ]
    estimates = mcusplit_json("analyze", *arguments)
    ran = mcusplit_json("run", *arguments, "--samples=1", "-o", places.scratch / "vww")
    stages = (
        guess["compute_ms"] * device["cycles"] / guess["cycles"] + guess["link_ms"]
        for guess, device in zip(estimates["devices"], ran["devices"], strict=True)
    )
    return float(max(stages))


def _three_boards(places: Places) -> bool:
    free, raised, fixed = (
        _period_ms(places, 1, *options) / _period_ms(places, 3, *options)
        for options in (["--baud=0"], [], ["--baud=115200"])
    )
    is_met = report("vww on three boards against one, with a free link", free, least=2.5)
    report("the same at 2,000,000 baud", raised)
    report("the same at 115,200 baud", fixed)
    return is_met


def _large_job(places: Places) -> bool:
    random = np.random.default_rng(0)
    tensors, layers = [Tensor("t0", (1, 32), FLOAT32)], []
    for index in range(LAYER_COUNT):
        width = int(random.integers(16, 64))
        weights = random.normal(size=(width, tensors[-1].elements)).astype(FLOAT32)
        tensors.append(Tensor(f"t{index + 1}", (1, width), FLOAT32))
        inputs = (tensors[-2], Tensor(f"w{index}", weights.shape, FLOAT32, data=weights))
        layers.append(Layer(index, "FULLY_CONNECTED", inputs, (tensors[-1],)))
    path = places.scratch / "deep.tflite"
    path.write_bytes(write_tflite(Graph("deep", tuple(layers), (tensors[0],), (tensors[-1],))))
    jobs = {
        "equal": [f"{BOARD}:flash=512K"] * BOARD_COUNT,
        "unlike": [f"{BOARD}:flash={440 + 10 * index}K" for index in range(BOARD_COUNT)],
    }
    is_met = True
    for title, boards in jobs.items():
        start = time.perf_counter()
        is_met &= bool(mcusplit.analyze(path, boards, objective="throughput").fits)
        seconds = time.perf_counter() - start
        is_met &= report(
            f"planning {LAYER_COUNT:,} layers on {BOARD_COUNT} {title} boards, seconds",
            seconds,
            most=10,
        )
    return is_met
