"""Seeded graphs of the supported operators. Run as a script, it checks many of them:

PYTHONPATH=tests python -m support.random_graphs FIRST_SEED COUNT [BOARD]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from mcusplit.ir.graph import FLOAT32, INT8, INT16, all_cuts
from mcusplit.ir.ops import OPERATORS, interpret_all
from mcusplit.ir.ops.pairwise import COMPARISONS
from mcusplit.ir.ops.registry import LITERT, NUMPY, TFLM, judge_of
from mcusplit.model.frontends import load_model
from support.builder import Builder
from support.checks import assert_firmware_is_right, assert_reference_is_right
from support.environment import SANITIZED_HOST
from support.random_layers import GENERATORS, add_layer

TYPES = (INT8, FLOAT32, INT16)
OPERATOR_SHARES = [(dtype.name, share) for dtype in TYPES for share in (0, 1)]
MAX_ELEMENTS = 600
GRAPHS_PER_BUILD = 25
RUNS_OF_LAYERS = ("ATTENTION", "CURVE", "INTEGERS", "SHIFT_REGISTER", "SPECTRUM", "STANDARDIZE")
# A float that is a last bit off may round or rank otherwise, so these come first only.
FRAGILE = (
    *("QUANTIZE", "CAST", "ARG_MAX", "ARG_MIN", "CEIL", "FLOOR", "ROUND", "FLOOR_DIV", "FLOOR_MOD"),
    "TOPK_V2",
    *COMPARISONS,
)


def judge_for(name, dtype):
    return OPERATORS[name].judge(dtype) if name in OPERATORS else TFLM


def operators_for(dtype, judges=None):
    found = {name: judge_for(name, dtype) for name in (*OPERATORS, *RUNS_OF_LAYERS)}
    return [
        name
        for name, judge in found.items()
        if judge and (judge in judges if judges else judge != NUMPY)
    ]


def random_input(net, rank):
    shape = [
        net.pick(1, 1, 2),
        *(net.pick(1, 2, 3, 4, 6) for _ in range(rank - 2)),
        net.pick(1, 3, 4, 8, 9),
    ]
    return net.input(*shape[-rank:], reach=net.pick(0.3, 1, 4, 12))


def sweep(net, operator, count):
    """Independent layers of one operator, each on an input of its own."""
    for _ in range(count):
        add_layer(net, operator, random_input(net, net.pick(*GENERATORS[operator][1])))


def operator_model(dtype, share, seed, count, folder):
    """A sweep of half the operators that a runtime has for this type, and who judges them."""
    net = Builder(seed, np.dtype(dtype))
    net.allows_other_judges = True
    # Sorted by judge, so that each runs once.
    names = sorted(operators_for(net.dtype)[share::2], key=lambda name: judge_for(name, net.dtype))
    for name in names:
        sweep(net, name, count)
    path = net.save(folder)
    judges = {judge_of(*each) for each in interpret_all(load_model(path).graph).items()}
    assert NUMPY not in judges
    return path, "+".join(judge for judge in (TFLM, LITERT) if judge in judges)


def grow_graph(net, seed):
    """Adds a connected graph of about eight layers, which depends on the seed alone."""
    net.random = np.random.default_rng(seed)
    net.dtype = net.pick(INT8, INT8, INT8, FLOAT32, INT16)
    first, earlier, net.layers = random_input(net, net.pick(2, 3, 4, 4, 4)), net.layers, []
    for _ in range(net.random.integers(4, 14)):
        written = [tensor for layer in net.layers for tensor in layer.outputs]
        usable = [t for t in written if t.dtype in TYPES and (t.quantization or t.dtype == FLOAT32)]
        usable = [
            t
            for t in usable
            if 0 < t.elements <= MAX_ELEMENTS and t.shape and t.zero_point > -32768
        ]
        source = net.pick(*[first, *usable][-3:])
        net.dtype = source.dtype
        fragile = () if source is first or source.dtype != FLOAT32 else FRAGILE
        choices = [name for name in operators_for(source.dtype, [TFLM]) if name not in fragile]
        add_layer(net, net.pick(*choices, "CONV_2D", "CONV_2D", "DEPTHWISE_CONV_2D", "ADD"), source)
    net.layers = earlier + net.layers


def check_graphs(seeds, board, folder):
    """The graphs lie side by side in one model, so that they share a build; each gets a cut or so."""
    net = Builder()
    for seed in seeds:
        grow_graph(net, seed)
    path = net.save(folder)
    assert_reference_is_right(path, 4)
    cuts = [cut.after for cut in all_cuts(load_model(path).graph)]
    chosen = net.random.choice(cuts, min(len(seeds), len(cuts)), replace=False).tolist()
    assert_firmware_is_right(
        path, [board], folder, split_at=chosen, samples=4, state=net.pick("keep", "keep", "reset")
    )
    return len(net.layers)


if __name__ == "__main__":
    first_seed, count = int(sys.argv[1]), int(sys.argv[2])
    layer_count = 0
    for start in range(first_seed, first_seed + count, GRAPHS_PER_BUILD):
        print(f"seeds from {start}", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            seeds = range(start, min(start + GRAPHS_PER_BUILD, first_seed + count))
            layer_count += check_graphs(seeds, (sys.argv[3:] or [SANITIZED_HOST])[0], Path(scratch))
    print(f"{count} graphs with {layer_count} layers passed")
