"""Measures the MLPerf Tiny models on an emulated Cortex-M4, beside TFLM with CMSIS-NN; and the host."""

import argparse
import csv
import functools
import importlib.util
import json
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

from mcusplit import analyze
from mcusplit.frontends.tflite import write_tflite
from mcusplit.graph import FLOAT32, Graph, Layer, Tensor

MODELS = ("ad01", "kws", "resnet", "vww")
BOARD = "qemu-m4"
FIGURES = (
    ("instructions", "instructions", "instructions"),
    ("arena bytes", "arena_bytes", "arena_bytes"),
    ("model flash bytes", "model_flash_bytes", "flash_bytes"),
)
TIMING_REPEATS = 3
ANALYZED_LAYERS = (500, 1500, 5000)
LINEAR_SLACK = 1.5


def mcusplit(*arguments: str | Path) -> str:
    command = [sys.executable, "-m", "mcusplit", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(done.stderr)
    return done.stdout


def compare_with_baseline(shared: Path, scratch: Path) -> bool:
    with (shared / "baselines" / "peers.csv").open(newline="") as file:
        baselines = {
            row["model"]: row
            for row in csv.DictReader(file)
            if (row["core"], row["peer"]) == ("cortex-m4", "tflm-cmsis-nn")
        }
    ours = {}
    for name in MODELS:
        model = shared / "models" / f"{name}.tflite"
        result = json.loads(
            mcusplit("run", model, "--board", BOARD, "-o", scratch / name, "--json")
        )
        ours[name] = result["devices"][0]
    is_ahead = True
    for title, our_key, their_key in FIGURES:
        print(f"\n{title:<20}{'mcusplit':>12}{'TFLM+CMSIS-NN':>16}{'ratio':>8}")
        ratios = []
        for name in MODELS:
            own, baseline = ours[name][our_key], int(baselines[name][their_key])
            ratios.append(baseline / own)
            print(f"{name:<20}{own:>12,}{baseline:>16,}{ratios[-1]:>8.2f}")
        print(f"{'geometric mean':<48}{statistics.geometric_mean(ratios):>8.2f}")
        is_ahead &= min(ratios) > 1
    return is_ahead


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--shared",
        type=Path,
        default=Path(__file__).resolve().parents[2] / "shared",
        help="folder with models/*.tflite and baselines/peers.csv (default: beside the checkout)",
    )
    shared = parser.parse_args().shared
    if not (shared / "baselines" / "peers.csv").is_file():
        sys.exit(f"{shared} has no baselines/peers.csv. Name the right folder with --shared.")
    print(f"Emulated on {BOARD}: instructions, not cycles. The baseline is stored, not run here.")
    with tempfile.TemporaryDirectory() as scratch:
        met = [
            compare_with_baseline(shared, Path(scratch)),
            time_commands(shared / "models", Path(scratch)),
            time_cut_analysis(Path(scratch)),
        ]
    if not all(met):
        sys.exit("\nA figure above misses its target.")


if __name__ == "__main__":
    main()
