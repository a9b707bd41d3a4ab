"""The MLPerf Tiny models and single layers on emulated cores, beside the stored baselines."""

import logging
import statistics
import tempfile
from collections.abc import Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import mcusplit
from common import BOARD, MODELS, Places, report
from speed_page import AVR, FLASH_BOARD, S3, TWO_CORES, Baselines, Key, save_page
from support import speed_figures
from support.shortcuts import taking_shortcuts
from support.speed_figures import FOR_SIZE, PLAIN, Figures

LEAST_RATIOS = {
    "qemu-m4": 2.2,
    FLASH_BOARD: 1.95,
    "qemu-m0": 2.6,
    "pico": 2.25,
    "qemu-m55": 1.6,
    "qemu-rv32": 3.5,
    "qemu-esp32": 4,
    S3: 4,
}
LEAST_LAYER_RATIO = 1.5
LEAST_TWO_CORE_RATIO = 1.7
MOST_S3_ARENA_RATIO = 1.25
# ST's own tool on an STM32L4R5, measured on silicon for MLPerf Tiny v1.3.
VENDOR_CYCLES = {"ad01": 575_000, "kws": 5_210_000, "resnet": 19_880_000, "vww": 10_730_000}
MOST_AVR_CYCLES = 5 * 16_000_000
MOST_FLASH_BYTES = {"ad01": 287_000, "kws": 50_000, "resnet": 105_000, "vww": 278_000}
SMALLEST = f"{PLAIN} --optimize=ram"
FASTEST = f"{PLAIN} --optimize=fastest"
LEAST_FASTEST_RATIO = 2.9
AD01_PRODUCTS, TRANSPOSED_PRODUCTS = 264_192, 294_912
MOST_ARENA_BYTES = {
    ("kws", SMALLEST): 5500,
    ("resnet", SMALLEST): 13_500,
    ("vww", SMALLEST): 32_000,
    ("vww", f"{SMALLEST} --stream-input"): 16_000,
}
OTHER_RUNS = [
    ("vww", "--prune"),
    ("vww", "--prune --optimize=ram --stream-input"),
    ("resnet", FASTEST),
    ("ad01", f"{PLAIN} --bits=4"),
    ("resnet", f"{PLAIN} --bits=4"),
    ("resnet", f"{SMALLEST} --bits=4"),
]


def measure(places: Places) -> bool:
    baselines, before = speed_figures.baselines(places.shared), speed_figures.recorded()
    runs, found = _runs(baselines), dict[Key, Figures]()
    chosen = [run for run in runs if all(word in " ".join(run) for word in places.only)]
    if not chosen:
        raise SystemExit(f"No run has {' and '.join(places.only)}. docs/speed.csv lists them.")
    with ProcessPoolExecutor(places.jobs) as pool:
        for rows in pool.map(partial(_run, places), chosen):
            for row in rows:
                found[row.key] = row
                print(_describe(row, before.get(row.key), baselines), flush=True)
    known = before | found
    keys = (key for run in runs for key in (run, (*run[:2], FOR_SIZE))[: 1 + _is_rebuilt(run)])
    everything = {key: known[key] for key in keys if key in known}
    if places.saves:
        speed_figures.record(everything.values())
        save_page(everything, baselines, VENDOR_CYCLES)
    return bool(places.only) or all([*_targets(everything, baselines)])


def _runs(baselines: Baselines) -> list[Key]:
    return [
        *((board, model, PLAIN) for board in (*LEAST_RATIOS, "qemu-xtensa") for model in MODELS),
        *((FLASH_BOARD, model, "--prune") for model in MODELS),
        *(
            (board, *each)
            for board in (BOARD, S3)
            for each in (*MOST_ARENA_BYTES, *OTHER_RUNS)
            if each[1] != FASTEST or board == BOARD
        ),
        *((f"{board}:cores=2", model, PLAIN) for board in TWO_CORES for model in MODELS),
        *((board, model, "") for board, model in baselines if model not in MODELS),
        *(("qemu-m0", model, f"{PLAIN} --bits=4") for model in ("ad01", "resnet")),
        ("qemu-rv32", "ad01", f"{PLAIN} --bits=4"),
        (AVR, "kws", PLAIN),
    ]


def _is_rebuilt(run: Key) -> bool:
    """Whether the same project is also built for size."""
    return run[2] == PLAIN and run[0] in LEAST_RATIOS and run[0].startswith("qemu")


