"""Comparisons, logic, choices and plain integers."""

from mcusplit.ir.graph import BOOL, FLOAT32, INT8, INT32, INT64
from mcusplit.ir.ops.pairwise import COMPARISONS
from support.random_layers.elementwise import partner
from support.random_layers.registry import any_axis, generates, resized


def compared(net, x, operator=None):
    """TFLM compares no int16, and no int8 with a scale of 1 or more."""
    if x.dtype not in (FLOAT32, INT8) or x.scale >= 1:
        x = net.layer("CAST", [x], net.tensor(x.shape, INT32))
        other = net.constant(net.random.integers(-9, 9, x.shape[-1:]))
    elif x.dtype == INT8:
        other = partner(net, x, like=net.pick(x, net.activation((), dtype=INT8)))
    else:
        other = net.pick(x, net.constant(0, FLOAT32), net.random_constant(x.shape[-1:], x))
    return net.layer(operator or net.pick(*COMPARISONS), [x, other], net.tensor(x.shape, BOOL))


@generates(*COMPARISONS)
def comparison(net, x, operator):
    truths = compared(net, x, operator)
    way = net.pick("LOGICAL_AND", "LOGICAL_OR", "LOGICAL_NOT", "REDUCE_ALL", "REDUCE_ANY", "CAST")
    if way == "CAST":
        numbers = net.layer(way, [truths], net.tensor(x.shape, net.pick(FLOAT32, INT32)))
        if net.allows_other_judges:
            net.layer(
                "REDUCE_ANY",
                [truths, net.constant(0)],
                net.tensor(x.shape[1:], BOOL),
                "ReducerOptions",
            )
            net.layer(way, [numbers], net.tensor(x.shape, BOOL))
    elif way.startswith("REDUCE"):
        axis = any_axis(net, len(x.shape))
        output = net.tensor(resized(x.shape, axis, 1), BOOL)
        way = way if net.allows_other_judges else "REDUCE_ALL"
        net.layer(way, [truths, net.constant([axis])], output, "ReducerOptions", keep_dims=True)
    else:
        others = [] if way == "LOGICAL_NOT" else [truth_partner(net, x.shape)]
        net.layer(way, [truths, *others], net.tensor(x.shape, BOOL))


def truth_partner(net, shape):
    shape = net.pick(shape, shape[-1:], tuple(net.pick(1, size) for size in shape))
    if net.pick(True, False):
        return net.constant(net.random.integers(0, 2, shape), BOOL)
    net.inputs.append(net.tensor(shape, BOOL))
    return net.inputs[-1]


@generates("SELECT_V2")
def select(net, x, operator):
    condition = compared(net, x) if x in net.inputs else truth_partner(net, x.shape)
    other = partner(net, x, like=x)
    net.layer(operator, [condition, *net.pick([x, other], [other, x])], net.like(x, x.shape))


@generates("SELECT")
def select_rows(net, x, operator):
    net.inputs.append(condition := net.tensor(net.pick(x.shape, x.shape[:1]), BOOL))
    net.layer(operator, [condition, x, net.random_constant(x.shape, x)], net.like(x, x.shape))


@generates("FLOOR_DIV", "FLOOR_MOD")
def flooring(net, x, operator):
    divisors = net.random.choice([-0.7, -0.25, 0.1, 0.5, 3], net.pick((), x.shape[-1:]))
    net.layer(operator, [x, net.constant(divisors, FLOAT32)], net.like(x, x.shape))


@generates("POW")
def power(net, x, operator):
    exponent = net.pick(3, 1.5, -0.5)
    if exponent != 3:
        x = net.add(net.layer("ABS", [x], net.activation(x.shape)), net.constant(0.1, FLOAT32))
    net.layer(operator, [x, net.constant(exponent, FLOAT32)], net.like(x, x.shape))


@generates("INTEGERS")
def plain_arithmetic(net, x, _):
    choices = [(name, INT32) for name in ("ADD", "SUB", "MUL", "DIV", "MAXIMUM", "MINIMUM")]
    if net.allows_other_judges:
        choices += [("FLOOR_DIV", INT32), ("FLOOR_MOD", INT32), ("ADD", INT64), ("MUL", INT64)]
        choices += [("FLOOR_MOD", INT64), ("MAXIMUM", INT64)]
    operator, dtype = net.pick(*choices)
    net.inputs.append(left := net.tensor(x.shape, dtype))
    right = net.constant(net.random.choice([-7, -1, 2, 3, 60], net.pick((), x.shape[-1:])), dtype)
    table = f"{operator.title()}Options" if len(operator) == 3 else ""
    result = net.layer(operator, [left, right], net.like(left, x.shape), table)
    net.layer(net.pick(*COMPARISONS), [result, left], net.tensor(x.shape, BOOL))
