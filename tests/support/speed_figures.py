"""The runs of docs/speed.csv, which the benchmark measures and the tests hold the kernels to."""

import csv
from dataclasses import astuple, dataclass, fields

import mcusplit
from mcusplit.target.board import load_board
from support.environment import CHECKOUT, MLPERF

RECORD = CHECKOUT / "docs" / "speed.csv"
PLAIN = "--no-prune"
FOR_SIZE = "-Os"
PEER_INSTRUCTIONS = {
    "qemu-m55": ("cortex-m55", "tflm-cmsis-nn"),
    "qemu-rv32": ("rv32imc", "tflm-reference"),
}
# esp-nn 1.2.3's kernel calls alone, with GCC 13.3: its generic C, and its assembly for the S3.
ESP_NN_INSTRUCTIONS = {
    "qemu-esp32": (2_763_832, 31_961_821, 119_584_450, 82_752_334),
    "qemu-esp32s3": (1_277_544, 3_703_408, 13_551_368, 11_824_360),
}


@dataclass(frozen=True)
class Figures:
    board: str
    model: str
    options: str
    cycles: int | None
    instructions: int | None
    arena_bytes: int
    model_flash_bytes: int

    @staticmethod
    def of(board, model, options, device):
        """simavr counts cycles itself, and the sketch's clock shows them."""
        clocked = device.microseconds and device.microseconds * load_board(board).clock_hz // 10**6
        instructions = device.instructions or device.twin_instructions
        sizes = device.arena_bytes, device.model_flash_bytes
        return Figures(board, model, options, device.cycles or clocked, instructions, *sizes)

    @property
    def key(self):
        return self.board, self.model, self.options

    @property
    def time(self):
        return self.cycles or self.instructions


def recorded():
    """By their keys."""
    with RECORD.open(newline="") as file:
        _, *rows = csv.reader(file)
    return {(*x[:3],): Figures(*x[:3], *(int(n) if n else None for n in x[3:])) for x in rows}


def record(rows):
    with RECORD.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(
            [[each.name for each in fields(Figures)], *map(astuple, rows)]
        )


def baselines(shared):
    """The peer's time by board and model, in the unit of `Figures.time`."""
    with (shared / "baselines" / "peers.csv").open(newline="") as file:
        found = {
            (board, row["model"]): int(row["instructions"])
            for row in csv.DictReader(file)
            for board, peer in PEER_INSTRUCTIONS.items()
            if (row["core"], row["peer"]) == peer
        }
    for board, counts in ESP_NN_INSTRUCTIONS.items():
        found |= {(board, model): count for model, count in zip(MLPERF, counts, strict=True)}
    with (CHECKOUT / "benchmarks" / "baseline_cycles.csv").open(newline="") as file:
        return found | {(x["board"], x["model"]): int(x["cycles"]) for x in csv.DictReader(file)}


def model_file(name):
    """Within the shared folder."""
    return f"models/{name}.tflite" if name in MLPERF else f"baselines/layers/{name}.tflite"


def keywords(flags):
    options = {}
    for flag in flags.split():
        name, _, value = flag.removeprefix("--").replace("-", "_").partition("=")
        given = int(value) if value.isdigit() else value or not name.startswith("no_")
        options[name.removeprefix("no_")] = given
    return options


def run_once(path, board, flags, folder):
    emulate = load_board(board).is_real
    return mcusplit.run(path, [board], folder, samples=1, emulate=emulate, **keywords(flags))
