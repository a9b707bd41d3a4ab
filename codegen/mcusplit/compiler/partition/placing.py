"""Places a model, and tells the user what came of it."""

from collections.abc import Sequence
from dataclasses import replace

from mcusplit.base.progress import notice
from mcusplit.compiler.backends import DeviceMaker
from mcusplit.compiler.partition.advice import (
    Attempt,
    saves_a_board_compressed,
    why_it_does_not_fit,
)
from mcusplit.compiler.partition.goal import Goal
from mcusplit.compiler.partition.placement import Placement, arrange
from mcusplit.compiler.partition.remarks import remarks
from mcusplit.ir.graph import Graph
from mcusplit.target.board import Board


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
    maker = DeviceMaker(graph, goal)
    placement = arrange(maker, boards, goal, given, split_at)
    if quiet:
        return placement
    attempt = Attempt(maker, boards, goal, given)
    if not placement.fits:
        return replace(placement, problem=why_it_does_not_fit(attempt, placement))
    if saves_a_board_compressed(attempt, placement):
        notice("With --bits 4 it needs a board less, at some cost in accuracy.")
    for remark in remarks(placement, boards, has_cuts=bool(given)):
        notice(remark)
    return placement
