"""Which tensor goes where, along which wire, and the plan from which a first board runs it all."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from mcusplit.compiler.partition import Placement
from mcusplit.compiler.rendering.c_syntax import c_identifier
from mcusplit.compiler.rendering.templates import render
from mcusplit.ir.graph import Tensor
from mcusplit.target.board import Board
from mcusplit.target.board.description import Uart
from mcusplit.target.plan import TRACE_SUFFIX, TWIN_SUFFIX, End, Plan, Route, Wire
from mcusplit.target.protocol import BITS_PER_BYTE

SHORTEST_RETRY_MS = 20
Task = tuple[Sequence[object], Sequence[object], int, int]


def plan_routes(placement: Placement) -> tuple[Route, ...]:
    """In the order that they are taken: each group's inputs, and then its outputs for the caller."""
    graph, addresses = placement.graph, dict[int, int]()
    for index, device in placement.devices.items():
        addresses |= dict.fromkeys(device.graphs, index + 1)
    boards = {
        index + 1 for index, device in placement.devices.items() if not device.board.is_python
    }
    sources = {tensor: End(0, 0, index) for index, tensor in enumerate(graph.inputs)}
    routes = []

    def add(tensor: Tensor, target: End) -> None:
        source = sources[tensor]
        ends = {source.address, target.address}
        is_direct = placement.goal.link == "chain" and len(ends & boards) == 2
        routes.append(Route(tensor.name, tensor.size_bytes, source, target, is_direct))

    for id, group in enumerate(placement.groups):
        for index, tensor in enumerate(group.inputs):
            add(tensor, End(addresses[id], id, index))
        sources |= {tensor: End(addresses[id], id, i) for i, tensor in enumerate(group.outputs)}
        for index, tensor in enumerate(graph.outputs):
            if tensor in group.outputs or (id == 0 and tensor in graph.inputs):
                add(tensor, End(0, 0, index))
    return tuple(routes)


def chain_uarts(placement: Placement) -> dict[int, tuple[Uart | None, Uart | None]]:
    """Each device's UARTs towards the host and away from it. None is its usual port, or no wire."""
    chained = [index for index, device in placement.devices.items() if not device.board.is_python]
    uarts: dict[int, tuple[Uart | None, Uart | None]] = dict.fromkeys(
        placement.devices, (None, None)
    )
    for index in chained if placement.goal.link == "chain" else ():
        board = placement.devices[index].board
        free = iter(board.uarts)
        back = next(free) if board.is_real and index != chained[0] else None
        uarts[index] = back, next(free) if index != chained[-1] else None
    return uarts


def device_name(index: int, board: Board) -> str:
    name = c_identifier(f"device{index}_{board.name}")
    return name + ("_board" if name.endswith((TWIN_SUFFIX, TRACE_SUFFIX)) else "")


def plan_wires(placement: Placement) -> Iterator[Wire]:
    uarts = chain_uarts(placement)
    for near, far in pairwise(placement.devices):
        if onward := uarts[near][1]:
            back = uarts[far][0] or Uart("Serial", "RX0", "TX0")
            boards = placement.devices[near].board, placement.devices[far].board
            first, second = map(device_name, (near, far), boards)
            yield Wire(first, onward.tx_pin, second, back.rx_pin, _warning(*boards))
            yield Wire(second, back.tx_pin, first, onward.rx_pin, _warning(*boards[::-1]))
            yield Wire(first, "GND", second, "GND", "")


def _warning(sender: Board, receiver: Board) -> str:
    if sender.logic_volts > receiver.logic_volts:
        return (
            f"{sender.logic_volts:g} V can destroy a {receiver.logic_volts:g} V input: "
            "put a level shifter or a divider between them."
        )
    if sender.logic_volts < receiver.logic_volts:
        return (
            f"{sender.logic_volts:g} V may not read as high on a {receiver.logic_volts:g} V board."
        )
    return ""


def render_network(plan: Plan) -> Mapping[str, bytes]:
    """For the first device, where it can reach all the others."""
    boards = plan.boards
    has_constant_output = sum(route.target.address == 0 for route in plan.routes) < len(
        plan.outputs
    )
    if len(plan.devices) < 2 or (plan.link != "chain" and len(boards) > 1) or has_constant_output:
        return {}
    tasks, scratch_bytes = _tasks(plan)
    link = boards[0].board.link
    round_trip_ms = 2000 * len(boards) * link.window_bytes * BITS_PER_BYTE / link.baud
    text = render(
        "network.h",
        name=plan.name,
        plan=plan,
        tasks=tasks,
        scratch_bytes=scratch_bytes,
        window_bytes=link.window_bytes,
        retry_ms=min(max(math.ceil(round_trip_ms), SHORTEST_RETRY_MS), 0xFFFF),
    )
    return {f"{plan.name}_network.h": text.encode()}


def _tasks(plan: Plan) -> tuple[list[Task], int]:
    nodes: dict[int, object] = {device.address: node for node, device in enumerate(plan.devices)}
    nodes[0] = "MCS_CALLER"
    saved: dict[End, int] = {}
    tasks: list[Task] = []
    scratch_bytes = 0

    def place(end: End) -> Sequence[object]:
        return (
            ("MCS_SCRATCH", 0, saved[end])
            if end in saved
            else (nodes[end.address], end.group, end.index)
        )

    for device, id in ((each, id) for each in plan.devices for id in each.groups):
        own = (device.address, id)
        inputs = [r for r in plan.routes if (r.target.address, r.target.group) == own]
        outputs = [r for r in plan.routes if (r.source.address, r.source.group) == own]
        outputs += [r for r in plan.routes if id == 0 and r.source.address == r.target.address == 0]
        tasks += [
            (place(route.source), place(route.target), route.size_bytes, 0) for route in inputs
        ]
        work_ms = math.ceil(1000 * plan.groups[id].work / device.board.slowest_macs_per_second)
        tasks.append(((0, 0, 0), place(End(*own, 0)), 0, work_ms))
        for route in outputs:
            if route.target.address == 0:
                tasks.append((place(route.source), place(route.target), route.size_bytes, 0))
            elif id != device.groups[-1] and route.source not in saved:
                # The device's next group takes over the arena.
                tasks.append(
                    (place(route.source), ("MCS_SCRATCH", 0, scratch_bytes), route.size_bytes, 0)
                )
                saved[route.source] = scratch_bytes
                scratch_bytes += route.size_bytes
    return tasks, scratch_bytes
