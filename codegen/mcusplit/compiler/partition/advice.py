"""Why a model does not fit, and what would help. Each way out is planned before it is named."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import msgspec

from mcusplit.base.errors import InputError
from mcusplit.base.progress import no_progress
from mcusplit.compiler.backends import Device, DeviceMaker
from mcusplit.compiler.kernels.walk import row_count
from mcusplit.compiler.partition.goal import Goal
from mcusplit.compiler.partition.network import wired
from mcusplit.compiler.partition.placement import Placement, arrange, best_proposal
from mcusplit.compiler.partition.remarks import row_limit
from mcusplit.ir.graph import Graph, Tensor, regroup_like, split
from mcusplit.model.compression import Compressing, Target, compress_weights
from mcusplit.model.compression.clusterer import OVERHEAD_BYTES, is_stored_compressed
from mcusplit.target.board import DEFAULT_BACKEND, Board

MOST_BOARDS_ADVISED = 32
ADVISED_BITS = 4


@dataclass(frozen=True)
class Attempt:
    """What the user asked for, or a change to it that is being tried."""

    maker: DeviceMaker
    boards: Sequence[Board]
    goal: Goal
    given: Sequence[Graph]

    def fitting(self) -> Placement | None:
        with contextlib.suppress(InputError):
            placement = arrange(self.maker, self.boards, self.goal, self.given)
            return placement if placement.fits else None
        return None

    def compressed(self) -> "Attempt":
        plain, options = self.maker.graph, Compressing(bits=ADVISED_BITS)
        graph = compress_weights(plain, options, Target(None, None), None, no_progress)
        given = regroup_like(graph, plain, self.given)
        return replace(self, maker=DeviceMaker(graph, self.goal), given=given)


def why_it_does_not_fit(attempt: Attempt, placement: Placement) -> str:
    shortages = [
        f"  device {index} ({device.board.name}) {shortage}"
        for index, device in placement.devices.items()
        for shortage in _shortages(attempt, placement, device)
    ]
    ways_out = [*_other_cuts(attempt)] or [*_more_boards(attempt)] or [_larger_board(placement)]
    ways_out += _other_options(attempt, placement)
    return "\n".join([f"{placement.graph.name} does not fit:", *shortages, " ".join(ways_out)])


def _shortages(attempt: Attempt, placement: Placement, device: Device) -> Iterator[str]:
    board = device.board
    if device.flash_bytes > board.flash_bytes:
        layer, floor_bytes = device.flash_floor()
        yield (
            f"{_short_of('flash', device.flash_bytes, board.flash_bytes)}; "
            f"{layer.label} sets the floor at {floor_bytes:,}"
        )
    if device.ram_bytes > board.ram_bytes:
        layer, floor_bytes = device.ram_floor()
        cause = _costly_cut(attempt, placement, device)
        yield "; ".join(
            [
                _short_of("RAM", device.ram_bytes, board.ram_bytes),
                cause or f"{layer.label} sets the floor at {floor_bytes:,}",
                *(
                    f"with {choice.description}, add :{name}"
                    for name, choice in board.choices.items()
                    if choice.psram_bytes >= device.arena_bytes
                ),
            ]
        )


def _short_of(memory: str, needed_bytes: int, available_bytes: int) -> str:
    return (
        f"needs {needed_bytes:,} bytes of {memory} and has {available_bytes:,}, which is "
        f"{needed_bytes - available_bytes:,} short"
    )


def _costly_cut(attempt: Attempt, placement: Placement, device: Device) -> str | None:
    """A tensor that crosses a cut is held whole, where fused layers would keep only rows of it."""
    if len(placement.groups) == 1 or not device.backend.fuses:
        return None
    graph, maker = placement.graph, attempt.maker
    crossing = {
        cut: sum(t.size_bytes for t in tensors if t not in (*graph.inputs, *graph.outputs))
        for id, group in device.graphs.items()
        for cut, tensors in ((id - 1, group.inputs), (id, group.outputs))
    }
    cut = max(crossing, key=crossing.__getitem__)
    if not crossing[cut] or any(maker.problem(device.board, x) for x in maker.graph.layers):
        return None
    (whole,) = split(maker.graph, ())
    uncut_bytes = maker.device(device.board, {0: whole}).arena_bytes
    if uncut_bytes >= device.arena_bytes:
        return None
    after = f"layer {placement.split_at[cut]}" if placement.split_at else f"group {cut}"
    return (
        f"the cut after {after} sets the floor, as the {crossing[cut]:,} bytes that cross it are held "
        f"whole; uncut, the arena is {uncut_bytes:,}"
    )


def _other_cuts(attempt: Attempt) -> Iterator[str]:
    if attempt.given and replace(attempt, given=()).fitting():
        holders = "These boards" if len(attempt.boards) > 1 else "This board"
        yield f"{holders} can hold it. Leave out the cuts, and the planner will find where."


def _more_boards(attempt: Attempt) -> Iterator[str]:
    own = [board for board in attempt.boards if not board.is_python]
    tail = attempt.boards[len(own) :]
    spare = max(own, key=lambda board: (board.flash_bytes, board.ram_bytes))
    relayed = replace(attempt.goal, link="host")
    plenty = [*own, *[spare] * (MOST_BOARDS_ADVISED - len(own))]
    roomy = best_proposal(
        attempt.maker, wired(plenty, relayed), replace(relayed, objective="latency")
    )
    if roomy is None:
        return
    # The roomy plan may have left some of the user's boards unused.
    counts = range(max(len(roomy.groups) - len(own), 1), len(roomy.groups) + 1)
    for goal in dict.fromkeys((attempt.goal, relayed)):
        for more in counts:
            if Attempt(attempt.maker, [*own, *[spare] * more, *tail], goal, ()).fitting():
                relinked = ", --link host" if goal != attempt.goal else ""
                yield (
                    f"It fits with {more} more {spare.name} of the same limits{relinked}, and no "
                    "cuts given."
                )
                return


def _other_options(attempt: Attempt, placement: Placement) -> Iterator[str]:
    graph, goal = attempt.maker.graph, attempt.goal
    if any(board.runtime for board in attempt.boards):
        boards = [
            msgspec.structs.replace(board, backend=DEFAULT_BACKEND, runtime=None, library=None)
            for board in attempt.boards
        ]
        is_open = all(DEFAULT_BACKEND in board.backends for board in boards)
        if is_open and replace(attempt, boards=boards).fitting():
            yield f"It fits on the {DEFAULT_BACKEND} back end."
        return
    if _lacks_ram(placement) and (tensor := _streamable_input(graph, goal)):
        streaming = replace(goal, stream_input=True)
        changed = replace(attempt, maker=DeviceMaker(graph, streaming), goal=streaming)
        way_out = (
            f"it fits with --stream-input, so that the input's {tensor.size_bytes:,} bytes are "
            "never held."
        )
        if changed.fitting():
            yield way_out.capitalize()
        elif attempt.given and replace(changed, given=()).fitting():
            yield f"With no cuts given, {way_out}"
    if _may_fit_compressed(placement, attempt.boards) and attempt.compressed().fitting():
        yield f"It fits as it is with --bits {ADVISED_BITS}, at some cost in accuracy."


def _streamable_input(graph: Graph, goal: Goal) -> Tensor | None:
    is_open = not goal.stream_input and len(graph.inputs) == 1 and row_count(graph.inputs[0]) > 1
    return graph.inputs[0] if is_open else None


def _lacks_ram(placement: Placement) -> list[Device]:
    return [d for d in placement.devices.values() if d.ram_bytes > d.board.ram_bytes]


def _larger_board(placement: Placement) -> str:
    short = _lacks_ram(placement)
    if not short:
        return "Use boards with more flash, or a model with fewer weights."
    state = "No cut goes below a layer's floor"
    if short[0].backend.fuses:
        busiest = max(short[0].schedules.values(), key=lambda schedule: schedule.arena_bytes)
        obstacle = row_limit(busiest)
        state = "That is with layers fused" + (f", but {obstacle}" if obstacle else "")
    return f"{state}. Use a board with more RAM, or a smaller model."


def saves_a_board_compressed(attempt: Attempt, placement: Placement) -> bool:
    if attempt.given or attempt.goal.objective != "latency":
        return False
    used = sorted((d.board for d in placement.devices.values()), key=lambda b: b.flash_bytes)
    if not _may_fit_compressed(placement, used[1:]):
        return False
    found = attempt.compressed().fitting()
    return found is not None and len(found.devices) < len(used)


def _may_fit_compressed(placement: Placement, boards: Sequence[Board]) -> bool:
    """By the totals alone, which spares most models the clustering and a second plan."""
    devices, saved_bytes = placement.devices.values(), 0
    if _lacks_ram(placement) or any(d.board.runtime or d.board.is_python for d in devices):
        return False
    for layer, operation in placement.operations.items():
        weights = layer.inputs[1] if is_stored_compressed(operation) else None
        if weights and not weights.index_bits:
            saved_bytes += max(0, weights.size_bytes - weights.elements // 2 - OVERHEAD_BYTES)
    needed_bytes = sum(d.flash_bytes - d.board.firmware_flash_bytes for d in devices) - saved_bytes
    room_bytes = sum(board.flash_bytes - board.firmware_flash_bytes for board in boards)
    return saved_bytes > 0 and needed_bytes <= room_bytes
