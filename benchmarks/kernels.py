"""The MLPerf Tiny models on emulated cores, beside TFLM's stored figures."""

import csv
import statistics
from dataclasses import asdict
from pathlib import Path

from common import BOARD, MODELS, Places, mcusplit, mcusplit_json, report
from speed_page import BASELINES, FOR_SIZE, PLAIN, Figures, Ratios, save_page

LEAST_RATIOS = {"qemu-m4": 1.8, "qemu-m55": 1.6, "qemu-m0": 1.8, "qemu-rv32": 3.5}
MOST_FLASH_BYTES = {"ad01": 280_000, "kws": 50_000, "resnet": 105_000, "vww": 275_000}
SMALLEST = f"{PLAIN} --optimize=ram"
MOST_ARENA_BYTES = {
    ("kws", SMALLEST): 5500,
    ("resnet", SMALLEST): 13_500,
    ("vww", SMALLEST): 32_000,
    ("vww", f"{SMALLEST} --stream-input"): 16_000,
}
OTHER_RUNS = [
    ("vww", "--prune"),
    ("vww", "--prune --optimize=ram --stream-input"),
    ("ad01", f"{PLAIN} --bits=4"),
    ("resnet", f"{PLAIN} --bits=4"),
    ("resnet", f"{SMALLEST} --bits=4"),
]


def measure(places: Places) -> bool:
    with (places.shared / "baselines" / "peers.csv").open(newline="") as file:
        peers = {(row["model"], row["core"], row["peer"]): row for row in csv.DictReader(file)}
    rows = [
        x
        for board in (*BASELINES, "qemu-xtensa")
        for m in MODELS
        for x in _run(places, board, m, PLAIN)
    ]
    rows += [x for each in (*MOST_ARENA_BYTES, *OTHER_RUNS) for x in _run(places, BOARD, *each)]
    found = {(row.board, row.model, row.options): row for row in rows}
    ratios: Ratios = {
        (board, model, options): int(peers[model, *BASELINES[board]]["instructions"])
        / row.instructions
        for (board, model, options), row in found.items()
        if board in BASELINES
    }
    met = []
    for board, least in LEAST_RATIOS.items():
        own = [ratios[board, model, PLAIN] for model in MODELS]
        met.append(
            report(
                f"{board}, times fewer instructions", statistics.geometric_mean(own), least=least
            )
        )
        met.append(report("  for the slowest model", min(own), least=1))
    for model, most in MOST_FLASH_BYTES.items():
        met.append(
            report(
                f"{model}, model flash bytes",
                found[BOARD, model, PLAIN].model_flash_bytes,
                most=most,
            )
        )
    for (model, options), most in MOST_ARENA_BYTES.items():
        small, fast = found[BOARD, model, options], found[BOARD, model, PLAIN]
        met.append(report(f"{model} {options}, arena bytes", small.arena_bytes, most=most))
        met.append(
            report(
                "  more instructions in percent",
                100 * (small.instructions / fast.instructions - 1),
                most=10,
            )
        )
    for model, most in (("ad01", 145_000), ("resnet", 70_000)):
        flash_bytes = found[BOARD, model, f"{PLAIN} --bits=4"].model_flash_bytes
        met.append(report(f"{model} at 4 bits, model flash bytes", flash_bytes, most=most))
    ad01, resnet = (
        (found[BOARD, m, PLAIN], found[BOARD, m, f"{PLAIN} --bits=4"]) for m in ("ad01", "resnet")
    )
    more_percent = 100 * (resnet[1].instructions / resnet[0].instructions - 1)
    met.append(report("  more instructions in percent", more_percent, most=15))
    met.append(
        report(
            "ad01 at 4 bits, more arena bytes", ad01[1].arena_bytes - ad01[0].arena_bytes, most=2048
        )
    )
    if places.saves:
        save_page(rows, ratios)
    return all(met)


def _run(places: Places, board: str, model: str, options: str) -> list[Figures]:
    """A plain run on a core with a baseline is repeated in a project that is built for size."""
    folder = places.scratch / "project"
    arguments: list[str | Path] = [
        places.model(model),
        "--board",
        board,
        *options.split(),
        "-o",
        folder,
    ]
    results = {options: mcusplit_json("run", *arguments, "--samples=1")}
    if options == PLAIN and board in BASELINES:
        settings = folder / "platformio.ini"
        usual = settings.read_text()
        settings.write_text(usual.replace("-O2", "-Os"))
        mcusplit("build", folder)
        results[FOR_SIZE] = mcusplit_json("verify", folder, "--samples=1")
        settings.write_text(usual)
    rows = [
        Figures.of(board, model, name, result["devices"][0]) for name, result in results.items()
    ]
    for row in rows:
        print("  ", *asdict(row).values(), flush=True)
    return rows
