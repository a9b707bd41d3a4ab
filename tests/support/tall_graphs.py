"""Seeded graphs with enough rows for fusing to pay. Run as a script, it checks many of them:

PYTHONPATH=tests python -m support.tall_graphs FIRST_SEED COUNT [BOARD]
"""

import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import mcusplit
from mcusplit.compiler.partition import Goal, place
from mcusplit.ir.graph import FLOAT32, INT8, INT16, split
from mcusplit.ir.ops.registry import TFLM
from mcusplit.model.frontends import load_model
from mcusplit.target.board import load_board
from support.builder import RELU, SAME, VALID, Builder
from support.environment import SANITIZED_HOST
from support.random_graphs import operators_for
from support.random_layers import add_layer
from support.random_layers.reductions import reduction

MAX_ELEMENTS = 9000
GRAPHS_PER_BUILD = 12
# Each would end the graph, or bring an input that outweighs the rest.
LEFT_OUT = ("QUANTIZE", "DEQUANTIZE", "CAST", "ARG_MAX")


def residual(net, x):
    stride, channels = net.pick((1, 1), (1, 1), (2, 2)), net.pick(x.shape[3], 4, 7)
    wide = net.conv(x, net.pick(5, 8, 12), kernel=net.pick((1, 1), (3, 3)), activation=RELU)
    branch = net.conv(net.depthwise(wide, stride=stride), channels, kernel=net.pick((1, 1), (5, 1)))
    if branch.shape != x.shape:
        x = net.conv(x, channels, kernel=(1, 1), stride=stride)
    net.add(*net.pick((x, branch), (branch, x)))


def branches(net, x):
    def tower(kernel):
        net.conv(net.conv(x, net.pick(2, 9), kernel=(1, 1)), net.pick(3, 4), kernel=kernel)
        last = net.layers.pop()
        net.layers.append(replace(last, outputs=(net.like(x, last.outputs[0].shape),)))
        return net.layers[-1].outputs[0]

    parts = [tower((3, 3)), net.pool("MAX_POOL_2D", x, (3, 3), (1, 1), SAME), tower((5, 1))]
    joined = net.like(x, (*x.shape[:3], sum(part.shape[3] for part in parts)))
    net.layer("CONCATENATION", parts, joined, "ConcatenationOptions", axis=3)


def wide_pool(net, x):
    x = net.conv(x, net.pick(3, 8))
    taps = [net.pick(size, size, min(size, 5), min(size, 7)) for size in x.shape[1:3]]
    stride = [size + net.pick(0, 0, 2) for size in taps]
    operator = net.pick("AVERAGE_POOL_2D", "MAX_POOL_2D")
    net.pool(operator, x, taps, stride, net.pick(SAME, VALID), net.pick(0, RELU))


def global_reduction(net, x):
    operator = net.pick(*sorted({"MEAN", "SUM", "REDUCE_MAX"} & {*operators_for(x.dtype, [TFLM])}))
    axes = net.pick((1, 2), (1,), (2,), (3,), (1, 3), (2, 3), (1, 2, 3))
    reduction(net, net.conv(x, 8), operator, axes)


def sequence(net, x):
    """As Keras converts Conv1D: a row for the convolution, and three axes between them."""
    if x.shape[0] == 1:
        steps = x.shape[1] * x.shape[2]
        for _ in range(2):
            x = net.conv(net.reshape(x, 1, 1, steps, x.shape[-1]), 6, kernel=(1, net.pick(3, 5)))
            x = net.reshape(x, 1, steps, 6)
            x = net.add(x, net.random_constant([6]))
        net.reshape(x, 1, 1, steps, 6)


def grow_tall_graph(net, seed):
    net.random = np.random.default_rng(seed)
    net.dtype = net.pick(INT8, INT8, INT8, INT8, FLOAT32, INT16)
    shape = net.pick(1, 1, 1, 1, 2), net.pick(9, 16, 23), net.pick(1, 4, 5, 8), net.pick(1, 3, 4)
    earlier, net.layers = net.layers, []
    first = net.conv(net.input(*shape), net.pick(4, 6, 8))
    operators = [x for x in operators_for(net.dtype, [TFLM]) if x not in LEFT_OUT]
    for _ in range(net.random.integers(2, 7)):
        written = [t for layer in net.layers for t in layer.outputs if t.dtype == net.dtype]
        usable = [t for t in written if len(t.shape) == 4 and 0 < t.elements <= MAX_ELEMENTS]
        usable = [t for t in usable if t.zero_point > -32768]
        x = net.pick(*[first, *usable][-net.pick(1, 1, 1, 3) :])
        block = net.pick(residual, branches, wide_pool, global_reduction, sequence, *[None] * 6)
        if block:
            block(net, x)
        else:
            likely = ["PAD", "PADV2", "RESIZE_BILINEAR", "TRANSPOSE_CONV", "MUL", "SOFTMAX"] * 4
            add_layer(net, net.pick(*operators, *(x for x in likely if x in operators)), x)
    net.layers = earlier + net.layers


def tall_model(seeds, folder):
    """The graphs side by side, and the cuts that make each a group."""
    net, ends = Builder(), []
    for seed in seeds:
        grow_tall_graph(net, seed)
        ends.append(net.layers[-1].outputs)
    path = net.save(folder)
    numbers = {t.name: x.number for x in load_model(path).graph.layers for t in x.outputs}
    names = [outputs[0].name for outputs in ends[:-1] if outputs]
    return path, [numbers[name] for name in names if name in numbers]


def smallest_schedules(path, board, cuts):
    graph = load_model(path).graph
    placement = place(graph, [load_board(board)], Goal(optimize="ram"), split(graph, cuts))
    return list(placement.devices[0].groups.values())


def check_tall_graphs(seeds, board, folder, **options):
    """Returns the schedules, which have been replayed, and run between guard bytes."""
    path, cuts = tall_model(seeds, folder)
    out, schedules = folder / "out", smallest_schedules(path, board, cuts)
    mcusplit.generate(path, [board], out, split_at=cuts, optimize="ram", state="keep")
    (main,) = out.glob("src/device0_*/main.c")
    shutil.copy(Path(__file__).with_name("guarded_main.c"), main)
    sizes = ", ".join(str(schedule.arena_bytes) for schedule in schedules)
    main.with_name("group_bytes.h").write_text(
        f"static const size_t group_bytes[] = {{{sizes}}};\n"
    )
    mcusplit.build(out)
    result = mcusplit.verify(out, samples=2, repeat=2, **options)
    assert result.ok, [device.difference for device in result.devices]
    return schedules


if __name__ == "__main__":
    first_seed, count = int(sys.argv[1]), int(sys.argv[2])
    stage_count = 0
    for start in range(first_seed, first_seed + count, GRAPHS_PER_BUILD):
        print(f"seeds from {start}", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            seeds = range(start, min(start + GRAPHS_PER_BUILD, first_seed + count))
            found = check_tall_graphs(seeds, (sys.argv[3:] or [SANITIZED_HOST])[0], Path(scratch))
            stage_count += sum(len(loop.stages) for each in found for loop in each.loops)
    print(f"{count} graphs with {stage_count} steps in loops passed")
