"""Writes the kernels' figures to docs/speed.csv, and the tables and the plot that show them."""

import csv
import re
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, fields
from pathlib import Path

import jinja2

from common import BOARD, MODELS

DOCS = Path(__file__).resolve().parents[1] / "docs"
PLAIN = "--no-prune"
FOR_SIZE = "-Os"
BASELINES = {
    "qemu-m4": ("cortex-m4", "tflm-cmsis-nn"),
    "qemu-m55": ("cortex-m55", "tflm-cmsis-nn"),
    "qemu-m0": ("cortex-m0plus", "tflm-cmsis-nn"),
    "qemu-rv32": ("rv32imc", "tflm-reference"),
}
PEER_NAMES = {"tflm-cmsis-nn": "TFLM + CMSIS-NN", "tflm-reference": "TFLM reference"}

Ratios = Mapping[tuple[str, str, str], float]
"""The baseline's instructions over ours, by board, model and options."""


@dataclass(frozen=True)
class Figures:
    board: str
    model: str
    options: str
    instructions: int
    arena_bytes: int
    model_flash_bytes: int

    @staticmethod
    def of(board: str, model: str, options: str, device: Mapping[str, int]) -> "Figures":
        return Figures(board, model, options, *(device[each.name] for each in fields(Figures)[3:]))


def save_page(rows: Sequence[Figures], ratios: Ratios) -> None:
    with (DOCS / "speed.csv").open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(
            [[each.name for each in fields(Figures)], *map(astuple, rows)]
        )
    bars = {
        f"{board} against {PEER_NAMES[peer]}": {m: ratios[board, m, PLAIN] for m in MODELS}
        for board, (_, peer) in BASELINES.items()
    }
    plot = jinja2.Template(Path(__file__).with_name("speed.svg.j2").read_text(), trim_blocks=True)
    (DOCS / "speed.svg").write_text(plot.render(bars=bars) + "\n")
    page = (DOCS / "speed.md").read_text()
    for name, table in (("cores", _cores(rows, ratios)), ("options", _options(rows))):
        lines = "".join(f"| {' | '.join(cells)} |\n" for cells in table).replace("| --- ", "|---")
        page = re.sub(rf"(<!-- {name} -->\n)(\|.*\n)*", rf"\g<1>{lines}", page)
    (DOCS / "speed.md").write_text(page)


def _cores(rows: Sequence[Figures], ratios: Ratios) -> Iterable[Sequence[str]]:
    yield ["Board", *MODELS, "Geometric mean", "At `-Os`"]
    yield ["---"] * (len(MODELS) + 3)
    counts = {(row.board, row.model): row.instructions for row in rows if row.options == PLAIN}
    for board in dict.fromkeys(row.board for row in rows):
        if board not in BASELINES:
            yield [f"`{board}`", *(f"{counts[board, model]:,}" for model in MODELS), "", ""]
            continue
        cells = (f"{counts[board, m]:,} ({ratios[board, m, PLAIN]:.2f})" for m in MODELS)
        means = (
            statistics.geometric_mean(ratios[board, m, x] for m in MODELS)
            for x in (PLAIN, FOR_SIZE)
        )
        yield [f"`{board}`", *cells, *(f"{mean:.2f}" for mean in means)]


def _options(rows: Sequence[Figures]) -> Iterable[Sequence[str]]:
    yield ["Model", "Options", "Arena bytes", "Model flash bytes", "Instructions"]
    yield ["---"] * 5
    own = [row for row in rows if row.board == BOARD and row.options != FOR_SIZE]
    plain = {row.model: row.instructions for row in own if row.options == PLAIN}
    for row in sorted(own, key=lambda row: row.model):
        options = row.options.removeprefix(PLAIN).strip().replace("=", " ")
        change = f"{row.instructions / plain[row.model] - 1:+.1%}" if options else ""
        yield [
            row.model,
            options and f"`{options}`",
            f"{row.arena_bytes:,}",
            f"{row.model_flash_bytes:,}",
            change,
        ]
