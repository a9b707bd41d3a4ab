"""Builds a model and measures the size and the instructions of each kernel, for fit_costs.py."""

import re
import subprocess
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import cast

import mcusplit
from mcusplit.base import resources
from mcusplit.compiler.backends import DeviceMaker, Tuning
from mcusplit.compiler.backends.scheduled import ScheduledDevice
from mcusplit.compiler.backends.source_names import SourceNames
from mcusplit.compiler.kernels import Function, Kernel, Routine, Terms
from mcusplit.device.link import connect
from mcusplit.ir.graph import Graph, all_cuts, split
from mcusplit.ir.ops import Reference
from mcusplit.model.frontends import load_model
from mcusplit.model.frontends.tflite import write_tflite
from mcusplit.model.samples import seeded_samples
from mcusplit.target.board import Board, Qemu, load_board
from mcusplit.target.plan import Plan
from support.cost_corpus import Sample, compressed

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
    function_bytes: dict[Function, int] = field(default_factory=dict)
    routine_bytes: dict[Routine, int] = field(default_factory=dict)
    helpers: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """By variant."""
    helper_bytes: Symbols = field(default_factory=dict)
    interfaces: list[tuple[Terms, float]] = field(default_factory=list)
    times: list[tuple[Kernel, Terms, float]] = field(default_factory=list)
    """A kernel of the one variant that a group ran, the group's work, and its instructions."""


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
        found[name] = (
            flash_bytes + (0 if kind == "b" else size),
            ram_bytes + (size if kind in "db" else 0),
        )
    return found


def measure_sample(
    sample: Sample,
    board_name: str,
    wanted: Collection[type[Kernel]],
    folder: Path,
    found: Measurements,
) -> None:
    """A sample with none of the wanted kernels is not built."""
    path, out = sample.net.save(folder), folder / "out"
    if sample.bits:
        path.write_bytes(
            write_tflite(compressed(load_model(path).graph, sample.bits), lut="metadata")
        )
    graph, board = load_model(path).graph, load_board(board_name)
    tuning = Tuning(
        optimize="ram" if sample.is_fused else "speed", stream_input=sample.is_fused, prune=False
    )
    cuts = [cut.after for cut in all_cuts(graph)] if sample.per_layer else []
    groups = dict(enumerate(split(graph, cuts)))
    device = cast(ScheduledDevice, DeviceMaker(graph, tuning).device(board, groups))
    if not any(type(step.kernel) in wanted for step in device.steps()):
        return
    try:
        plan = mcusplit.generate(
            path, [board_name], out, split_at=cuts, state="keep", **vars(tuning)
        ).plan
        (image,) = mcusplit.build(out).values()
    except mcusplit.DoesNotFitError:
        return
    assert image.elf and image.model_flash_bytes  # noqa: PT018
    names, sizes = SourceNames(device, device.steps()), symbols(board, image.elf)
    kernels = {x: sizes[name][0] for x, name in names.functions.items() if sizes.get(name, (0,))[0]}
    routines = {
        routine: sizes[name][0] for routine, name in names.routines.items() if name in sizes
    }
    found.function_bytes |= kernels
    found.routine_bytes |= routines
    helpers = _find_helpers(board, image.elf, names.functions, found)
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
    if sample.per_layer:
        _time_groups(out, plan, graph, device, found)


def _find_helpers(
    board: Board, elf: Path, functions: dict[Function, str], found: Measurements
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
    variants: dict[str, list[str]] = defaultdict(list)
    for function, name in functions.items():
        variants[function.kernel.variant] += [c for c in clones if original_name(c) == name]
    routines = {routine.template for function in functions for routine in function.kernel.routines}
    own_prefixes = ("mcs_layer_", "mcs_state_", *(f"mcs_{template}_" for template in routines))
    everything = set()
    for variant, roots in variants.items():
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
            is_own = name.startswith(own_prefixes)
            if (flash_bytes or ram_bytes) and name not in present and not is_own:
                found.helper_bytes[name] = max(
                    found.helper_bytes.get(name, (0, 0)), (flash_bytes, ram_bytes)
                )
                everything.add(name)
                found.helpers[variant].add(name)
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
            if len({step.kernel.variant for step in steps}) != 1:
                continue
            count = (
                per_tick
                * session.infer(plan.groups[id], [values[t] for t in schedule.graph.inputs]).ticks
            )
            work = Counter[str]()
            for step in steps:
                work.update(step.kernel.work(step.rows))
            if count >= FEWEST_INSTRUCTIONS:
                found.times.append((steps[0].kernel, dict(work), count))
