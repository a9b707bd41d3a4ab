"""Loops and branches, and the runs of layers that become one step."""

import contextlib
from dataclasses import replace

import numpy as np

from mcusplit.ir.graph import BOOL, FLOAT32, INT32, Graph
from mcusplit.ir.ops.standardizing import Standardize
from support.builder import reach
from support.random_layers.logic import truth_partner
from support.random_layers.registry import generates


@contextlib.contextmanager
def inside(net):
    """Gives the list that takes the layers meanwhile."""
    outer, net.layers = net.layers, []
    yield net.layers
    net.layers = outer


def with_bodies(net, *bodies):
    net.layers[-1] = replace(net.layers[-1], bodies=bodies)


def sum_like(net, left, right, like):
    return net.layer("ADD", [left, right], net.like(like, like.shape), "AddOptions")


@generates("LOOP", ranks=[2, 3, 4])
def loop(net, x, operator):
    """A recurrence that also keeps the state before, and reads a tensor from outside."""
    depth, units = x.shape[-1], net.pick(2, 4, 5)
    steps = next((size for size in x.shape[:-1] if size > 1), 1)
    step = net.like(x, (x.elements // steps // depth, depth))
    state = net.activation((step.shape[0], units), 2 * reach(x))
    older, outside = net.like(state, state.shape), net.like(state, (units,))
    with inside(net) as layers:
        fresh = sum_like(net, net.dense(step, units), net.dense(state, units, gain=0.5), state)
        fresh = sum_like(net, fresh, net.pick(older, outside), state)
        if net.pick(True, False, False):
            fresh = branch(net, fresh, "IF", net.constant([net.pick(False, True)], BOOL))
    results = net.pick([], [fresh], [fresh, step])
    body = Graph("body", tuple(layers), (state, older, step, outside), (fresh, state, *results))
    net.inputs += (given := [net.like(state, state.shape), net.like(outside, outside.shape)])
    starts = [given[0], net.random_constant(state.shape, state)]
    outputs = [net.like(state, state.shape) for _ in starts]
    outputs += [net.like(each, (steps, *each.shape)) for each in results]
    backwards = tuple(net.pick(False, True) for _ in (x, *results))
    settings = {"steps": steps, "states": 2, "sequences": 1, "backwards": backwards}
    net.layer(operator, [*starts, x, given[1]], outputs, **settings)
    with_bodies(net, body)


@generates("IF")
def branch(net, x, operator, condition=None):
    if not condition:
        net.inputs.append(number := net.tensor([1], INT32))
        condition = net.layer("LESS", [number, net.constant([0])], net.tensor([1], BOOL))
    bodies = []
    for length in net.pick((2, 1), (1, 0), (0, 2)):
        first = last = net.like(x, x.shape)
        with inside(net) as layers:
            for _ in range(length):
                last = sum_like(net, last, net.random_constant(x.shape[-1:], x), x)
        bodies.append(Graph("branch", tuple(layers), (first,), (last,)))
    output = net.layer(operator, [condition, x], net.like(x, x.shape))
    with_bodies(net, *bodies)
    return output


@generates("STANDARDIZE", ranks=[2, 3, 4])
def standardize(net, x, _):
    """Inputs that are all alike leave only rounding errors to scale, so epsilon is large."""
    channels = x.shape[-1]
    groups = net.pick(*(count for count in (1, 2, 3, channels) if channels % count == 0))
    rows = net.pick(x.elements // channels, x.shape[0])
    shape = (rows, x.elements // rows // channels, groups, channels // groups)
    gains, offsets = net.random.uniform(-1, 1, (2, *shape[2:])).astype(FLOAT32)
    output = net.activation(x.shape, 3, dtype=x.dtype)
    centres, activation = net.pick(True, True, False), net.pick(0, 1)
    found = Standardize(
        (x,), (output,), shape, centres, np.float32(0.01).item(), gains, offsets, activation
    )
    net.layers += (found.quantized(x, output) if x.quantization else found).layers(0)


@generates("CURVE")
def curve(net, x, _):
    if x.zero_point > -32768:
        gate = net.layer("ABS", [x], net.activation(x.shape, reach(x)))
        gate = net.add(gate, net.random_constant((), x))
        net.layer("MUL", [x, gate], net.activation(x.shape, reach(x) * reach(gate)), "MulOptions")


@generates("ATTENTION", ranks=[1, 2, 3, 4])
def attention(net, x, _):
    """On inputs of its own, as its scores must outgrow them. Masks broadcast in each way."""
    heads, (count, length), depth = net.pick((), (1, 2), (2, 1)), net.pick((16, 10), (11, 12)), 2
    queries, values = net.input(*heads, count, depth), net.input(*heads, length, depth)
    is_turned, shape = net.pick(False, True), (*heads, count, length)
    keys = net.input(*heads, *((length, depth) if is_turned else (depth, length)))
    scores = net.activation(shape, 2)
    net.layer("BATCH_MATMUL", [queries, keys], scores, "BatchMatMulOptions", adj_y=is_turned)
    mask_shape = net.pick(shape, shape[-2:], (*heads, 1, length), (length,), ())
    if net.pick(True, False):
        scores = net.add(
            scores, net.random_constant(mask_shape) if net.pick(0, 1) else net.input(*mask_shape)
        )
    else:
        low = net.random_constant((), scores)
        scores = net.layer(
            "SELECT_V2", [truth_partner(net, mask_shape), scores, low], net.like(scores, shape)
        )
    weights = net.softmax(scores)
    net.layer(
        "BATCH_MATMUL", [weights, values], net.activation(queries.shape), "BatchMatMulOptions"
    )
