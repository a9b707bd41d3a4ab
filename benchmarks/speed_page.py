"""Writes the tables and the plot of docs/speed.md."""

import re
import statistics
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import jinja2

from common import BOARD, MODELS
from support.speed_figures import FOR_SIZE, PLAIN, Figures

DOCS = Path(__file__).resolve().parents[1] / "docs"
FLASH_BOARD = "nucleo_l4r5zi"
AVR = "simavr-mega"
S3 = "qemu-esp32s3"
TWO_CORES = ("qemu-esp32", S3, "pico")
TITLES = {
    "qemu-m4": "Cortex-M4, no wait states",
    FLASH_BOARD: "Cortex-M4, an STM32L4R5's flash",
    "qemu-m0": "Cortex-M0+, no wait states",
    "pico": "Cortex-M0+, an RP2040's flash",
    "qemu-m55": "Cortex-M55",
    "qemu-rv32": "RISC-V",
    "qemu-xtensa": "Xtensa, as plain C",
    "qemu-esp32": "ESP32",
    S3: "ESP32-S3",
}

Key = tuple[str, str, str]
"""A board, a model and options."""
Baselines = Mapping[tuple[str, str], int]
Table = Iterator[Sequence[str]]


def save_page(
    found: Mapping[Key, Figures], baselines: Baselines, vendor: Mapping[str, int]
) -> None:
    bars = {
        f"{title}, in {'estimated cycles' if rows[0].cycles else 'instructions'}": {
            row.model: baselines[board, row.model] / row.time for row in rows
        }
        for board, title in TITLES.items()
        if (board, MODELS[0]) in baselines and (rows := [found[board, m, PLAIN] for m in MODELS])
    }
    plot = jinja2.Template(Path(__file__).with_name("speed.svg.j2").read_text(), trim_blocks=True)
    (DOCS / "speed.svg").write_text(plot.render(bars=bars) + "\n")
    tables = {
        "cycles": _cores(found, baselines, in_cycles=True),
        "instructions": _cores(found, baselines, in_cycles=False),
        "vendor": _vendor(found, vendor),
        "layers": _layers(found, baselines),
        "avr": _avr(found),
        "options": _options(found, BOARD),
        "s3 options": _options(found, S3),
        "two cores": _two_cores(found),
    }
    page = (DOCS / "speed.md").read_text()
    for name, (headings, *body) in tables.items():
        table = (headings, ["---"] * len(headings), *body)
        lines = "".join(f"| {' | '.join(cells)} |\n" for cells in table).replace("| --- ", "|---")
        page = re.sub(rf"(<!-- {name} -->\n)(\|.*\n)*", rf"\g<1>{lines}", page)
    (DOCS / "speed.md").write_text(page)


def _cores(found: Mapping[Key, Figures], baselines: Baselines, *, in_cycles: bool) -> Table:
    yield ["Core", "Board", *MODELS, "Geometric mean", "At `-Os`"]
    for board, title in TITLES.items():
        if bool(found[board, MODELS[0], PLAIN].cycles) != in_cycles:
            continue
        ratios = {
            options: [baselines[board, m] / found[board, m, options].time for m in MODELS]
            for options in (PLAIN, FOR_SIZE)
            if (board, MODELS[0]) in baselines and (board, MODELS[0], options) in found
        }
        cells = (
            f"{found[board, model, PLAIN].time:,}"
            + (f" ({ratios[PLAIN][i]:.2f})" if ratios else "")
            for i, model in enumerate(MODELS)
        )
        means = (
            f"{statistics.geometric_mean(ratios[x]):.2f}" if x in ratios else ""
            for x in (PLAIN, FOR_SIZE)
        )
        yield [title, f"`{board}`", *cells, *means]


def _vendor(found: Mapping[Key, Figures], vendor: Mapping[str, int]) -> Table:
    yield ["Millions of cycles", *MODELS]
    ours = (found[FLASH_BOARD, model, "--prune"].time for model in MODELS)
    yield ["mcusplit, estimated", *(f"{cycles / 1e6:#.4g}" for cycles in ours)]
    yield ["ST's own tool, on silicon", *(f"{vendor[model] / 1e6:.4g}" for model in MODELS)]


def _layers(found: Mapping[Key, Figures], baselines: Baselines) -> Table:
    yield ["Layer", "Cycles", "CMSIS-NN's", "Theirs over ours"]
    for row in (each for each in found.values() if each.model not in MODELS):
        theirs = baselines[row.board, row.model]
        yield [f"`{row.model}`", f"{row.time:,}", f"{theirs:,}", f"{theirs / row.time:.2f}"]


def _avr(found: Mapping[Key, Figures]) -> Table:
    yield ["Model", "Cycles", "Seconds at 16 MHz", "Arena bytes"]
    for row in (each for each in found.values() if each.board == AVR):
        yield [row.model, f"{row.time:,}", f"{row.time / 16e6:.1f}", f"{row.arena_bytes:,}"]


def _two_cores(found: Mapping[Key, Figures]) -> Table:
    yield ["Board", *MODELS]
    for board in TWO_CORES:
        pairs = ((found[x, m, PLAIN].time for x in (board, f"{board}:cores=2")) for m in MODELS)
        yield [f"`{board}`", *(f"{two:,} ({one / two:.2f})" for one, two in pairs)]


def _options(found: Mapping[Key, Figures], board: str) -> Table:
    own = [x for x in found.values() if x.board == board and x.options not in (FOR_SIZE, "")]
    unit = "Cycles" if own[0].cycles else "Instructions"
    yield ["Model", "Options", "Arena bytes", "Model flash bytes", unit]
    for row in sorted(own, key=lambda row: row.model):
        options = row.options.removeprefix(PLAIN).strip().replace("=", " ")
        change = f"{row.time / found[board, row.model, PLAIN].time - 1:+.1%}" if options else ""
        sizes = f"{row.arena_bytes:,}", f"{row.model_flash_bytes:,}"
        yield [row.model, options and f"`{options}`", *sizes, change]
