"""Sweeps around the edges of the kernels that only certain shapes get."""

from support.builder import NONE, RELU, SAME, VALID
from support.cases import weighting
from support.cost_networks import transposed_conv
from support.random_layers import add_layer


def sliding_windows(net):
    """3x3 depthwise, around each length of run."""
    for width in (1, 2, 3, 4, 6, 7, 8, 9, 13, 17):
        for stride in (1, 2):
            padding = net.pick(SAME, VALID) if width >= 3 else SAME
            source = net.input(net.pick(1, 1, 2), net.pick(3, 4, 5), width, net.pick(4, 8, 12))
            options = {"stride": (net.pick(1, 2), stride), "dilation": (net.pick(1, 1, 2), 1)}
            options["dilation"] = options["dilation"] if padding == SAME else (1, 1)
            net.depthwise(source, padding=padding, **options, **weighting(net))


def shared_columns(net):
    """Rows that end in each short tile, with windows that overlap."""
    for width in (2, 3, 4, 5, 6, 7, 9, 11):
        for kernel, stride in (((3, 3), (1, 1)), net.pick(((2, 5), (1, 2)), ((1, 7), (1, 3)))):
            source = net.input(1, 3, width * stride[1], net.pick(1, 3, 4, 8, 20))
            net.conv(source, net.pick(1, 2, 5, 8), kernel, stride, **weighting(net))


def square_filters(net):
    """Those that Winograd's form suits, with odd sizes, and at the limit of its sums."""
    for height, width in ((2, 2), (3, 5), (4, 4), (5, 7), (6, 3), (4, 8), (3, 9), (4, 13)):
        padding = net.pick(SAME, SAME, VALID) if min(height, width) > 3 else SAME
        source = net.input(net.pick(1, 1, 2), height, width, net.pick(16, 20, 32, 68))
        net.conv(source, net.pick(16, 17, 24), padding=padding, **weighting(net))
    for weight in (127, -128):
        net.conv(net.input(1, 4, 8, 64), 8, weights=weight, gain=0.02)


def transposed_convolutions(net):
    for channels in (1, 3, 4, 8, 12, 5, 16, 4, 2, 8):
        source = net.input(net.pick(1, 1, 2), net.pick(1, 2, 3), net.pick(1, 2, 3, 5, 9), channels)
        add_layer(net, "TRANSPOSE_CONV", source)
    for kernel in ((2, 2), (3, 3), (4, 4), (5, 5)):
        transposed_conv(net, net.input(1, 3, 5, 8), 7, kernel, net.pick(NONE, RELU))
    transposed_conv(net, net.input(2, 2, 7, 99), 35, (3, 4))
    transposed_conv(net, net.input(1, 2, 2, 96), 5, (4, 4))
    net.layers[-1].inputs[1].data[:] = -127


def large_filters(net):
    """They overflow an RP2040's cache, with a short last pass."""
    net.conv(net.input(1, 3, 4, 128), 102, kernel=(1, 1), **weighting(net))
    net.conv(net.input(2, 3, 5, 40), 37, **weighting(net))


def constant_operands(net):
    """With enough values to become tables."""
    for operator in ("ADD", "SUB", "MUL", "SQUARED_DIFFERENCE"):
        for shape in ((), (1, 1, 1)):
            operands = [net.input(1, 9, 61), net.random_constant(shape)][:: net.pick(1, -1)]
            table = f"{operator.title().replace('_', '')}Options"
            net.layer(operator, operands, net.activation((1, 9, 61), 2), table)


TILE_SWEEPS = (sliding_windows, shared_columns, transposed_convolutions, constant_operands)
