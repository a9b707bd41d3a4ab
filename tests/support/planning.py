"""The best placement, by trying every one."""

import itertools

from mcusplit.compiler.backends import DeviceMaker
from mcusplit.compiler.partition.network import wired
from mcusplit.compiler.partition.timing import time_devices
from mcusplit.ir.graph import regroup


def cost(devices, timing, objective):
    load = {
        "latency": 0,
        "throughput": timing.period_seconds,
        "balance": max(d.flash_bytes / d.board.flash_bytes for d in devices.values()),
    }[objective]
    return round(load, 12), len(devices), round(timing.latency_seconds, 12)


def brute_force(graph, boards, goal):
    maker, boards, costs = DeviceMaker(graph, goal), wired(boards, goal), []
    orders = itertools.combinations if goal.link == "chain" else itertools.permutations
    for count in range(1, len(boards) + 1):
        for cuts in itertools.combinations(range(1, len(graph.layers)), count - 1):
            bounds = itertools.pairwise([0, *cuts, len(graph.layers)])
            groups = regroup(graph, [graph.layers[start:end] for start, end in bounds])
            for order in orders(range(len(boards)), count):
                devices = {
                    b: maker.device(boards[b], {id: groups[id]}) for id, b in enumerate(order)
                }
                if all(device.fits for device in devices.values()):
                    costs.append(
                        cost(devices, time_devices(maker, groups, devices, goal), goal.objective)
                    )
    return min(costs, default=None)
