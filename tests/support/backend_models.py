"""Small models that reach every part of the TFLM and NNoM glue."""

import numpy as np

from mcusplit.ir.graph import FLOAT32, INT32
from support.builder import RELU, RELU6, VALID, Builder, residual_network
from support.random_layers import add_layer


def only_in_tflm(net, source):
    """A slice that starts where the data says."""
    first = net.layer(
        "ARG_MAX",
        [source, net.constant(0)],
        net.tensor(source.shape[1:], INT32),
        "ArgMaxOptions",
        output_type=2,
    )
    flat, rank = net.reshape(first, first.elements), len(source.shape)
    starts = net.layer(
        "SLICE", [flat, net.constant([0]), net.constant([rank])], net.tensor([rank], INT32)
    )
    return net.layer(
        "SLICE", [source, starts, net.constant(source.shape)], net.like(source, source.shape)
    )


def beyond_native(first=only_in_tflm):
    """With an operator that only TFLM has, a variable and an LSTM."""
    net = Builder(3, FLOAT32)
    source = net.input(1, 4, 3)
    waves = first(net, source)
    add_layer(net, "READ_VARIABLE", waves)
    add_layer(net, "UNIDIRECTIONAL_SEQUENCE_LSTM", waves)
    return net


def every_nnom_layer(seed=0):
    net = Builder(seed)
    image = net.input(1, 10, 12, 3)
    stem = net.conv(image, 6, stride=(2, 2), activation=RELU6)  # SAME pads one side only.
    wide = net.depthwise(stem, 2, kernel=(2, 3), dilation=(2, 1))
    narrow = net.conv(wide, 6, kernel=(1, 1))
    merged = net.add(stem, narrow, RELU)
    for name in ("SUB", "MUL"):
        output = net.activation(merged.shape, 3)
        merged = net.layer(name, [merged, narrow], output, f"{name.title()}Options")
    rectified = net.layer("RELU", [merged], net.like(merged, merged.shape))
    both = net.like(merged, (1, 5, 6, 12))
    net.layer("CONCATENATION", [merged, rectified], both, "ConcatenationOptions", axis=3)
    borders = net.constant([[0, 0], [1, 0], [0, 2], [0, 0]])
    padded = net.layer("PAD", [both, borders], net.like(both, (1, 6, 8, 12)))
    pooled = net.pool("MAX_POOL_2D", padded, kernel=(3, 3), padding=0)
    pooled = net.pool("AVERAGE_POOL_2D", pooled, stride=(1, 1), padding=VALID)
    means = net.layer(
        "MEAN", [pooled, net.constant([1, 2])], net.like(pooled, (1, 12)), "ReducerOptions"
    )
    net.softmax(net.dense(means, 10))  # NNoM's own Dense fails at 10 units.
    net.dense(net.reshape(pooled, 1, pooled.elements), 7)
    return net


SNAPSHOTS = {
    "tflm": (
        lambda: beyond_native(lambda net, x: net.layer("SIN", [x], net.like(x, x.shape))),
        [2],
    ),
    "tflm-split": (residual_network, [2]),
    "nnom": (every_nnom_layer, [2]),
}


def seeded_inputs(count):
    return np.random.default_rng(0).integers(-128, 128, (count, 1, 10, 12, 3), np.int8)