def _run(places: Places, run: Key) -> list[Figures]:
    board, model, options = run
    logging.getLogger("mcusplit").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch, taking_shortcuts():
        folder, path = Path(scratch, "project"), places.shared / speed_figures.model_file(model)
        results = {options: speed_figures.run_once(path, board, options, folder)}
        if _is_rebuilt(run):
            settings = folder / "platformio.ini"
            settings.write_text(settings.read_text().replace("-O2", FOR_SIZE))
            mcusplit.build(folder)
            results[FOR_SIZE] = mcusplit.verify(folder, samples=1)
    if not all(result.ok for result in results.values()):
        raise SystemExit(f"{' '.join(run)} gives wrong answers.")
    return [Figures.of(board, model, name, x.devices[0]) for name, x in results.items()]


def _describe(row: Figures, before: Figures | None, baselines: Baselines) -> str:
    peer = baselines.get((row.board, row.model))
    return (
        f"{' '.join(row.key):<54}{row.time:>12,} {'cycles' if row.cycles else 'instructions'}"
        + (f" ({row.time / before.time - 1:+.1%})" if before else "")
        + (f", the baseline {peer / row.time:.2f} times" if peer else "")
        + f"; arena {row.arena_bytes:,}, flash {row.model_flash_bytes:,}"
    )


def _targets(found: Mapping[Key, Figures], baselines: Baselines) -> Iterator[bool]:
    for board, least in LEAST_RATIOS.items():
        ratios = [baselines[board, m] / found[board, m, PLAIN].time for m in MODELS]
        yield report(f"{board}, times faster", statistics.geometric_mean(ratios), least=least)
        yield report("  for the slowest model", min(ratios), least=1)
    for board in TWO_CORES:
        times = ((found[x, m, PLAIN].time for x in (board, f"{board}:cores=2")) for m in MODELS[1:])
        ratio = min(one / two for one, two in times)
        yield report(f"{board}, times faster on two cores", ratio, least=LEAST_TWO_CORE_RATIO)
    own = (x for x in found.values() if x.board == S3)
    ratio = max(x.arena_bytes / found[BOARD, x.model, x.options].arena_bytes for x in own)
    yield report(f"{S3}, its arena over {BOARD}'s", ratio, most=MOST_S3_ARENA_RATIO)
    for model, most in VENDOR_CYCLES.items():
        cycles = found[FLASH_BOARD, model, "--prune"].time
        yield report(f"{model} pruned on {FLASH_BOARD}, cycles", cycles, most=most)
    for (board, model), cycles in baselines.items():
        if model not in MODELS:
            ratio = cycles / found[board, model, ""].time
            yield report(f"{model}, times faster", ratio, least=LEAST_LAYER_RATIO)
    yield report(f"kws on {AVR}, cycles", found[AVR, "kws", PLAIN].time, most=MOST_AVR_CYCLES)
    ratio = baselines[BOARD, "resnet"] / found[BOARD, "resnet", FASTEST].time
    yield report("resnet with --optimize fastest, times faster", ratio, least=LEAST_FASTEST_RATIO)
    cycles = found[BOARD, "transposed_int8", ""].time
    yield report("transposed_int8, cycles for a product", cycles / TRANSPOSED_PRODUCTS, most=2)
    plain = {model: found[BOARD, model, PLAIN] for model in MODELS}
    for model, most in MOST_FLASH_BYTES.items():
        yield report(f"{model}, model flash bytes", plain[model].model_flash_bytes, most=most)
    for (model, options), most in MOST_ARENA_BYTES.items():
        small = found[BOARD, model, options]
        yield report(f"{model} {options}, arena bytes", small.arena_bytes, most=most)
        yield report(
            "  more cycles in percent", 100 * (small.time / plain[model].time - 1), most=10
        )
    ad01, resnet = (found[BOARD, model, f"{PLAIN} --bits=4"] for model in ("ad01", "resnet"))
    yield report("ad01 at 4 bits, model flash bytes", ad01.model_flash_bytes, most=145_000)
    yield report("  cycles for a product", ad01.time / AD01_PRODUCTS, most=3.5)
    yield report("  more arena bytes", ad01.arena_bytes - plain["ad01"].arena_bytes, most=2048)
    yield report("resnet at 4 bits, model flash bytes", resnet.model_flash_bytes, most=70_000)
    yield report(
        "  more cycles in percent", 100 * (resnet.time / plain["resnet"].time - 1), most=15
    )
