"""Calls to the kernels that run on every core."""

import functools

import numpy as np

from mcusplit.graph import Array, Tensor
from mcusplit.native import describe
from mcusplit.native.step import Arguments, Call, Fields, fields
from mcusplit.native.walk import View, plan_walk
from mcusplit.ops import Operation
from mcusplit.ops.binary import Binary
from mcusplit.ops.convolution import Convolution, Finish
from mcusplit.ops.pooling import Pool
from mcusplit.ops.softmax import Softmax

MAX_BLOCK_CHANNELS = 4


@functools.singledispatch
def calls(operation: Operation) -> list[Call]:
    raise NotImplementedError(type(operation))


def describe_finish(finish: Finish, output: Tensor) -> tuple[Fields, dict[str, Array | None]]:
    """The mcs_finish_t, and the arrays that go with it."""
    scaling, table = finish.scaling, None
    if scaling is not None and scaling.shift.size > 1:
        table = np.stack([scaling.multiplier, scaling.shift], 1).astype(np.int32)
        scaling = None
    description = fields(
        sum_type=finish.bias.dtype,
        per_channel=table is not None,
        scaling=scaling and describe.scaling(scaling),
        clamp=describe.clamp(finish.clamp, output),
    )
    return description, {"biases": finish.bias, "scalings": table}


@calls.register
def _(conv: Convolution) -> list[Call]:
    per_group = conv.output_channels // conv.groups
    block = MAX_BLOCK_CHANNELS
    # A block may not straddle two groups, unless each of its lanes has a group to itself.
    while conv.groups > 1 and per_group > 1 and per_group % block:
        block -= 1
    filters = conv.weights.reshape(conv.output_channels, -1)
    weights = np.concatenate(
        [filters[i : i + block].T.ravel() for i in range(0, len(filters), block)]
    )
    finish, tables = describe_finish(conv.finish, conv.output)
    description = fields(
        window=describe.window(conv.window, conv.sources[0], conv.output),
        groups=conv.groups,
        block=block,
        finish=finish,
    )
    arguments: Arguments = {"input": conv.sources[0], "weights": weights, **tables}
    code_bytes = 700 * (1 + bool(conv.output_channels % block))
    return [Call("conv", description, conv.window.output_rows, conv.output, arguments, code_bytes)]


@calls.register
def _(pool: Pool) -> list[Call]:
    description = fields(
        window=describe.window(pool.window, pool.sources[0], pool.output),
        takes_maximum=pool.takes_maximum,
        clamp=describe.clamp(pool.clamp, pool.output),
    )
    return [
        Call(
            "pool",
            description,
            pool.window.output_rows,
            pool.output,
            {"input": pool.sources[0]},
            300,
        )
    ]


@calls.register
def _(binary: Binary) -> list[Call]:
    left, right = binary.sources
    output, rescaling = binary.output, binary.rescaling
    walk = plan_walk(output.shape, [View.broadcast(t, output.shape) for t in (left, right, output)])
    description = fields(
        sizes=walk.sizes,
        left=walk.views[0],
        right=walk.views[1],
        output=walk.views[2],
        headroom_bits=rescaling and rescaling.headroom_bits,
        left_scaling=rescaling and describe.scaling(rescaling.left),
        right_scaling=rescaling and describe.scaling(rescaling.right),
        result_scaling=rescaling and describe.scaling(rescaling.result),
        clamp=describe.clamp(binary.clamp, output),
    )
    whole = tuple(t for t in binary.sources if t.elements == output.elements)
    arguments: Arguments = {"left": left, "right": right}
    return [Call("binary", description, walk.rows, output, arguments, 200 + 50 * walk.loops, whole)]


@calls.register
def _(softmax: Softmax) -> list[Call]:
    source, output = softmax.sources[0], softmax.output
    depth = output.shape[-1]
    description = fields(
        input=describe.operand(source), output=describe.operand(output), depth=depth
    )
    arguments: Arguments = {"input": source, "exponentials": softmax.exponentials.astype(np.int32)}
    return [
        Call("softmax", description, output.elements // depth, output, arguments, 750, (source,))
    ]
