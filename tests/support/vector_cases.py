"""Sweeps around the edges of the ESP32-S3's vectors: each alignment, tile, chunk and block."""

from support.builder import NONE, RELU, RELU6, SAME, VALID
from support.cases import random_window, weighting
from support.cost_networks import with_usual_zero_points

CHANNELS = (4, 6, 8, 12, 16, 17, 24, 32, 40, 50)


def aligned_convolutions(net):
    for inputs in (1, 3, *CHANNELS):
        source, window = random_window(net, inputs)
        net.conv(source, net.pick(*CHANNELS), **window, **weighting(net))
    for groups, inputs, outputs in ((2, 16, 16), (3, 8, 24), (2, 5, 7)):
        source, window = random_window(net, groups * inputs)
        net.conv(source, groups * outputs, groups=groups, **window, **weighting(net))


def aligned_depthwise(net):
    for channels in CHANNELS:
        source, window = random_window(net, channels)
        net.depthwise(source, net.pick(1, 1, 1, 2, 3), **window, **weighting(net))
    net.depthwise(net.input(1, 7, 8, 16), kernel=(7, 7), weights=127, gain=0.1)


def deep_sums(net):
    """Each takes several chunks or blocks, or is too deep for tiles."""
    for inputs, kernel in ((48, (3, 3)), (200, (1, 1)), (331, (1, 2)), (7, (5, 5)), (3000, (1, 1))):
        source = net.input(1, 2, 3, inputs)
        net.conv(source, net.pick(16, 20, 72) if inputs < 1000 else 5, kernel, **weighting(net))
    for depth in (32, 33, 64):  # At the limit of a lane's sum.
        weight = net.pick(127, -128)
        net.conv(net.input(1, 2, 2, depth), 16, (1, 1), weights=weight, gain=0.3 / depth**0.5)
    for depth in (5, 16, 47, 640):
        net.dense(net.input(net.pick(1, 1, 3), depth), net.pick(3, 16, 21), **weighting(net))


def aligned_pools(net):
    for channels in CHANNELS:
        source = net.input(net.pick(1, 2), net.pick(4, 5), net.pick(3, 6), channels)
        kernel, stride = net.pick((2, 2), (3, 2), (3, 3), (4, 1)), net.pick((1, 1), (2, 2), (1, 2))
        activation = net.pick(NONE, NONE, RELU, RELU6)
        net.pool("MAX_POOL_2D", source, kernel, stride, net.pick(SAME, VALID), activation)
        net.pool("AVERAGE_POOL_2D", source, kernel, stride, VALID, activation)
    net.pool("AVERAGE_POOL_2D", net.input(1, 16, 16, 16), (16, 16))


def aligned_elementwise(net):
    for channels in (8, 9, 12, 16, 24, 38, 64):
        for operator in ("ADD", "SUB", "MUL"):
            shape = (1, net.pick(2, 3), net.pick(1, 2, 5), channels)
            other = net.pick(shape, shape, (channels,), (*shape[:3], 1), (1,))
            operands = [net.input(*shape), net.input(*other)][:: net.pick(1, -1)]
            output = net.activation(shape, 1 if operator == "MUL" else 2)
            table, activation = f"{operator.title()}Options", net.pick(NONE, RELU)
            net.layer(operator, operands, output, table, fused_activation_function=activation)


VECTOR_SWEEPS = (
    aligned_convolutions,
    aligned_depthwise,
    deep_sums,
    aligned_pools,
    aligned_elementwise,
)


def tall_network(net, side=12):
    """Each kind of vector kernel, in a chain that a loop can take."""
    stem = net.conv(net.input(1, side + 5, side, 3), 16, activation=RELU)
    branch = net.conv(net.depthwise(stem, activation=RELU), 16, kernel=(1, 1))
    summed = net.add(stem, branch, RELU)
    squared = net.layer("MUL", [summed, summed], net.activation(summed.shape, 8), "MulOptions")
    wide = net.conv(net.pool("MAX_POOL_2D", squared), 32, activation=RELU)
    pooled = net.pool("AVERAGE_POOL_2D", net.conv(wide, 24, stride=(2, 1)))
    net.dense(net.reshape(pooled, 1, pooled.elements), 10)
    return with_usual_zero_points(net)
