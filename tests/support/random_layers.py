"""For each operator, a way to add it to a graph with seeded settings.

Each function takes the builder and a source tensor, and adds nothing if the source does not suit.
"""

import math

import numpy as np

from mcusplit.graph import FLOAT32, INT8, INT16, INT32, INT64, UINT8
from support.builder import SAME, VALID, quantization, reach
from support.cases import ACTIVATIONS, weighting

GENERATORS = {}


def generates(*operators, ranks=(1, 2, 3, 4)):
    def register(function):
        for operator in operators:
            GENERATORS[operator] = (function, ranks)
        return function

    return register


def add_layer(net, operator, source):
    function, ranks = GENERATORS[operator]
    if len(source.shape) in ranks:
        function(net, source, operator)


def any_axis(net, rank):
    return int(net.random.integers(-rank, rank))


def resized(shape, axis, *size):
    axis %= len(shape)
    return (*shape[:axis], *size, *shape[axis + 1 :])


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


@generates("AVERAGE_POOL_2D", "MAX_POOL_2D", ranks=[4])
def pool(net, x, operator):
    net.pool(operator, x, **window(net, x, dilates=False), activation=net.pick(*ACTIVATIONS))


def partner(net, x, like=None):
    """A tensor that broadcasts with x: an earlier one, a new input or a constant."""
    shape = net.pick(
        x.shape, x.shape, x.shape[-1:], (), tuple(net.pick(1, size) for size in x.shape)
    )
    earlier = [
        t for layer in net.layers for t in layer.outputs if (t.shape, t.dtype) == (x.shape, x.dtype)
    ]
    earlier = [t for t in earlier if t.quantization or t.dtype == FLOAT32]
    earlier = [t for t in earlier if t.dtype != INT16 or not t.zero_point]
    if earlier and not like and net.pick(True, False):
        return net.pick(*earlier)
    other = net.like(like, shape) if like else net.activation(shape, dtype=x.dtype)
    if net.pick(True, False):
        return net.random_constant(shape, other)
    net.inputs.append(other)
    return other


@generates("ADD", "SUB", "MUL", "SQUARED_DIFFERENCE")
def arithmetic(net, x, operator):
    other = partner(net, x)
    size = {"MUL": reach(x) * reach(other), "SQUARED_DIFFERENCE": (reach(x) + reach(other)) ** 2}
    output = net.activation(x.shape, size.get(operator, reach(x) + reach(other)))
    options = (
        {}
        if operator == "SQUARED_DIFFERENCE"
        else {"fused_activation_function": net.pick(*ACTIVATIONS)}
    )
    table = operator.title().replace("_", "") + "Options"
    net.layer(operator, net.pick([x, other], [other, x]), output, table, **options)


@generates("DIV")
def divide(net, x, operator):
    divisor = net.input(*net.pick(x.shape, x.shape[-1:]))
    # Coarser outputs make TFLM's int8 division overflow; test_judges.py covers those.
    output = net.activation(x.shape, reach(x) / reach(divisor))
    net.layer(
        operator,
        [x, divisor],
        output,
        "DivOptions",
        fused_activation_function=net.pick(*ACTIVATIONS),
    )


@generates("MINIMUM", "MAXIMUM")
def extreme(net, x, operator):
    net.layer(operator, [x, partner(net, x, like=x)], net.like(x, x.shape))


@generates("PRELU")
def prelu(net, x, operator):
    shape = net.pick(x.shape, x.shape[-1:])
    slopes = net.random_constant(
        shape, net.activation(shape, dtype=FLOAT32 if x.dtype == FLOAT32 else INT8)
    )
    net.layer(operator, [x, slopes], net.activation(x.shape, reach(x)))


@generates("ABS", "ELU", "HARD_SWISH", "NEG", "RELU")
def gentle_function(net, x, operator):
    net.layer(operator, [x], net.activation(x.shape, reach(x)))


@generates("RELU6")
def relu6(net, x, operator):
    net.layer(operator, [x], net.like(x, x.shape))


