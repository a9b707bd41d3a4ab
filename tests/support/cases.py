"""Sweeps of each operator. A sweep is many independent layers in one graph, so it builds once."""

import numpy as np

from support.builder import NONE, RELU, RELU6, RELU_N1_TO_1, SAME, VALID, quantization

ACTIVATIONS = (NONE, RELU, RELU_N1_TO_1, RELU6)


def weighting(net):
    return {
        "activation": net.pick(*ACTIVATIONS),
        "per_channel": net.pick(True, True, False),
        "has_bias": net.pick(True, True, True, False),
    }


def random_window(net, channels, *, dilates=True):
    """An input and window settings that suit it."""
    kernel = (net.pick(1, 2, 3, 3, 5), net.pick(1, 2, 3, 3, 4))
    options = {
        "kernel": kernel,
        "stride": (net.pick(1, 1, 2, 3), net.pick(1, 1, 2, 3)),
        "padding": net.pick(SAME, VALID),
    }
    dilation = (net.pick(1, 1, 2, 3), net.pick(1, 1, 2)) if dilates else (1, 1)
    if dilates:
        options["dilation"] = dilation
    least = [
        (k - 1) * d + 1 if options["padding"] == VALID else 1
        for k, d in zip(kernel, dilation, strict=True)
    ]
    sizes = [size + net.random.integers(5) for size in least]
    return net.input(net.pick(1, 1, 1, 2), *sizes, channels, reach=net.pick(1, 8)), options


def convolutions(net):
    for input_channels in (1, 2, 3, 4, 5, 7, 8, 9, 12):
        for output_channels in (net.pick(1, 2, 3), net.pick(4, 5, 7, 8, 9)):
            source, options = random_window(net, input_channels)
            net.conv(source, output_channels, **options, **weighting(net))


def depthwise_convolutions(net):
    for channels in (1, 3, 4, 5, 8, 12):
        for multiplier in (1, 1, net.pick(2, 3, 4, 6)):
            source, options = random_window(net, channels)
            net.depthwise(source, multiplier, **options, **weighting(net))


def dense_layers(net):
    """Depths around each step of the tuned routines: 4, 8, and the loop of 32."""
    for depth in (1, 3, 4, 5, 7, 8, 9, 12, 31, 32, 33, 36, 60, 63, 64, 65, 68, 95, 96, 97, 100):
        net.dense(
            net.input(net.pick(1, 2, 3, 4), depth), net.pick(1, 2, 3, 4, 5, 8, 9), **weighting(net)
        )


def pointwise_convolutions(net):
    for depth in (4, 8, 12, 28, 32, 36, 60, 64, 68, 96):
        net.conv(
            net.input(1, 2, net.pick(1, 2, 3, 4, 5), depth),
            net.pick(2, 3, 4, 7),
            kernel=(1, 1),
            **weighting(net),
        )


def extreme_weights(net):
    """Each of these sits at, or just past, a limit of the tuned kernels' shortcuts."""
    for vectors in (1, 2):
        for depth, weight in (
            (516, 127),
            (516, -127),
            (520, 127),
            (520, -127),
            (36, -128),
            (100, -128),
        ):
            source = net.input(vectors, depth, zero_point=net.pick(-128, 0, 127))
            net.dense(source, 3, weights=weight, gain=0.3 / depth**0.5)
    net.dense(net.input(2, 12), 4, weights=net.random.choice([-128, 127], (4, 12)))
    for gain in (1e-9, 1e-5, 3e-4, 30, 100, 400):
        weights = net.random.integers(-1, 2, (4, 1, 1, 8)) if gain > 1 else None
        net.conv(net.input(1, 2, 3, 8), 4, kernel=(1, 1), gain=gain, weights=weights)
        net.depthwise(net.input(1, 3, 3, 4), gain=gain)


