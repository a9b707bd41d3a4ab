"""Seeded models on a window of rows. Run as a script, it checks many of them with --incremental:

PYTHONPATH=tests python -m support.sliding_models FIRST_SEED COUNT [BOARD]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import mcusplit
from mcusplit.ir.graph import FLOAT32, INT8, INT16
from mcusplit.model.samples.given import to_real
from support.builder import NONE, RELU, SAME, VALID, Builder
from support.checks import assert_same, judged_values
from support.environment import SANITIZED_HOST
from support.random_layers import add_layer

OTHERS = ("ADD", "CONCATENATION", "LOGISTIC", "MEAN", "MUL", "PAD", "SLICE", "SOFTMAX", "TRANSPOSE")


def conv1d(net, x, channels, taps, padding=VALID):
    """As TensorFlow's converter writes it."""
    image = net.reshape(x, 1, 1, *x.shape[1:])
    result = net.conv(image, channels, (1, taps), padding=padding, activation=RELU)
    return net.reshape(result, 1, *result.shape[2:])


def gesture_network(rows=128):
    net = Builder(1)
    x = conv1d(net, conv1d(net, net.input(1, rows, 3), 16, 5), 32, 5)
    pooled = net.pool("MAX_POOL_2D", net.reshape(x, 1, x.shape[1], 1, 32), (2, 1), (2, 1))
    x = conv1d(net, net.reshape(pooled, 1, pooled.shape[1], 32), 32, 5)
    net.softmax(net.dense(net.reshape(x, 1, x.elements), 4))
    return net


def _grown(net, x, axis):
    pick, rows = net.pick, x.shape[axis]

    def along(time, other):
        return (time, other) if axis == 1 else (other, time)

    taps, across = min(pick(1, 2, 3, 3, 5), rows), min(pick(1, 2, 3), x.shape[3 - axis])
    spatial = {"kernel": along(taps, across), "stride": along(pick(1, 1, 1, 2), pick(1, 1, 2))}
    dilated = {
        "dilation": along(pick(1, 1, 2) if rows > 2 * taps else 1, 1),
        "padding": pick(SAME, VALID),
    }
    kind = pick("conv", "conv", "depthwise", "pool", "residual", "causal", "dense", "other")
    if kind == "conv":
        return net.conv(x, pick(3, 4, 8), activation=pick(NONE, RELU), **spatial, **dilated)
    if kind == "depthwise":
        return net.depthwise(x, **spatial, **dilated)
    if kind == "pool":
        return net.pool(
            pick("MAX_POOL_2D", "AVERAGE_POOL_2D"), x, padding=pick(VALID, VALID, SAME), **spatial
        )
    if kind == "residual":
        return net.add(x, net.conv(x, x.shape[3], spatial["kernel"]))
    if kind == "causal":
        borders = np.array(
            [(0, 0), *along((pick(1, 2, 6), pick(0, 0, 1)), (0, pick(0, 1))), (0, 0)]
        )
        padded = net.layer("PAD", [x, net.constant(borders)], net.like(x, x.shape + borders.sum(1)))
        return net.conv(padded, 4, spatial["kernel"], padding=VALID)
    if kind == "dense":
        return net.reshape(net.dense(x, 4), *x.shape[:3], 4)
    inputs, count = list(net.inputs), len(net.layers)
    add_layer(net, pick(*OTHERS), x)
    result = net.layers[-1].outputs[0] if len(net.layers) > count else x
    if (
        net.inputs == inputs
        and len(result.shape) == 4
        and result.shape[0] == 1
        and result.dtype == x.dtype
    ):
        return result
    net.inputs, net.layers[count:] = inputs, []
    return x


def sliding_network(seed):
    net = Builder(seed, (INT8, INT8, INT8, FLOAT32, INT16)[seed % 5])
    axis, rows = net.pick(1, 1, 2), net.pick(24, 31, 40)
    x = net.input(1, *((rows, net.pick(1, 3, 5)) if axis == 1 else (1, rows)), net.pick(1, 3, 4))
    for _ in range(net.pick(2, 3, 4, 6)):
        x = _grown(net, x, axis)
    if (ending := net.pick("whole", "last", "flat")) == "last":
        starts, sizes = np.zeros(4), np.array(x.shape)
        starts[axis], sizes[axis] = sizes[axis] - 1, 1
        x = net.layer("SLICE", [x, net.constant(starts), net.constant(sizes)], net.like(x, sizes))
    if ending != "whole" or not net.layers:
        net.dense(net.reshape(x, 1, x.elements), 3)
    return net


def assert_equals_each_window(path, source, hop, board, folder, count=5, **options):
    """Against the wheel on the user's own file, which sees nothing but whole windows."""
    rows = next(size for size in source.shape if size > 1)
    shape = (rows + (count - 1) * hop, source.elements // rows)
    log = Builder(hop, source.dtype).random_constant(shape, source).data
    preprocessing = mcusplit.Preprocessing(stride=hop)
    options |= {"incremental": True, "preprocessing": preprocessing, "inputs": to_real(source, log)}
    result = mcusplit.run(path, [board], folder / "project", **options)
    assert (result.ok, result.samples) == (True, count), result.devices
    windows = sliding_window_view(log, rows, 0)[::hop].transpose(0, 2, 1).reshape(-1, *source.shape)
    for index, right in enumerate(judged_values(path, result.outputs.keys(), windows)):
        for name, returned in result.outputs.items():
            assert_same(returned[index], right[name], name)
    return result


def check(seed, board, folder):
    net = sliding_network(seed)
    options = {"optimize": net.pick("speed", "ram")}
    assert_equals_each_window(
        net.save(folder), net.inputs[0], net.pick(1, 2, 3, 4, 8), board, folder, **options
    )


if __name__ == "__main__":
    for seed in range(int(sys.argv[1]), int(sys.argv[1]) + int(sys.argv[2])):
        print(f"seed {seed}", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            check(seed, (sys.argv[3:] or [SANITIZED_HOST])[0], Path(scratch))