@generates("LEAKY_RELU")
def leaky_relu(net, x, operator):
    net.layer(
        operator,
        [x],
        net.activation(x.shape, reach(x)),
        "LeakyReluOptions",
        alpha=net.pick(0.01, 0.3, 1.7, -0.2),
    )


@generates("EXP", "SQUARE")
def steep_function(net, x, operator):
    if x.dtype == FLOAT32:  # Unbounded inputs would overflow further on.
        x = net.layer("TANH", [x], net.activation(x.shape))
    net.layer(operator, [x], net.activation(x.shape, min(math.exp(min(reach(x), 9)), 20)))


@generates("SQRT", "RSQRT")
def root(net, x, operator):
    if x.dtype == FLOAT32:
        x = net.add(net.layer("ABS", [x], net.activation(x.shape)), net.constant(0.1, FLOAT32))
    elif x not in net.inputs:
        x = net.layer("ABS", [x], net.activation(x.shape, reach(x)))
    net.layer(
        operator,
        [x],
        net.activation(x.shape, reach(x) ** 0.5 if operator == "SQRT" else 3 / reach(x) ** 0.5),
    )


@generates("LOGISTIC", "TANH", "LOG_SOFTMAX", "L2_NORMALIZATION")
def fixed_range_function(net, x, operator):
    fixed = {"LOGISTIC": (1 / 256, -128), "LOG_SOFTMAX": (1 / 16, 127)}.get(operator, (1 / 128, 0))
    scaling = {INT8: quantization(*fixed), INT16: quantization(1 / 32768)}.get(x.dtype)
    net.layer(
        operator,
        [x],
        net.tensor(x.shape, x.dtype, scaling),
        "L2NormOptions" * (operator == "L2_NORMALIZATION"),
    )


@generates("SOFTMAX")
def softmax(net, x, operator):
    if x.dtype == INT8 and net.pick(True, False, False):
        net.layer(
            operator,
            [x],
            net.tensor(x.shape, INT16, quantization(1 / 65536, -32768)),
            "SoftmaxOptions",
            beta=1.0,
        )
    else:
        net.softmax(x, net.pick(1.0, 0.4))


@generates("QUANTIZE")
def quantize(net, x, operator):
    targets = {
        FLOAT32: (INT8, INT16),
        INT8: (INT8, INT16, UINT8, INT32),
        INT16: (INT8, INT16, INT32),
    }[x.dtype]
    target = net.pick(*targets)
    output = net.activation(
        x.shape,
        reach(x) * (2**16 if target == INT32 else 1),
        0 if target == INT32 else None,
        target,
    )
    net.layer(operator, [x], output)
    if target in (UINT8, INT32):
        net.layer(operator, [output], net.activation(x.shape, reach(x), dtype=INT8))


@generates("DEQUANTIZE")
def dequantize(net, x, operator):
    net.layer(operator, [x], net.tensor(x.shape, FLOAT32))


@generates("CAST")
def cast(net, x, operator):
    if x.dtype == FLOAT32:  # Casting a float that is out of range is undefined.
        bounded = net.layer("RELU6", [x], net.activation(x.shape))
        x = net.add(bounded, net.constant(-2.5, FLOAT32))
    whole = net.layer(operator, [x], net.tensor(x.shape, net.pick(INT8, INT16, INT32)))
    net.layer(operator, [whole], net.tensor(x.shape, net.pick(FLOAT32, INT32)))


@generates("MEAN", "SUM", "REDUCE_MAX")
def reduction(net, x, operator):
    axes = [any_axis(net, len(x.shape)) for _ in range(net.pick(1, 2))]
    keeps = net.pick(False, True)
    shape = (
        np.zeros(x.shape).sum(tuple({axis % len(x.shape) for axis in axes}), keepdims=keeps).shape
    )
    gain = (x.elements / math.prod(shape)) ** 0.6 if operator == "SUM" else 1
    output = (
        net.like(x, shape) if operator == "REDUCE_MAX" else net.activation(shape, reach(x) * gain)
    )
    net.layer(operator, [x, net.constant(axes)], output, "ReducerOptions", keep_dims=keeps)


