"""Operators that fold an axis away."""

import math

import numpy as np

from mcusplit.ir.graph import INT32, INT64
from support.builder import reach
from support.random_layers.registry import any_axis, generates, resized


@generates("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD")
def reduction(net, x, operator, axes=None):
    axes = axes or [any_axis(net, len(x.shape)) for _ in range(net.pick(1, 2, 2, 3))]
    keeps = net.pick(False, True)
    shape = (
        np.zeros(x.shape).sum(tuple({axis % len(x.shape) for axis in axes}), keepdims=keeps).shape
    )
    gain = (x.elements / math.prod(shape)) ** 0.6 if operator == "SUM" else 1
    output = (
        net.like(x, shape)
        if operator.startswith("REDUCE")
        else net.activation(shape, reach(x) * gain)
    )
    net.layer(operator, [x, net.constant(axes)], output, "ReducerOptions", keep_dims=keeps)


@generates("CUMSUM")
def running_sum(net, x, operator):
    axis = any_axis(net, len(x.shape))
    output = net.activation(x.shape, reach(x) * x.shape[axis] ** 0.6)
    flags = {name: net.pick(False, True) for name in ("exclusive", "reverse")}
    net.layer(operator, [x, net.constant(axis)], output, "CumsumOptions", **flags)


@generates("ARG_MAX", "ARG_MIN")
def arg_max(net, x, operator, index_type=INT32):
    axis = any_axis(net, len(x.shape))
    output = net.tensor(resized(x.shape, axis), index_type)
    net.layer(
        operator,
        [x, net.constant(axis)],
        output,
        operator.title().replace("_", "") + "Options",
        output_type=4 if index_type == INT64 else 2,
    )


@generates("TOPK_V2")
def top(net, x, operator):
    if net.allows_other_judges:
        shape = (*x.shape[:-1], min(net.pick(1, 2, 5), x.shape[-1]))
        outputs = [net.like(x, shape), net.tensor(shape, INT32)]
        net.layer(operator, [x, net.constant(shape[-1])], outputs, "TopKV2Options")
