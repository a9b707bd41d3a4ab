"""Seeded networks with layers as large as real models have. Their inputs are small, so are sent soon."""

from mcusplit.ir.graph import INT8
from support.builder import NONE, RELU, RELU6, SAME, VALID, Builder, reach
from support.random_layers import add_layer
from support.random_layers.stateful import lstm

MOST_PRODUCTS = 1_500_000
MOST_WEIGHTS = 70_000
MOST_VALUES = 24_000
CHANNELS = (8, 12, 16, 16, 20, 24, 32, 32, 40, 48, 64, 64, 96, 128, 128, 192, 256)


def start_at_lowest(tensor):
    """As converters quantise what a ReLU gives."""
    tensor.quantization.zero_points.flags.writeable = True
    tensor.quantization.zero_points[:] = -128 if tensor.dtype == INT8 else 0


def with_usual_zero_points(net):
    for layer in net.layers:
        if layer.options.values.get("fused_activation_function") in (RELU, RELU6):
            start_at_lowest(layer.outputs[0]) if layer.outputs[0].quantization else None
    return net


def _channels(net, pixels, depth):
    most = min(MOST_PRODUCTS // (pixels * depth), MOST_WEIGHTS // depth, MOST_VALUES // pixels)
    return net.pick(*[count for count in CHANNELS if count <= max(most, 8)][-7:])


def transposed_conv(net, source, channels, kernel, activation=NONE):
    """Twice as high and as wide."""
    batch, height, width, depth = source.shape
    shape = (batch, 2 * height, 2 * width, channels)
    (_, weights, bias), output = net.weighted(source, (channels, *kernel, depth), 0, shape)
    inputs = [net.constant(shape), weights, source, bias]
    settings = {"stride_h": 2, "stride_w": 2, "fused_activation_function": activation}
    return net.layer(
        "TRANSPOSE_CONV", inputs, output, "TransposeConvOptions", padding=SAME, **settings
    )


def _add_block(net, source, shrinks):
    pick, (_, height, width, depth) = net.pick, source.shape
    activation, pixels = pick(RELU, RELU, RELU6), height * width
    window = pick(*[(3, 3)] * 5, (5, 5)) if height > 1 else (1, pick(3, 5, 7, 9))
    stride = (min(height, 2), 2) if shrinks else (1, 1)
    kind = pick("separable", "separable", "plain", "plain", "residual", "inverted", "transposed")
    if kind == "transposed" and height > 1 and pixels <= 100 and not shrinks:
        kernel = pick((2, 2), (3, 3), (3, 3), (4, 4))
        channels = _channels(net, 4 * pixels, depth * kernel[0])
        return transposed_conv(net, source, channels, kernel, activation)
    reads = window[0] * window[1] * depth
    if kind == "residual" and reads * depth <= min(MOST_WEIGHTS, 2 * MOST_PRODUCTS // pixels):
        branch = net.conv(source, depth, window, activation=pick(NONE, activation))
        output = net.add(source, branch, pick(NONE, activation))
        return net.pool("MAX_POOL_2D", output, stride, stride) if shrinks else output
    if kind == "plain":
        channels = _channels(net, pixels // stride[0] // stride[1], reads)
        padding = pick(SAME, SAME, VALID) if height > 8 and width > 8 else SAME
        return net.conv(source, channels, window, stride, padding=padding, activation=activation)
    tensor = source
    if kind == "inverted":
        tensor = net.conv(tensor, _channels(net, pixels, depth), (1, 1), activation=activation)
    tensor = net.depthwise(tensor, kernel=window, stride=stride, activation=activation)
    if kind == "inverted":
        tensor = net.conv(tensor, depth, (1, 1))
        return tensor if shrinks else net.add(source, tensor)
    channels = _channels(net, tensor.elements // depth, depth)
    return net.conv(tensor, channels, (1, 1), activation=activation)


def _classify(net, features):
    for _ in range(net.pick(1, 2)):
        units = _channels(net, 1, features.shape[-1])
        features = net.dense(features, units, RELU, per_channel=net.pick(0, 1))
    net.softmax(net.dense(features, net.pick(2, 5, 10, 35), per_channel=net.pick(0, 1)))
    return with_usual_zero_points(net)


def image_network(seed, dtype=INT8, blocks=8):
    """For pictures, spectrograms, or readings in one line."""
    net = Builder(seed, dtype)
    pick = net.pick
    shape = pick(
        (pick(20, 28, 36, 40), pick(20, 24, 30, 40), pick(1, 3, 3)),
        (pick(20, 28, 36, 40), pick(20, 24, 30, 40), pick(1, 3, 3)),
        (pick(30, 40, 61), pick(8, 13, 20), 1),
        (1, pick(64, 100, 150), pick(3, 6, 9)),
    )
    window = pick((3, 3), (3, 3), (3, 3), (5, 5), (8, 3)) if shape[0] > 1 else (1, pick(3, 7))
    stride = pick((1, 1), (min(shape[0], 2), 2))
    channels = _channels(net, shape[0] * shape[1] // stride[0] // stride[1], 32)
    tensor = net.conv(net.input(1, *shape), channels, window, stride, activation=RELU)
    for _ in range(blocks):
        shrinks = tensor.shape[2] > 3 and tensor.shape[1] != 2 and pick(False, False, True)
        tensor = _add_block(net, tensor, shrinks)
    if pick(False, True):
        tensor = net.pool("AVERAGE_POOL_2D", tensor, tensor.shape[1:3])
    else:
        tensor = _mean(net, tensor, [1, 2])
    return _classify(net, net.reshape(tensor, 1, tensor.elements))


def _mean(net, source, axes):
    shape = [1 if axis in axes else size for axis, size in enumerate(source.shape)]
    inputs, output = [source, net.constant(axes)], net.activation(shape, reach(source))
    return net.layer("MEAN", inputs, output, "ReducerOptions", keep_dims=True)


def _product(net, left, right, turns_right):
    shape = (*left.shape[:-1], right.shape[-2 if turns_right else -1])
    output = net.activation(shape, reach(left) * reach(right) * left.shape[-1] ** 0.5 / 2)
    options = {"adj_x": False, "adj_y": turns_right}
    return net.layer("BATCH_MATMUL", [left, right], output, "BatchMatMulOptions", **options)


def _attend(net, source):
    """With its sum, and the centring and scaling of a normalisation."""
    _, steps, width = source.shape
    heads = net.pick(1, 2, 4)

    def turned(tensor):
        shape = [tensor.shape[axis] for axis in (0, 2, 1, 3)]
        return net.layer("TRANSPOSE", [tensor, net.constant([0, 2, 1, 3])], net.like(tensor, shape))

    queries, keys, values = (
        turned(net.reshape(net.dense(source, width), 1, steps, heads, width // heads))
        for _ in range(3)
    )
    mixed = turned(_product(net, net.softmax(_product(net, queries, keys, True)), values, False))
    summed = net.add(source, net.reshape(mixed, *source.shape))
    for operator, other in (
        ("SUB", _mean(net, summed, [2])),
        ("MUL", net.random_constant([width])),
    ):
        output = net.activation(source.shape, reach(summed))
        summed = net.layer(operator, [summed, other], output, f"{operator.title()}Options")
    return summed


def sequence_network(seed, dtype=INT8, blocks=5):
    """Attention, recurrent and dense layers over a few dozen steps."""
    net = Builder(seed, dtype)
    pick = net.pick
    tensor = net.input(1, steps := pick(8, 12, 20, 32), pick(6, 13, 40))
    for _ in range(blocks):
        width = pick(16, 24, 32, 48, 64)
        tensor = net.reshape(net.dense(tensor, width, pick(NONE, RELU)), 1, steps, width)
        kind = pick("attention", "attention", "recurrent", "recurrent", "TANH", "LOGISTIC")
        if kind == "attention":
            tensor = _attend(net, tensor)
            continue
        if kind == "recurrent":
            lstm(net, tensor, "UNIDIRECTIONAL_SEQUENCE_LSTM", pick(12, 16, 20, 32, 48))
        else:
            add_layer(net, kind, tensor)
        tensor = net.layers[-1].outputs[0]
    return _classify(net, net.reshape(tensor, 1, tensor.elements))