@generates("ARG_MAX")
def arg_max(net, x, operator, index_type=INT32):
    axis = any_axis(net, len(x.shape))
    output = net.tensor(resized(x.shape, axis), index_type)
    net.layer(
        operator,
        [x, net.constant(axis)],
        output,
        "ArgMaxOptions",
        output_type=4 if index_type == INT64 else 2,
    )


@generates("PAD", "PADV2", "MIRROR_PAD")
def pad(net, x, operator):
    mode = net.pick(0, 1)
    most = [size - 1 + mode if operator == "MIRROR_PAD" else 2 for size in x.shape]
    borders = np.array(
        [net.random.integers(0, min(limit, 2) + 1, 2) * net.pick(0, 1, 1) for limit in most]
    )
    is_image = len(x.shape) == 4 and net.pick(True, False)
    if is_image:
        borders[[0, 3]] = 0
    inputs, output = [x, net.constant(borders)], net.like(x, x.shape + borders.sum(1))
    if operator == "MIRROR_PAD":
        net.layer(operator, inputs, output, "MirrorPadOptions", mode=mode)
    else:
        net.layer(operator, inputs + [net.random_constant((), x)] * (operator == "PADV2"), output)
    if is_image:
        net.pick(convolution, depthwise, transposed)(net, output, "TRANSPOSE_CONV")


@generates("CONCATENATION")
def concatenation(net, x, operator):
    axis = any_axis(net, len(x.shape))
    shape = resized(x.shape, axis, net.pick(1, 3))
    other = net.like(x, shape)
    net.inputs.append(other)
    parts = net.pick([x, other], [other, x, net.random_constant(shape, x), x])
    output = net.like(x, resized(x.shape, axis, sum(part.shape[axis] for part in parts)))
    net.layer(operator, parts, output, "ConcatenationOptions", axis=axis)


@generates("PACK", ranks=[1, 2, 3])
def pack(net, x, operator):
    axis, parts = (
        any_axis(net, len(x.shape) + 1),
        [x, net.random_constant(x.shape, x), x][: net.pick(1, 2, 3)],
    )
    output = net.like(x, np.stack([np.zeros(x.shape)] * len(parts), axis).shape)
    net.layer(operator, parts, output, "PackOptions", axis=axis, values_count=len(parts))


