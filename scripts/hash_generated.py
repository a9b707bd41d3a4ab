"""Prints a hash of the generated C for many models, cores and options, one on each line. A change that
should alter no code leaves the output the same:

    PYTHONPATH=tests python scripts/hash_generated.py > before.txt
"""

import hashlib
import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import mcusplit
from support.builder import Builder
from support.environment import MLPERF, SHARED
from support.every_axis import add_operators, add_reductions
from support.random_graphs import grow_graph
from support.tall_graphs import grow_tall_graph

CORES = (
    "host",
    "qemu-m0",
    "qemu-m4",
    "qemu-m7",
    "qemu-m55",
    "qemu-rv32",
    "qemu-xtensa",
    "qemu-esp32",
    "qemu-esp32s3",
)
# The model of all operators fits neither, and its hundreds of branches take minutes to show that.
SMALL_BOARDS = ("simavr-mega", "uno_r4_minima")
NATIVE_OPTIONS: tuple[dict[str, Any], ...] = (
    {},
    {"prune": False, "optimize": "ram"},
    {"optimize": "ram", "stream_input": True},
    {"bits": 4},
)
OTHER_TARGETS: tuple[tuple[list[str], dict[str, Any]], ...] = (
    (["simavr-mega"], {}),
    (["uno_r4_minima"], {}),
    (["qemu-m4"], {"backend": "tflm"}),
    (["qemu-m4"], {"backend": "nnom"}),
    (["pico", "esp32dev"], {"link": "chain", "objective": "balance"}),
    (["teensy41", "python"], {"form": "arduino", "verify": False}),
)


def models(folder: Path) -> Iterator[Path]:
    yield from (SHARED / "models" / f"{name}.tflite" for name in MLPERF)
    for seed in range(3):
        grow_tall_graph(net := Builder(), seed)
        yield net.save(folder, name=f"tall_{seed}")
    net = Builder()
    for seed in range(12):
        grow_graph(net, seed)
    yield net.save(folder, name="random")
    add_operators(net := Builder())
    add_reductions(net, [(1, 9, 6, 4)])
    yield net.save(folder, name="operators")


def generated_hash(model: Path, boards: list[str], options: dict[str, Any]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        try:
            plan = mcusplit.generate(model, boards, folder, state="keep", **options).plan
        except mcusplit.InputError as error:
            return type(error).__name__
    own = [digest for path, digest in plan.files.items() if Path(path).name.startswith(plan.name)]
    return hashlib.sha256("".join(own).encode()).hexdigest()[:16]


def main() -> None:
    logging.getLogger("mcusplit").setLevel(logging.ERROR)
    targets = [*(([core], options) for core in CORES for options in NATIVE_OPTIONS), *OTHER_TARGETS]
    with tempfile.TemporaryDirectory() as folder:
        for model in models(Path(folder)):
            for boards, options in targets:
                if model.stem == "operators" and boards[0] in SMALL_BOARDS:
                    continue
                print(
                    model.stem, *boards, options, generated_hash(model, boards, options), flush=True
                )


if __name__ == "__main__":
    main()
