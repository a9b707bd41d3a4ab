"""Operators that repeat, reverse, overwrite or look up values."""

import numpy as np

from mcusplit.ir.graph import FLOAT32, INT8, INT32
from support.builder import quantization
from support.random_layers.registry import any_axis, generates


@generates("BROADCAST_TO", ranks=[1, 2, 3])
def broadcast(net, x, operator):
    shape = [*net.pick([], [2]), *(size if size > 1 else net.pick(1, 3) for size in x.shape)]
    net.layer(operator, [x, net.constant(shape)], net.like(x, shape))


@generates("TILE")
def tile(net, x, operator):
    counts = np.ones(len(x.shape), int)
    counts[[any_axis(net, len(x.shape)), net.random.integers(len(x.shape))]] = 2, net.pick(1, 3)
    net.layer(operator, [x, net.constant(counts)], net.like(x, counts * x.shape))


@generates("REVERSE_V2")
def reverse(net, x, operator):
    axis = any_axis(net, len(x.shape)) % len(x.shape)
    axes = range(axis, min(axis + net.pick(1, 1, 2), len(x.shape)))
    net.layer(operator, [x, net.constant(axes)], net.like(x, x.shape))


@generates("FILL")
def fill(net, x, operator):
    net.inputs.append(value := net.like(x, ()))
    net.layer(operator, [net.constant(x.shape), value], net.like(x, x.shape))


@generates("ZEROS_LIKE")
def zeros(net, x, operator):
    net.layer(operator, [x], net.like(x, x.shape))


@generates("DYNAMIC_UPDATE_SLICE")
def update(net, x, operator):
    part = net.like(x, [net.random.integers(1, size + 1) for size in x.shape])
    starts = net.constant(net.random.integers(-1, 4, len(x.shape)))
    net.inputs.append(part)
    if net.pick(True, True, False):
        net.inputs.append(starts := net.tensor(starts.shape, INT32))
    net.layer(operator, [x, part, starts], net.like(x, x.shape))


@generates("GATHER_ND")
def gather_nd(net, x, operator):
    depth, own = (
        net.random.integers(1, len(x.shape) + 1),
        net.pick((3,), (2, 2))[: 5 - len(x.shape)],
    )
    indices = net.constant(net.random.integers(0, x.shape[:depth], (*own, depth)))
    if net.pick(True, False):
        net.inputs.append(indices := net.tensor(indices.shape, INT32))
    net.layer(operator, [x, indices], net.like(x, (*own, *x.shape[depth:])))


@generates("EMBEDDING_LOOKUP", ranks=[2, 3, 4])
def embedding(net, x, operator):
    net.inputs.append(indices := net.tensor([net.pick(1, 3)], INT32))
    output = net.like(x, (*indices.shape, *x.shape[1:]))
    if x.dtype == FLOAT32 and net.pick(True, False):
        x = net.constant(net.random.integers(-127, 128, x.shape), INT8, quantization(0.01))
    net.layer(operator, [indices, x], output)
