"""Operators that work value by value, or row by row."""

import math

from mcusplit.ir.graph import FLOAT32, INT8, INT16, INT32, UINT8
from support.builder import quantization, reach
from support.cases import ACTIVATIONS
from support.random_layers.registry import generates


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


@generates("ABS", "ELU", "HARD_SWISH", "NEG", "RELU", "COS", "SIN", "SIGN")
def gentle_function(net, x, operator):
    net.layer(operator, [x], net.activation(x.shape, reach(x)))


@generates("CEIL", "FLOOR", "ROUND")
def rounding(net, x, operator):
    """Extreme inputs land on halves."""
    wide = net.layer(
        "MUL",
        [x, net.constant(net.pick(0.5, 2.5, 3.5), FLOAT32)],
        net.like(x, x.shape),
        "MulOptions",
    )
    net.layer(operator, [wide], net.like(x, x.shape))


@generates("GELU")
def gelu(net, x, operator):
    output = net.activation(x.shape, reach(x))
    net.layer(operator, [x], output, "GeluOptions", approximate=net.pick(False, True))


@generates("ADD_N")
def add_several(net, x, operator):
    net.inputs.append(other := net.like(x, x.shape))
    terms = [x, other, net.random_constant(x.shape, x), x][: net.pick(2, 3, 4)]
    net.layer(operator, terms, net.activation(x.shape, 3 * reach(x)))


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


@generates("SQRT", "RSQRT", "LOG")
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
        "L2NormOptions" if operator == "L2_NORMALIZATION" else "",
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
