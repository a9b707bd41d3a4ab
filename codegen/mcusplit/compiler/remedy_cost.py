"""What the remedies of `--quantize` cost in time and memory."""

from collections.abc import Sequence
from dataclasses import replace

from mcusplit.compiler.partition import Goal, place
from mcusplit.ir.graph import Graph
from mcusplit.model.conversion import Converted
from mcusplit.model.quantization.report import Cost
from mcusplit.target.board import Board, load_boards

STAND_IN = "qemu-m4"


def with_remedy_cost(converted: Converted, boards: Sequence[Board], goal: Goal) -> Converted:
    if converted.in_int8 is None or converted.quantization is None:
        return converted
    timed = (board for board in boards if not board.is_python and board.name != "host")
    board = next(timed, None) or load_boards([STAND_IN])[0]
    alone = Goal(optimize=goal.optimize, prune=goal.prune, baud=0)

    def figures(graph: Graph) -> tuple[float, int, int]:
        placement = place(graph, [board], alone, quiet=True)
        device = placement.devices[0]
        return 1000 * placement.timing.latency_seconds, device.arena_bytes, device.flash_bytes

    chosen, plain = figures(converted.model.graph), figures(converted.in_int8)
    cost = Cost(board.name, (chosen[0], plain[0]), (chosen[1], plain[1]), (chosen[2], plain[2]))
    return replace(converted, quantization=replace(converted.quantization, cost=cost))
