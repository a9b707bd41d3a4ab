"""Puts groups on boards: at the user's cuts, or where the planner finds best."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from mcusplit.backends import Device, DeviceMaker
from mcusplit.board import Board
from mcusplit.compression.lossy import OVERHEAD_BYTES, is_stored_compressed
from mcusplit.errors import DoesNotFitError, InputError
from mcusplit.graph import Graph, Layer, Tensor, split
from mcusplit.native.walk import row_count
from mcusplit.ops import Operation
from mcusplit.partition.channels import Part
from mcusplit.partition.goal import Goal
from mcusplit.partition.network import wired
from mcusplit.partition.planner import Proposal, planners
from mcusplit.partition.timing import Timing, time_devices
from mcusplit.progress import notice

MAX_DEVICES = 254
MOST_BOARDS_ADVISED = 32
USABLE_SHARE = 0.95


@dataclass(frozen=True, eq=False)
class Placement:
    graph: Graph
    """With any layers split by channels."""
    parts: Mapping[Tensor, Part]
    operations: Mapping[Layer, Operation]
    goal: Goal
    groups: Sequence[Graph]
    split_at: tuple[int, ...]
    devices: Mapping[int, Device]
    """By their place among the boards that the user named."""
    board_count: int
    timing: Timing
    advice: str = ""

    @property
    def fits(self) -> bool:
        return all(device.fits for device in self.devices.values())

    def require_fit(self) -> None:
        problems = [
            f"  device {index} ({device.board.name}) {shortage}"
            for index, device in self.devices.items()
            for shortage in device.shortages()
        ]
        if problems:
            raise DoesNotFitError(
                "\n".join([f"{self.graph.name} does not fit:", *problems, self.advice])
            )


def place(
    graph: Graph,
    boards: Sequence[Board],
    goal: Goal,
    given: Sequence[Graph] = (),
    split_at: Sequence[int] = (),
    *,
    quiet: bool = False,
) -> Placement:
    """Places the given groups, or makes its own. The result may not fit; see `Placement.require_fit`."""
    if not 0 < len(boards) <= MAX_DEVICES:
        raise InputError(
            f"Name 1 to {MAX_DEVICES} boards with --board. `mcusplit boards` lists them."
        )
    boards, maker = wired(boards, goal), DeviceMaker(graph, goal)
    if maker.native.streamed and (
        maker.native.streamed in graph.outputs
        or any(maker.native.streamed in g.inputs for g in given[1:])
    ):
        raise InputError(
            "--stream-input needs the first group to be the only one that uses the input. "
            "Cut after its last reader, or leave the option out."
        )
    if given or len(boards) == 1:
        groups = given or split(graph, ())
        proposal = Proposal(maker, groups, _holders_in_order(len(groups), boards), {})
    else:
        proposal = _best(maker, boards, goal) or _least_overflow(maker, boards, goal)
        split_at = [] if proposal.parts else [g.layers[-1].number for g in proposal.groups[:-1]]
    placement = _placement(proposal, boards, goal, split_at)
    if quiet:
        return placement
    if not placement.fits:
        advice = _advice(maker, boards, placement, has_cuts=bool(given))
        if _would_fit_compressed(placement, boards):
            advice += (
                " With --bits 4 or --fit it would probably fit as it is, at some cost in accuracy."
            )
        return replace(placement, advice=advice)
    used = sorted(
        (device.board for device in placement.devices.values()), key=lambda b: b.flash_bytes
    )
    if not given and goal.objective == "latency" and _would_fit_compressed(placement, used[1:]):
        notice(
            "With --bits 4 or --fit it would probably need a board less, at some cost in accuracy."
        )
    _report_choices(placement, boards)
    return placement


def _holders_in_order(group_count: int, boards: Sequence[Board]) -> list[int]:
    if len(boards) in (1, group_count):
        return [min(id, len(boards) - 1) for id in range(group_count)]
    if len(boards) == 2 < group_count and boards[1].is_python:
        return [0] * (group_count - 1) + [1]
    raise InputError(
        f"The cuts make {group_count} groups, but there are {len(boards)} boards. "
        "Give one board for all the groups, or one for each."
    )


def _best(maker: DeviceMaker, boards: Sequence[Board], goal: Goal) -> Proposal | None:
    return next(filter(None, (planner.best() for planner in planners(maker, boards, goal))), None)


def _least_overflow(maker: DeviceMaker, boards: Sequence[Board], goal: Goal) -> Proposal:
    """Where no order of the boards can even run the layers, the first says which it cannot."""
    *_, finest = planners(maker, boards, goal)
    return finest.least_overflow() or Proposal(maker, split(maker.graph, ()), [0], {})


def _placement(
    proposal: Proposal, boards: Sequence[Board], goal: Goal, split_at: Sequence[int]
) -> Placement:
    maker, held = (
        proposal.maker,
        list(enumerate(zip(proposal.groups, proposal.holders, strict=True))),
    )
    devices = {
        index: maker.device(boards[index], {id: g for id, (g, i) in held if i == index}).settled()
        for index in sorted(set(proposal.holders))
    }
    return Placement(
        maker.graph,
        proposal.parts,
        maker.operations,
        goal,
        proposal.groups,
        tuple(sorted(split_at)),
        devices,
        len(boards),
        time_devices(maker, proposal.groups, devices, goal),
    )


def _report_choices(placement: Placement, boards: Sequence[Board]) -> None:
    if placement.goal.optimize == "ram" and not any(
        d.board.is_native for d in placement.devices.values()
    ):
        notice("--optimize ram changes nothing here, as only the native back end fuses layers.")
    if len(placement.devices) < len(boards):
        notice(
            f"{placement.graph.name} needs only {len(placement.devices)} of the {len(boards)} boards: "
            f"device {', '.join(map(str, placement.devices))}. Give --split-at or another "
            "--objective to use more."
        )
    for index, device in placement.devices.items():
        board = boards[index]
        if device.board != board and board.larger_flash_choice:
            choice = board.choices[board.larger_flash_choice]
            options = ", ".join(f"{key} = {value}" for key, value in choice.options.items())
            notice(f"{board.name} needs {choice.description} ({options}).")
    numbers = {x.number: None for x in placement.graph.layers if placement.parts.keys() & x.outputs}
    if numbers:
        notice(
            f"No board holds layer {', '.join(map(str, numbers))} whole, so it is split by channels."
        )


def _would_fit_compressed(placement: Placement, boards: Sequence[Board]) -> bool:
    """By the totals alone, as planning it all again would take as long again."""
    devices, saved_bytes = placement.devices.values(), 0
    if any(
        d.board.backend != "native" or d.board.is_python or d.ram_bytes > d.board.ram_bytes
        for d in devices
    ):
        return False
    for layer, operation in placement.operations.items():
        if (
            is_stored_compressed(operation)
            and (weights := layer.inputs[1])
            and not weights.index_bits
        ):
            saved_bytes += max(0, weights.size_bytes - weights.elements // 2 - OVERHEAD_BYTES)
    needed_bytes = sum(d.flash_bytes - d.board.firmware_flash_bytes for d in devices) - saved_bytes
    return (
        0
        < needed_bytes * bool(saved_bytes)
        <= USABLE_SHARE * sum(b.flash_bytes - b.firmware_flash_bytes for b in boards)
    )


def _ram_advice(maker: DeviceMaker, placement: Placement) -> str:
    short = [d for d in placement.devices.values() if d.ram_bytes > d.board.ram_bytes]
    if not all(device.board.is_native for device in short):
        return "No cut goes below a layer's floor. Try --backend native, which fuses layers, or more RAM."
    inputs = maker.graph.inputs
    holds_input = len(inputs) == 1 and 0 in short[0].graphs and not maker.native.streamed
    is_large = (
        holds_input and row_count(inputs[0]) > 1 and inputs[0].size_bytes > short[0].arena_bytes / 4
    )
    return "That is with layers fused. Use a board with more RAM, or a smaller model" + (
        f"; or --stream-input, so that the input's {inputs[0].size_bytes:,} bytes are never held."
        if is_large
        else "."
    )


def _advice(
    maker: DeviceMaker, boards: Sequence[Board], placement: Placement, *, has_cuts: bool
) -> str:
    goal, boards = Goal(), [board for board in boards if not board.is_python]
    if has_cuts and len(boards) > 1 and _best(maker, boards, goal):
        return "These boards can hold it. Leave out the cuts, and the planner will find where."
    spare = max(boards, key=lambda board: (board.flash_bytes, board.ram_bytes))
    if roomy := _best(maker, [*boards, *[spare] * (MOST_BOARDS_ADVISED - len(boards))], goal):
        more = max(len(roomy.groups) - len(boards), 1)
        return f"It fits with {more} more {spare.name} of the same limits, and no cuts given."
    if any(device.ram_bytes > device.board.ram_bytes for device in placement.devices.values()):
        return _ram_advice(maker, placement)
    return "Use boards with more flash, or a model with fewer weights."
