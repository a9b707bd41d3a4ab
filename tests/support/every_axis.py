"""Every operator on every axis of shapes that are not square, and schedules that put all of them in
loops. The search alone makes a loop only where it saves memory, which few random layers do.

Run as a script, it checks many seeds:

PYTHONPATH=tests python -m support.every_axis FIRST_SEED COUNT [BOARD]
"""

import contextlib
import itertools
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np

import mcusplit
from mcusplit.compiler.schedule import Fitter
from mcusplit.compiler.schedule.fused import schedule_fused
from mcusplit.ir.graph import FLOAT32, INT8, INT16
from mcusplit.ir.ops.registry import TFLM
from support.builder import Builder
from support.environment import SANITIZED_HOST
from support.random_graphs import operators_for
from support.random_layers import GENERATORS, add_layer
from support.random_layers.movement import transpose
from support.random_layers.reductions import reduction

# Each axis is the longest of some shape, and the shortest of another.
IMAGES = [(1, *sizes) for sizes in itertools.permutations((4, 6, 9))] + [(2, 9, 4, 6), (3, 6, 1, 4)]
SEQUENCES = [(1, 9, 4), (1, 6, 9), (2, 9, 6), (9, 1, 4)]
REDUCTIONS = ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN")
TAKE_AN_AXIS = (
    "ARG_MAX",
    "ARG_MIN",
    "CONCATENATION",
    "CUMSUM",
    "EXPAND_DIMS",
    "GATHER",
    "PACK",
    "REVERSE_V2",
    "SPLIT",
    "SPLIT_V",
    "SQUEEZE",
    "UNPACK",
)
STAGES_PER_LOOP = 12


@contextlib.contextmanager
def everything_in_loops():
    """Gives a list that collects the schedules."""
    made = []

    def fused(fitter, budget_bytes):
        fusion, stretches = fitter._fusions[0], []
        forms = enumerate(fusion.pieces.forms)
        for has_form, run in itertools.groupby(forms, lambda each: each[1] is not None):
            indices = [index for index, _ in run]
            steps = range(indices[0], indices[-1] + 1)
            starts = range(0, len(steps), STAGES_PER_LOOP)
            loops = (fusion._loop(steps[start : start + STAGES_PER_LOOP]) for start in starts)
            stretches += loops if has_form else map(fusion._whole, steps)
        made.append(schedule_fused(fusion, stretches, 1 << 30))
        return made[-1]

    with mock.patch.object(Fitter, "fastest", fused):
        yield made


def between_rows(net, shape, add):
    """A layer before and one after, so that the rows of the tensors between them lie apart."""

    def copy(tensor):
        return net.layer("MAXIMUM", [tensor, tensor], net.like(tensor, tensor.shape))

    x = copy(net.input(*shape))
    add(x)
    for output in net.layers[-1].outputs:
        if output.dtype == net.dtype and output.zero_point > -32768 and len(output.shape) <= 4:
            copy(output)


def add_reductions(net, shapes):
    """Every set of axes. The operators share their kernels' loops, so they take turns."""
    operators = itertools.cycle(x for x in REDUCTIONS if x in operators_for(net.dtype, [TFLM]))
    for shape in shapes:
        long_axes = [axis for axis, size in enumerate(shape) if size > 1]
        for count in range(1, len(long_axes) + 1):
            for axes in itertools.combinations(long_axes, count):
                between_rows(net, shape, lambda x, a=axes: reduction(net, x, next(operators), a))


def add_operators(net):
    net.allows_other_judges = True
    for operator in operators_for(net.dtype, [TFLM]):
        ranks = GENERATORS[operator][1]
        shapes = IMAGES if 4 in ranks else SEQUENCES if 3 in ranks else [(9, 4), (4, 9)]
        for net.axis in range(4) if operator in TAKE_AN_AXIS else [None]:
            between_rows(net, net.pick(*shapes), lambda x, name=operator: add_layer(net, name, x))
    net.axis = None
    for order in itertools.permutations((1, 2, 3)):
        between_rows(
            net, net.pick(*IMAGES), lambda x, o=order: transpose(net, x, "TRANSPOSE", (0, *o))
        )


def check_in_loops(net, board, folder, **options):
    """Returns the stages of the loops, which have been replayed and run."""
    with everything_in_loops() as schedules:
        result = mcusplit.run(net.save(folder), [board], folder / "out", samples=3, **options)
    assert result.ok, [device.difference for device in result.devices]
    return [stage for loop in schedules[-1].loops for stage in loop.stages]


if __name__ == "__main__":
    for seed in range(int(sys.argv[1]), int(sys.argv[1]) + int(sys.argv[2])):
        net = Builder(seed, np.dtype((INT8, FLOAT32, INT8, INT16)[seed % 4]))
        add_operators(net)
        add_reductions(net, [net.pick(*IMAGES), net.pick(*SEQUENCES)])
        with tempfile.TemporaryDirectory() as scratch:
            stages = check_in_loops(net, (sys.argv[3:] or [SANITIZED_HOST])[0], Path(scratch))
        print(f"seed {seed}: {len(stages)} steps in loops passed", flush=True)
