"""Builds a model and measures the size and the time of each kernel, for fit_costs.py."""

import re
import subprocess
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, cast

import mcusplit
from mcusplit.base import resources
from mcusplit.base.progress import no_progress
from mcusplit.compiler.backends import DeviceMaker, Tuning
from mcusplit.compiler.backends.scheduled import KNOWN_ANSWER_CODE_BYTES, ScheduledDevice
from mcusplit.compiler.backends.source_names import SourceNames
from mcusplit.compiler.costs.speed import Load
from mcusplit.compiler.kernels import Function, Kernel, Routine, Step, Terms
from mcusplit.device.building import build_devices, measure_image
from mcusplit.device.cycles import Cycles
from mcusplit.device.link import connect
from mcusplit.device.link.session import Session
from mcusplit.ir.graph import Graph, all_cuts, split
from mcusplit.ir.ops import Reference
from mcusplit.model.frontends import load_model
from mcusplit.model.frontends.tflite import write_tflite
from mcusplit.model.samples import seeded_samples
from mcusplit.target.board import Board, Qemu, load_board
from mcusplit.target.plan import TRACE_STACK_BYTES, Plan, elf_path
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


class Timed(NamedTuple):
    """A layer whose steps are all of one variant."""

    loads: list[Load]
    counts: Cycles
    """Only instructions, on a core with no timing model."""

    @property
    def kernel(self) -> Kernel:
        return self.loads[0].kernel


@dataclass
class Measurements:
    function_bytes: dict[Function, int] = field(default_factory=dict)
    routine_bytes: dict[Routine, int] = field(default_factory=dict)
    helpers: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """By variant."""
    helper_bytes: Symbols = field(default_factory=dict)
    interfaces: list[tuple[Terms, float]] = field(default_factory=list)
    times: list[Timed] = field(default_factory=list)

    def add(self, other: "Measurements") -> None:
        self.function_bytes |= other.function_bytes
        self.routine_bytes |= other.routine_bytes
        for variant, names in other.helpers.items():
            self.helpers[variant] |= names
        for name, sizes in other.helper_bytes.items():
            self.helper_bytes[name] = max(self.helper_bytes.get(name, (0, 0)), sizes)
        self.interfaces += other.interfaces
        self.times += other.times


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
    sample: Sample, board_name: str, wanted: Collection[type[Kernel]], folder: Path
) -> Measurements:
    """A sample with none of the wanted kernels is not built."""
    found = Measurements()
    path, out = sample.net.save(folder), folder / "out"
    if sample.bits:
        path.write_bytes(
            write_tflite(compressed(load_model(path).graph, sample.bits), lut="metadata")
        )
    graph, board = load_model(path).graph, load_board(board_name)
    tuning = Tuning(optimize=sample.optimize, stream_input=sample.optimize == "ram", prune=False)
    cuts = [cut.after for cut in all_cuts(graph)] if sample.per_layer else []
    groups = dict(enumerate(split(graph, cuts)))
    device = cast(ScheduledDevice, DeviceMaker(graph, tuning).device(board, groups))
    if not any(type(step.kernel) in wanted for step in device.steps()):
        return found
    is_cramped = device.ram_bytes + 2 * TRACE_STACK_BYTES > board.ram_bytes
    if sample.is_traced and (is_cramped or any(x.loops for x in device.groups.values())):
        return found
    try:
        plan = mcusplit.generate(
            path, [board_name], out, split_at=cuts, state="keep", **vars(tuning)
        ).plan
        built = plan.traced(plan.devices[0]) if sample.is_traced else plan.devices[0]
        build_devices(out, [built], no_progress)
    except mcusplit.DoesNotFitError:
        return found
    elf = elf_path(out, built)
    names, sizes = SourceNames(device, device.steps()), symbols(board, elf)
    kernels = {x: sizes[name][0] for x, name in names.functions.items() if sizes.get(name, (0,))[0]}
    routines = {
        routine: sizes[name][0] for routine, name in names.routines.items() if name in sizes
    }
    found.function_bytes |= kernels
    found.routine_bytes |= routines
    helpers = _find_helpers(board, elf, names.functions, found)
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
    explained += KNOWN_ANSWER_CODE_BYTES * len(device.known_answers)
    explained += sum(sizes[name][0] for name in helpers if name in sizes)
    if tuning.optimize != "ram" and not sample.is_traced:
        model_bytes = measure_image(out, built).model_flash_bytes
        assert model_bytes is not None
        found.interfaces.append((terms, model_bytes - explained))
    if sample.per_layer or sample.is_traced:
        found.times += _time_layers(out, plan, graph, device, is_traced=sample.is_traced)
    return found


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
    for function, name in (pair for pair in functions.items() if pair[1].startswith("mcs_layer_")):
        variants[function.kernel.variant] += [c for c in clones if original_name(c) == name]
    routines = {routine.template for function in functions for routine in function.kernel.routines}
    own_prefixes = (
        "mcs_layer_",
        "mcs_check_",
        "mcs_state_",
        *(f"mcs_{template}_" for template in routines),
    )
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
                *elf.parent.glob("src/ports/*_thunks*.o"),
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


def _time_layers(
    out: Path, plan: Plan, graph: Graph, device: ScheduledDevice, *, is_traced: bool
) -> Iterator[Timed]:
    board = device.board
    per_tick = (
        board.emulator.instructions_per_tick
        if isinstance(board.emulator, Qemu)
        else board.clock_hz / 1e6
    )
    (sample,) = seeded_samples(graph, 1)
    values = sample if is_traced else Reference(graph).run(sample)
    with connect(out, plan, [None], traced=plan.devices if is_traced else ()) as sessions:
        (session,) = sessions.values()
        assert isinstance(session, Session)
        for id, schedule in device.groups.items():
            group, steps = plan.groups[id], [x for x in schedule.steps if not x.kernel.is_check]
            if not (is_traced or _are_alike(steps)):
                continue
            inference = session.infer(group, [values[t] for t in schedule.graph.inputs])
            estimate = inference.cycles
            if board.timing and not estimate:
                raise SystemExit(f"The costs of {board.name} are in cycles, and it counts none.")
            parts = [(steps, inference.ticks, estimate.whole if estimate else None)]
            if is_traced:
                parts = [
                    (
                        [step for step in steps if step.layer.number == point.layer],
                        session.point(index).ticks,
                        estimate.points[index] if estimate else None,
                    )
                    for index, point in enumerate(group.trace_points)
                ]
            for own, ticks, cycles in parts:
                counts = cycles or Cycles(round(per_tick * ticks))
                if _are_alike(own) and counts.instructions >= FEWEST_INSTRUCTIONS:
                    yield Timed([Load.of(step) for step in own], counts)


def _are_alike(steps: Sequence[Step]) -> bool:
    return len({x.kernel.variant for x in steps}) == 1 and not any(x.blocks for x in steps)
