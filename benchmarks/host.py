"""How long the commands take on this machine."""

import functools
import importlib.util
import statistics
import tempfile
import time
import timeit
from pathlib import Path

from common import BOARD, Places, mcusplit
from mcusplit import analyze
from mcusplit.ir.graph import FLOAT32, Graph, Layer, Tensor
from mcusplit.model.frontends.tflite import write_tflite

TIMING_REPEATS = 3
ANALYZED_LAYERS = (500, 1500, 5000)
LINEAR_SLACK = 1.5


def measure(places: Places) -> bool:
    return time_commands(places.shared / "models", places.scratch) & time_cut_analysis(
        places.scratch
    )


def time_commands(models: Path, scratch: Path) -> bool:
    commands: dict[str, tuple[float, list[str | Path]]] = {
        "--help": (0.3, ["--help"]),
        "generate vww": (3, ["generate", models / "vww.tflite", "--board", BOARD]),
        "run kws": (20, ["run", models / "kws.tflite", "--board", BOARD]),
    }
    if importlib.util.find_spec("tensorflow"):
        commands["split vww.h5 in 3"] = (40, ["split", models / "vww.h5", "--parts", "3"])
    else:
        print("\nTensorFlow is not installed, so splitting vww.h5 is not timed.")
    print(f"\n{'host seconds':<20}{'median':>12}{'limit':>16}")
    is_quick = True
    for title, (limit_seconds, arguments) in commands.items():
        seconds = []
        for _ in range(TIMING_REPEATS):
            fresh_folder = ["-o", tempfile.mkdtemp(dir=scratch)] if len(arguments) > 1 else []
            start = time.perf_counter()
            mcusplit(*arguments, *fresh_folder)
            seconds.append(time.perf_counter() - start)
        print(f"{title:<20}{statistics.median(seconds):>12.2f}{limit_seconds:>16}")
        is_quick &= statistics.median(seconds) < limit_seconds
    return is_quick


def residual_chain(layer_count: int) -> Graph:
    """Every third layer adds an earlier tensor, so that most cuts have two to track."""
    tensors = [Tensor(f"t{index}", (1, 8), FLOAT32) for index in range(layer_count + 1)]
    layers = (
        Layer(i, "ADD", (tensors[i], tensors[i - 2 if i % 3 == 2 else i]), (tensors[i + 1],))
        for i in range(layer_count)
    )
    return Graph("chain", tuple(layers), (tensors[0],), (tensors[-1],))


def time_cut_analysis(scratch: Path) -> bool:
    print(f"\n{'analyze: layers':<20}{'seconds':>12}{'ms per layer':>16}")
    per_layer = []
    for layer_count in ANALYZED_LAYERS:
        path = scratch / f"chain{layer_count}.tflite"
        path.write_bytes(write_tflite(residual_chain(layer_count)))
        seconds = min(
            timeit.repeat(
                functools.partial(analyze, path, parts=8), number=1, repeat=TIMING_REPEATS
            )
        )
        per_layer.append(seconds / layer_count)
        print(f"{layer_count:<20,}{seconds:>12.2f}{1000 * per_layer[-1]:>16.3f}")
    return per_layer[-1] < LINEAR_SLACK * per_layer[0]