def rounding_ties(net):
    """With factors that are powers of two, many sums fall exactly between two steps."""
    for activation in (NONE, RELU):
        for bits in (0, 1, 2, 3):
            source = net.tensor((1, 4, 5, 4), np.int8, quantization(1.0, 3))
            net.inputs.append(source)
            weights = net.constant(
                net.random.integers(-1, 2, (4, 1, 1, 4)), np.int8, quantization(1.0)
            )
            output = net.tensor(source.shape, np.int8, quantization(2.0**bits, -5))
            options = {
                "padding": SAME,
                "stride_h": 1,
                "stride_w": 1,
                "fused_activation_function": activation,
            }
            net.layer("CONV_2D", [source, weights], output, "Conv2DOptions", **options)


def pools(net):
    for channels in (1, 2, 3, 4, 5, 8):
        for operator in ("AVERAGE_POOL_2D", "MAX_POOL_2D"):
            source, options = random_window(net, channels, dilates=False)
            net.pool(operator, source, **options, activation=net.pick(*ACTIVATIONS))


BROADCASTS = [
    ((1, 4, 5, 3), (1, 4, 5, 3)),
    ((2, 3, 4, 5), (5,)),
    ((1, 1, 1, 6), (1, 3, 4, 6)),
    ((2, 1, 4, 1), (1, 3, 1, 5)),
    ((7,), ()),
    ((1, 40), (1, 40)),
    ((3, 1), (2, 3, 9)),
]


def additions(net):
    for left, right in BROADCASTS:
        activation = net.pick(*ACTIVATIONS)
        net.add(net.input(*left, reach=net.pick(0.1, 1, 9)), net.input(*right), activation)
        net.add(net.random_constant(right), net.input(*left))
    same = net.input(1, 3, 3, 2)
    net.add(same, same)


def softmaxes(net):
    for shape in ((1, 1), (1, 2), (1, 10), (3, 17), (1, 2, 3, 5), (1, 300)):
        net.softmax(
            net.input(*shape, reach=net.pick(0.5, 4, 20, 200)), net.pick(1.0, 1.0, 0.3, 2.5)
        )


def wide_tiles(net):
    """Around each step of the Helium and packed kernels: vectors of 16, and chunks of 96 and 256."""
    for depth in (15, 16, 17, 127, 129, 144, 145, 240, 241, 257, 353):
        width, channels = net.pick(1, 1, 2, 3, 4, 5, 7), net.pick(4, 7, 8, 9, 17, 33)
        net.conv(net.input(1, 2, width, depth), channels, kernel=(1, 1), **weighting(net))
    for channels in (2, 4, 8, 15, 16, 17, 33):
        source, options = random_window(net, channels)
        net.depthwise(source, net.pick(1, 1, 2), **options, **weighting(net))
    for channels, kernel in ((3, (5, 5)), (1, (10, 4)), (3, (7, 7)), (17, (3, 3)), (6, (1, 5))):
        source = net.input(net.pick(1, 2), 12, net.pick(8, 9), channels)
        net.conv(source, net.pick(1, 5), kernel, dilation=(1, net.pick(1, 2)), **weighting(net))
    net.conv(net.input(1, 20, 1, 3), 6, kernel=(5, 1), **weighting(net))
    net.conv(net.input(1, 4, 5, 12), 12, groups=3, **weighting(net))


def wide_pools_and_products(net):
    for channels in (7, 8, 16, 19):
        for operator in ("AVERAGE_POOL_2D", "MAX_POOL_2D"):
            source, padding = net.input(1, 5, 6, channels), net.pick(SAME, VALID)
            net.pool(operator, source, (3, 4), (2, 1), padding, net.pick(*ACTIVATIONS))
    for side in (16, 17):
        net.pool("AVERAGE_POOL_2D", net.input(1, side, 16, 2), (side, 16))
    for left, right in BROADCASTS:
        for operator in ("MUL", "SUB"):
            output = net.activation(np.broadcast_shapes(left, right), net.pick(0.3, 1))
            net.layer(
                operator,
                [net.input(*left), net.input(*right)],
                output,
                f"{operator.title()}Options",
                fused_activation_function=net.pick(*ACTIVATIONS),
            )


INT8_SWEEPS = [
    convolutions,
    depthwise_convolutions,
    dense_layers,
    pointwise_convolutions,
    extreme_weights,
    rounding_ties,
    pools,
    additions,
    softmaxes,
    wide_tiles,
    wide_pools_and_products,
]
