"""Sweeps around each step and limit of the kernels for int16 layers, LSTM and matrix products."""

import numpy as np

from mcusplit.ir.graph import INT8, INT16, INT32, INT64
from support.builder import NONE, RELU, SAME, VALID, quantization, reach
from support.cases import random_window, weighting
from support.random_layers.stateful import lstm


def wide_weighting(net):
    """Not for depthwise layers, whose int16 kernel in TFLM takes every bias for int64."""
    return weighting(net) | {"bias_type": net.pick(INT64, INT32)}


def windows(net):
    net.dtype = INT16
    for channels in (1, 2, 3, 4, 5, 6, 8, 3, 2):
        source, options = random_window(net, channels)
        net.conv(source, net.pick(1, 2, 3, 4, 7), **options, **wide_weighting(net))
        source, options = random_window(net, channels)
        net.depthwise(source, **options, **weighting(net))


def rows_of_tiles(net):
    net.dtype = INT16
    for width in (1, 2, 3, 4, 5, 7, 8, 10, 13):
        source = net.input(1, 3, width, net.pick(2, 3, 4, 6), reach=net.pick(1, 8))
        kernel, stride = net.pick((3, 3), (5, 5), (1, 7), (1, 1)), net.pick((1, 1), (2, 2))
        net.conv(source, net.pick(2, 5), kernel, stride, **wide_weighting(net))
        net.depthwise(source, kernel=kernel, stride=stride, **weighting(net))
    net.conv(net.input(1, 2, 9, 2), 3, (1, 3), padding=VALID, **wide_weighting(net))


def depths(net):
    """Around the loops, which start after 24, 32 and 64 values."""
    net.dtype = INT16
    for depth in (2, 23, 24, 26, 32, 34, 46, 64, 66, 74, 131):
        source = net.input(1, 1, net.pick(1, 2, 3, 4, 7), depth)
        net.conv(source, net.pick(1, 2, 3, 6), kernel=(1, 1), **wide_weighting(net))
        net.dense(net.input(net.pick(1, 2), depth), net.pick(2, 5), **wide_weighting(net))


def far_pixels(net):
    """They lie farther apart than a load or a store reaches."""
    net.dtype = INT16
    net.conv(net.input(1, 1, 4, 2), 700, kernel=(1, 1))
    net.conv(net.input(1, 1, 4, 660), 2, kernel=(1, 1))
    net.depthwise(net.input(1, 1, 9, 420), kernel=(1, 5))


def large_sums(net):
    """At, and just past, what 32 bits hold, for inputs that are all the lowest."""
    net.dtype = INT16
    for depth, weight in ((516, -127), (512, -128), (520, 127), (700, None)):
        for gain in (0.3 / depth**0.5, 1e-6):
            net.dense(
                net.input(net.pick(1, 2), depth), 3, weights=weight, gain=gain, has_bias=False
            )
    net.conv(net.input(1, 1, 3, 600), 2, kernel=(1, 1), weights=127, gain=0.02)


def extreme_factors(net):
    """Channels with minute scales and vast biases, and others with factors above one."""
    net.dtype = INT16
    for bias_type in (INT64, INT32):
        for gain in (1e-9, 1e-5, 1e-3, 150, 900):
            options = {"gain": gain, "bias_type": bias_type, "activation": net.pick(NONE, RELU)}
            options["weights"] = net.random.integers(-1, 2, (4, 1, 1, 4)) if gain > 1 else None
            source = net.input(1, 2, 4, 4)
            net.conv(source, 4, kernel=(1, 1), **options)
            net.depthwise(source, gain=min(gain, 300), activation=options["activation"])
    source = net.input(1, 1, 3, 300)
    for scales, biases in (((1e-12, 1e-3), (2**39, -7)), ((1e-3, 0.7), (-5, 2**20))):
        weights = net.constant(np.full((2, 1, 1, 300), 127), INT8, quantization(scales))
        bias = net.constant(biases, INT64, quantization(np.multiply(scales, source.scale)))
        options = {"padding": SAME, "stride_h": 1, "stride_w": 1}
        output = net.like(source, (1, 1, 3, 2))
        net.layer("CONV_2D", [source, weights, bias], output, "Conv2DOptions", **options)


def halves(net):
    """With factors that are powers of two, many sums fall exactly between two steps."""
    for bias_type in (INT64, INT32):
        for bits in (0, 1, 2, 3):
            source = net.tensor((1, 2, 5, 2), INT16, quantization(1.0))
            net.inputs.append(source)
            weights = net.constant(
                net.random.integers(-1, 2, (4, 1, 1, 2)), INT8, quantization(1.0)
            )
            bias = net.constant([0, 1, -1, 2], bias_type, quantization(1.0))
            output = net.tensor((1, 2, 5, 4), INT16, quantization(2.0**bits))
            options = {"padding": SAME, "stride_h": 1, "stride_w": 1}
            net.layer("CONV_2D", [source, weights, bias], output, "Conv2DOptions", **options)


def matrix_product(net, batches, rows, depth, columns):
    adj_x, adj_y = net.pick(False, True), net.pick(False, True)
    left = net.input(*batches, *(rows, depth)[:: -1 if adj_x else 1])
    right_batches = [net.pick(1, size, size) for size in batches]
    right = net.input(*right_batches, *(depth, columns)[:: -1 if adj_y else 1])
    output = net.activation((*batches, rows, columns), reach(left) * depth**0.5)
    net.layer("BATCH_MATMUL", [left, right], output, "BatchMatMulOptions", adj_x=adj_x, adj_y=adj_y)


def matrix_products(net):
    for net.dtype in (INT8, INT16):
        matrix_product(net, (2, 3, 2), 2, 3, 1)
        matrix_product(net, (2,), 7, 25, 3)
        matrix_product(net, (), 4, 1, 8)
        matrix_product(net, (1, 2), 5, 66, 19)
        matrix_product(net, (), 2, 300, 5)
        matrix_product(net, (3,), 1, 5, 6)


def sequences(net):
    for net.dtype in (INT8, INT16):
        for depth, units in ((1, 1), (5, 3), (8, 4), (67, 7)):
            source = net.input(net.pick(1, 2), 3, depth)
            lstm(net, source, "UNIDIRECTIONAL_SEQUENCE_LSTM", units)


WIDE_SWEEPS = (
    windows,
    rows_of_tiles,
    depths,
    far_pixels,
    large_sums,
    extreme_factors,
    halves,
    matrix_products,
    sequences,
)
