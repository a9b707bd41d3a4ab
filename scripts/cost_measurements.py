"""Builds a model and measures the size and the instructions of each kernel, for fit_costs.py."""

import re
import subprocess
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import cast

import mcusplit
from mcusplit.base import resources
from mcusplit.base.progress import no_progress
from mcusplit.compiler.backends import DeviceMaker, ScheduledDevice, Tuning
from mcusplit.compiler.costs.terms import Terms, variant
from mcusplit.compiler.emit.native import SourceNames
from mcusplit.compiler.kernels import Kernel, Routine, Step
from mcusplit.device.link import connect
from mcusplit.ir.graph import Graph, all_cuts, split
from mcusplit.ir.ops import Reference
from mcusplit.model.compression import Compressing, Target, compress_weights
from mcusplit.model.frontends import load_model
from mcusplit.model.frontends.tflite import write_tflite
from mcusplit.model.samples import seeded_samples
from mcusplit.target.board import Board, Qemu, load_board
from mcusplit.target.plan import Plan

# The timers are coarse, so shorter runs say little.
FEWEST_INSTRUCTIONS = 400
ROOMY_MEMORY = {
    "FLASH_ORIGIN": 0,
    "FLASH_BYTES": 1 << 24,
    "RAM_ORIGIN": 1 << 24,
    "RAM_BYTES": 1 << 24,
    "STACK_BYTES": 0,
}
Symbols = dict[str, tuple[int, int]]


@dataclass
class Measurements:
    kernel_bytes: dict[Kernel, int] = field(default_factory=dict)
    routine_bytes: dict[Routine, int] = field(default_factory=dict)
    helpers: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    helper_bytes: Symbols = field(default_factory=dict)
    interfaces: list[tuple[Terms, float]] = field(default_factory=list)
    work: dict[str, list[tuple[list[Step], float]]] = field(
        default_factory=lambda: defaultdict(list)
    )


def tool(board: Board, name: str, *arguments: str | Path) -> str:
    assert board.build is not None
    return subprocess.check_output(
        [board.build.compiler.removesuffix("gcc") + name, *arguments], text=True
    )


def original_name(symbol: str) -> str:
    """The compiler's clones have a suffix."""
    return re.split(r"[.$]", symbol)[0]


def symbols(board: Board, elf: Path) -> Symbols:
    """Flash and RAM. Assembly routines may state no size, so theirs is the way to the next symbol."""
    rows = [line.split() for line in tool(board, "nm", "-nS", "--defined-only", elf).splitlines()]
    rows = [row for row in rows if row[-2].lower() in "trdbw"]
    found: Symbols = {}
    for row, following in pairwise([*rows, rows[-1]]):
        gap = int(following[0], 16) - int(row[0], 16)
        stated = int(row[1], 16) if len(row) == 4 else 0
        size = gap if gap < stated + 1024 and following is not row else stated
        name, kind = original_name(row[-1]), row[-2].lower()
        flash_bytes, ram_bytes = found.get(name, (0, 0))
        found[name] = flash_bytes + size * (kind != "b"), ram_bytes + size * (kind in "db")
    return found


def measure_model(
    path: Path,
    board_name: str,
    found: Measurements,
    *,
    per_layer: bool,
    bits: int | None,
    tuning: Tuning,
) -> None:
    if bits:
        graph = compress_weights(
            load_model(path).graph, Compressing(bits), Target(None, None), None, no_progress
        )
        path.write_bytes(write_tflite(graph, lut="metadata"))
    graph, board, out = load_model(path).graph, load_board(board_name), path.with_name("out")
    cuts = [cut.after for cut in all_cuts(graph)] * per_layer
    try:
        plan = mcusplit.generate(
            path, [board_name], out, split_at=cuts, state="keep", **vars(tuning)
        ).plan
        (image,) = mcusplit.build(out).values()
    except mcusplit.DoesNotFitError:
        return
    assert image.elf and image.model_flash_bytes  # noqa: PT018
    groups = dict(enumerate(split(graph, cuts)))
    maker = DeviceMaker(graph, tuning)
    device = cast(ScheduledDevice, maker.device(plan.devices[0].board, groups))
    names, sizes = SourceNames(device, device.steps()), symbols(board, image.elf)
    kernels = {
        kernel: sizes[name][0] for kernel, name in names.kernels.items() if sizes.get(name, (0,))[0]
    }
    routines = {
        routine: sizes[name][0] for routine, name in names.routines.items() if name in sizes
    }
    found.kernel_bytes |= kernels
    found.routine_bytes |= routines
    helpers = _find_helpers(board, image.elf, names.kernels, found)
    steps = list(device.steps())
    tensors = [tensor for group in groups.values() for tensor in (*group.inputs, *group.outputs)]
    terms: Terms = {
        "device": 1,
        "groups": len(groups),
        "tensors": len(tensors),
        "axes": sum(len(tensor.shape) for tensor in tensors),
        "steps": len(steps),
        "arguments": sum(len(step.arguments) for step in steps),
    }
    explained = sum(kernels.values()) + sum(routines.values()) + device.needs.constant_bytes
    explained += sum(sizes[name][0] for name in helpers if name in sizes)
    if tuning.optimize == "speed":
        found.interfaces.append((terms, image.model_flash_bytes - explained))
    if per_layer:
        _time_groups(out, plan, graph, device, found)


