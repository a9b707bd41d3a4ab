"""Convolutions, matrix products and pools."""

from mcusplit.ir.graph import INT16, INT32
from support.builder import SAME, VALID, reach
from support.cases import ACTIVATIONS, weighting
from support.random_layers.registry import generates


def window(net, x, dilates=True):
    options = {
        "kernel": (net.pick(1, 2, 3), net.pick(1, 3, 4)),
        "stride": (net.pick(1, 1, 2), net.pick(1, 1, 2, 3)),
    }
    dilation = (net.pick(1, 1, 2), net.pick(1, 1, 2)) if dilates else (1, 1)
    fits = all(
        (k - 1) * d < size
        for k, d, size in zip(options["kernel"], dilation, x.shape[1:3], strict=True)
    )
    return (
        options
        | {"padding": net.pick(SAME, VALID) if fits else SAME}
        | ({"dilation": dilation} if dilates else {})
    )


@generates("CONV_2D", ranks=[4])
def convolution(net, x, _):
    groups = net.pick(1, 1, *(n for n in (1, 2, 3, 4) if x.shape[3] % n == 0))
    bias_type = net.pick(None, INT32)
    net.conv(
        x,
        groups * net.pick(1, 2, 3, 4),
        groups=groups,
        **window(net, x),
        **weighting(net),
        bias_type=bias_type,
    )


@generates("DEPTHWISE_CONV_2D", ranks=[4])
def depthwise(net, x, _):
    net.depthwise(x, net.pick(1, 1, 2), **window(net, x), **weighting(net))


@generates("TRANSPOSE_CONV", ranks=[4])
def transposed(net, x, operator):
    kernel, stride = (net.pick(1, 2, 3, 4), net.pick(2, 3)), (net.pick(1, 2, 3), net.pick(1, 2))
    padding, channels, options = net.pick(SAME, VALID), net.pick(1, 2, 5), weighting(net)
    sizes = [
        (n - 1) * s + (k if padding == VALID else 1) + int(net.random.integers(s))
        for n, k, s in zip(x.shape[1:3], kernel, stride, strict=True)
    ]
    shape, activation = (x.shape[0], *sizes, channels), options.pop("activation")
    (_, weights, bias), output = net.weighted(
        x, (channels, *kernel, x.shape[3]), 0, shape, **options
    )
    inputs = [tensor for tensor in (net.constant(shape), weights, x, bias) if tensor]
    settings = {
        "padding": padding,
        "stride_h": stride[0],
        "stride_w": stride[1],
        "fused_activation_function": activation,
    }
    net.layer(operator, inputs, output, "TransposeConvOptions", **settings)


@generates("FULLY_CONNECTED")
def dense(net, x, operator):
    if x.dtype == INT16 or net.pick(True, True, False):
        net.dense(x, net.pick(1, 3, 4, 9), **weighting(net), bias_type=net.pick(None, INT32))
        return
    weights = net.input(3, x.shape[-1], zero_point=0)
    output = net.activation((x.elements // x.shape[-1], 3), reach(x) * x.shape[-1] ** 0.5)
    net.layer(operator, [x, weights, None], output, "FullyConnectedOptions")


@generates("BATCH_MATMUL", ranks=[2, 3, 4])
def batch_matmul(net, x, operator):
    adj_x, adj_y, columns = net.pick(False, True), net.pick(False, True), net.pick(1, 2, 5)
    rows, depth = x.shape[-2:][:: -1 if adj_x else 1]
    shape = (*net.pick(x.shape[:-2], ()), *(depth, columns)[:: -1 if adj_y else 1])
    other = net.pick(net.random_constant, lambda shape: net.input(*shape))(shape)
    output = net.activation((*x.shape[:-2], rows, columns), reach(x) * depth**0.5)
    net.layer(operator, [x, other], output, "BatchMatMulOptions", adj_x=adj_x, adj_y=adj_y)


@generates("AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D", ranks=[4])
def pool(net, x, operator):
    net.pool(operator, x, **window(net, x, dilates=False), activation=net.pick(*ACTIVATIONS))