@generates("SPLIT", "SPLIT_V", "UNPACK", ranks=[2, 3, 4])
def split(net, x, operator):
    axis = any_axis(net, len(x.shape))
    size = x.shape[axis]
    if operator == "UNPACK" and size <= 8:
        outputs = [net.like(x, resized(x.shape, axis)) for _ in range(size)]
        net.layer(operator, [x], outputs, "UnpackOptions", axis=axis, num=size)
    elif operator == "SPLIT":
        count = net.pick(*(n for n in (1, 2, 3, 4) if size % n == 0))
        outputs = [net.like(x, resized(x.shape, axis, size // count)) for _ in range(count)]
        net.layer(operator, [net.constant(axis), x], outputs, "SplitOptions", num_splits=count)
    elif operator == "SPLIT_V" and size > 1:
        first = int(net.random.integers(1, size))
        outputs = [net.like(x, resized(x.shape, axis, n)) for n in (first, size - first)]
        inputs = [x, net.constant([first, net.pick(-1, size - first)]), net.constant(axis)]
        net.layer(operator, inputs, outputs, "SplitVOptions", num_splits=2)


@generates("SLICE")
def slice_(net, x, operator):
    starts = net.random.integers(0, x.shape)
    sizes = net.random.integers(1, x.shape - starts + 1)
    written = np.where(starts + sizes == x.shape, net.pick(-1, sizes), sizes)
    net.layer(operator, [x, net.constant(starts), net.constant(written)], net.like(x, sizes))


@generates("STRIDED_SLICE")
def strided_slice(net, x, operator):
    starts, ends, steps, shape, masks = (
        [],
        [],
        [],
        [],
        {"begin_mask": 0, "end_mask": 0, "shrink_axis_mask": 0},
    )
    for axis, size in enumerate(x.shape):
        start, end, step = (
            any_axis(net, size),
            int(net.random.integers(-size - 2, size + 2)),
            net.pick(1, 1, 2, -1, -2),
        )
        if axis and net.pick(True, False, False, False):
            masks["shrink_axis_mask"] |= 1 << axis
            end, step = start + 1, 1
        else:
            from_start = net.pick(True, False)
            to_end = not range(size)[None if from_start else start : end : step]
            masks["begin_mask"] |= from_start << axis
            masks["end_mask"] |= to_end << axis
            shape.append(
                len(range(size)[None if from_start else start : None if to_end else end : step])
            )
        starts.append(start), ends.append(end), steps.append(step)
    inputs = [x, *map(net.constant, (starts, ends, steps))]
    net.layer(operator, inputs, net.like(x, shape), "StridedSliceOptions", **masks)


@generates("GATHER")
def gather(net, x, operator):
    axis = int(net.random.integers(len(x.shape)))
    batch_axes = net.pick(0, min(axis, 1))
    own = net.pick((), (3,), (2, 2)) if len(x.shape) < 4 else (3,)
    indices = net.constant(net.random.integers(0, x.shape[axis], x.shape[:batch_axes] + own))
    if net.pick(True, False):
        indices = net.tensor(indices.shape, INT32)
        net.inputs.append(indices)
    net.layer(
        operator,
        [x, indices],
        net.like(x, resized(x.shape, axis, *own)),
        "GatherOptions",
        axis=axis,
        batch_dims=batch_axes,
    )


@generates("TRANSPOSE")
def transpose(net, x, operator):
    order = net.random.permutation(len(x.shape))
    net.layer(operator, [x, net.constant(order)], net.like(x, np.array(x.shape)[order]))


@generates("RESHAPE")
def reshape(net, x, _):
    net.reshape(
        x,
        *net.pick(
            (1, x.elements),
            (
                1,
                x.shape[0],
                x.elements // x.shape[0] // x.shape[-1] or 1,
                x.shape[-1] if len(x.shape) > 1 else 1,
            ),
        ),
    )


@generates("EXPAND_DIMS", "SQUEEZE", ranks=[1, 2, 3])
def add_and_drop_an_axis(net, x, operator):
    axis = any_axis(net, len(x.shape) + 1)
    grown = net.layer(
        "EXPAND_DIMS",
        [x, net.constant(axis)],
        net.like(x, np.expand_dims(np.zeros(x.shape), axis).shape),
    )
    if operator == "SQUEEZE":
        net.layer(
            operator,
            [grown],
            net.like(x, x.shape),
            "SqueezeOptions",
            squeeze_dims=np.array([axis], np.int32),
        )


@generates("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", ranks=[4])
def resize(net, x, operator):
    sizes = [net.pick(1, 2 * size, int(net.random.integers(1, 13))) for size in x.shape[1:3]]
    aligns, centres = net.pick((False, False), (True, False), (False, True))
    table = "ResizeBilinearOptions" if "BILINEAR" in operator else "ResizeNearestNeighborOptions"
    output = net.like(x, (x.shape[0], *sizes, x.shape[3]))
    net.layer(
        operator,
        [x, net.constant(sizes)],
        output,
        table,
        align_corners=aligns,
        half_pixel_centers=centres,
    )


@generates("SPACE_TO_DEPTH", "DEPTH_TO_SPACE", ranks=[4])
def space_and_depth(net, x, operator):
    n, h, w, c = x.shape
    if operator == "SPACE_TO_DEPTH":
        block = max(b for b in (1, 2, 3) if h % b == w % b == 0)
        shape = (n, h // block, w // block, c * block**2)
    else:
        block = max(b for b in (1, 2, 3) if c % b**2 == 0)
        shape = (n, h * block, w * block, c // block**2)
    net.layer(
        operator,
        [x],
        net.like(x, shape),
        operator.title().replace("_", "") + "Options",
        block_size=block,
    )


@generates("SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND", ranks=[3, 4])
def space_and_batch(net, x, operator):
    sizes = np.array(x.shape[1:-1])
    blocks, before = net.random.integers(1, 4, sizes.size), net.random.integers(0, 4, sizes.size)
    if x.zero_point and not net.allows_other_judges:
        blocks, before = np.gcd(blocks, sizes), 0 * before
    borders = np.stack([before, -(sizes + before) % blocks], 1)
    shape = (x.shape[0] * blocks.prod(), *(sizes + borders.sum(1)) // blocks, x.shape[-1])
    batched = net.layer(
        "SPACE_TO_BATCH_ND", [x, net.constant(blocks), net.constant(borders)], net.like(x, shape)
    )
    if operator == "BATCH_TO_SPACE_ND":
        crops = net.pick(borders, borders[:, ::-1], 0 * borders)
        output = net.like(x, (x.shape[0], *sizes + (borders - crops).sum(1), x.shape[-1]))
        net.layer(operator, [batched, net.constant(blocks), net.constant(crops)], output)


@generates("UNIDIRECTIONAL_SEQUENCE_LSTM", ranks=[3])
def lstm(net, x, operator):
    time_major, units = net.pick(False, False, True), net.pick(1, 3, 8)
    output = net.activation((*x.shape[:2], units))
    state_shape = (x.shape[time_major], units)
    hidden = net.tensor(state_shape, x.dtype, output.quantization, is_state=True)
    cell_scaling = (
        None if x.dtype == FLOAT32 else quantization(2.0 ** net.pick(-15, -13, -12, -11, -9))
    )
    cell = net.tensor(
        state_shape, FLOAT32 if x.dtype == FLOAT32 else INT16, cell_scaling, is_state=True
    )
    gates = [
        net.weighted(t, (units, t.shape[-1]), 0, (), per_channel=False, gain=2 / reach(t))[0]
        for t in [x] * 4 + [hidden] * 4
    ]
    inputs = [
        x,
        *(gate[1] for gate in gates),
        None,
        None,
        None,
        *(gate[2] for gate in gates[:4]),
        None,
        None,
        hidden,
        cell,
        *[None] * 4,
    ]
    options = {
        "fused_activation_function": 4,
        "time_major": time_major,
        "cell_clip": net.pick(0.0, 0.7, 10.0),
    }
    net.layer(operator, inputs, output, "UnidirectionalSequenceLSTMOptions", **options)


@generates("SVDF", ranks=[2])
def svdf(net, x, operator):
    rank, units, memory = net.pick(1, 2), net.pick(1, 4), net.pick(1, 3, 6)
    filters, state_type = rank * units, FLOAT32 if x.dtype == FLOAT32 else net.pick(INT8, INT16)
    features = net.weighted(x, (filters, x.shape[1]), 0, (), per_channel=False)[0][1]
    like = net.activation((), 2 * reach(x), None if state_type == INT8 else 0, state_type)
    state = net.tensor((x.shape[0], filters * memory), state_type, like.quantization, is_state=True)
    times = net.random_constant((filters, memory), net.activation((), 0.5, 0, state_type))
    bias = net.random_constant((units,), net.activation((), dtype=FLOAT32))
    if x.dtype != FLOAT32:
        bias = net.constant(
            net.random.integers(-999, 999, units), INT32, quantization(state.scale * times.scale)
        )
    output = net.activation((x.shape[0], units), 2 * reach(x))
    net.layer(
        operator,
        [x, features, times, bias, state],
        output,
        "SVDFOptions",
        rank=rank,
        fused_activation_function=net.pick(0, 1),
    )


@generates("READ_VARIABLE", "ASSIGN_VARIABLE")
def delay(net, x, _):
    """Gives the value that the source had one inference earlier."""
    initial = net.pick(None, net.random_constant(x.shape, x).data)
    state = net.tensor(x.shape, x.dtype, x.quantization, is_state=True, initial=initial)
    net.layer("READ_VARIABLE", [state], net.like(x, x.shape))
    net.layer("ASSIGN_VARIABLE", [state, x], [])
