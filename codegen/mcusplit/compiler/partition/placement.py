"""Puts groups on boards: at the user's cuts, or where the planner finds best."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mcusplit.base.errors import DoesNotFitError, InputError
from mcusplit.compiler.backends import Device, DeviceMaker
from mcusplit.compiler.partition.channels import Part
from mcusplit.compiler.partition.goal import Goal
from mcusplit.compiler.partition.network import wired
from mcusplit.compiler.partition.planner import Proposal, planners
from mcusplit.compiler.partition.timing import Timing, time_devices
from mcusplit.ir.graph import Graph, Layer, Tensor, split
from mcusplit.ir.ops import Operation
from mcusplit.target.board import Board

MAX_DEVICES = 254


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
    problem: str = ""
    """What is short, and what would help."""

    @property
    def fits(self) -> bool:
        return all(device.fits for device in self.devices.values())

    def require_fit(self) -> None:
        if self.problem or not self.fits:
            raise DoesNotFitError(self.problem or f"{self.graph.name} does not fit.")


def arrange(
    maker: DeviceMaker,
    boards: Sequence[Board],
    goal: Goal,
    given: Sequence[Graph] = (),
    split_at: Sequence[int] = (),
) -> Placement:
    """Places the given groups, or makes its own. The result may not fit."""
    if not 0 < len(boards) <= MAX_DEVICES:
        raise InputError(
            f"Name 1 to {MAX_DEVICES} boards with --board. `mcusplit boards` lists them."
        )
    boards, graph = wired(boards, goal), maker.graph
    if maker.streamed and (
        maker.streamed in graph.outputs or any(maker.streamed in g.inputs for g in given[1:])
    ):
        raise InputError(
            "--stream-input needs the first group to be the only one that uses the input. "
            "Cut after its last reader, or leave the option out."
        )
    if given or len(boards) == 1:
        groups = given or split(graph, ())
        proposal = Proposal(maker, groups, _holders_in_order(len(groups), boards), {})
    else:
        proposal = best_proposal(maker, boards, goal) or _least_overflow(maker, boards, goal)
        split_at = [] if proposal.parts else [g.layers[-1].number for g in proposal.groups[:-1]]
    return _placement(proposal, boards, goal, split_at)


def _holders_in_order(group_count: int, boards: Sequence[Board]) -> list[int]:
    if len(boards) in (1, group_count):
        return [min(id, len(boards) - 1) for id in range(group_count)]
    if len(boards) == 2 < group_count and boards[1].is_python:
        return [0] * (group_count - 1) + [1]
    raise InputError(
        f"The cuts make {group_count} groups, but there are {len(boards)} boards. "
        "Give one board for all the groups, or one for each."
    )


def best_proposal(maker: DeviceMaker, boards: Sequence[Board], goal: Goal) -> Proposal | None:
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