def _find_helpers(
    board: Board, elf: Path, kernels: dict[Kernel, str], found: Measurements
) -> set[str]:
    """Links each variant's kernels alone, to see what comes with them."""
    assert board.build is not None
    (compiled,) = elf.parent.glob("src/*/*_model*.o")
    opened, linked = elf.with_name("opened.o"), elf.with_name("alone.elf")
    tool(board, "objcopy", "--wildcard", "--globalize-symbol=mcs_layer_*", compiled, opened)
    clones = [line.split()[-1] for line in tool(board, "nm", opened).splitlines()]
    present = {
        *symbols(board, elf.with_name("no_model.elf")),
        "arena",
        "yield_callback",
        "yield_context",
        "mcs_row_source",
    }
    variants: dict[tuple[str, str], list[str]] = defaultdict(list)
    for kernel, name in kernels.items():
        variants[kernel.name, variant(kernel)] += [c for c in clones if original_name(c) == name]
    everything = set()
    for keys, roots in variants.items():
        flags = [*board.build.cpu_flags, "-nostartfiles", "-Wl,--gc-sections,-e,0"]
        flags += [flag for flag in board.build.link_flags if "specs" in flag]
        flags += [f"-Wl,-u,{root}" for root in roots]
        if board.build.linker_script:
            flags += [f"-Wl,--defsym=MCS_{name}={value}" for name, value in ROOMY_MEMORY.items()]
            flags += ["-T", str(resources.FIRMWARE / "ports" / board.build.linker_script)]
        if roots:
            tool(
                board,
                "gcc",
                *flags,
                opened,
                *elf.parent.glob("src/ports/*_arithmetic*.o"),
                "-lm",
                "-o",
                linked,
            )
        for name, (flash_bytes, ram_bytes) in symbols(board, linked).items() if roots else ():
            is_own = name.startswith(("mcs_layer_", "mcs_dsp_", "mcs_helium_", "mcs_state_"))
            if (flash_bytes or ram_bytes) and name not in present and not is_own:
                found.helper_bytes[name] = max(
                    found.helper_bytes.get(name, (0, 0)), (flash_bytes, ram_bytes)
                )
                everything.add(name)
                for key in keys:
                    found.helpers[key].add(name)
        found.helpers.setdefault(keys[1], set())
    return everything


def _time_groups(
    out: Path, plan: Plan, graph: Graph, device: ScheduledDevice, found: Measurements
) -> None:
    board = device.board
    per_tick = (
        board.emulator.instructions_per_tick
        if isinstance(board.emulator, Qemu)
        else board.clock_hz / 1e6
    )
    (sample,) = seeded_samples(graph, 1)
    values = Reference(graph).run(sample)
    with connect(out, plan, [None]) as sessions:
        (session,) = sessions.values()
        for id, schedule in device.groups.items():
            steps = [step for step in schedule.steps if not step.kernel.is_check]
            if len({variant(step.kernel) for step in steps}) != 1:
                continue
            count = (
                per_tick
                * session.infer(plan.groups[id], [values[t] for t in schedule.graph.inputs]).ticks
            )
            for key in (steps[0].kernel.name, variant(steps[0].kernel)) * (
                count >= FEWEST_INSTRUCTIONS
            ):
                found.work[key].append((steps, count))
