"""Calls to the kernels that run on every core."""

import functools

import numpy as np

from mcusplit.compiler.kernels import describe
from mcusplit.compiler.kernels.step import Arguments, Call, fields
from mcusplit.compiler.kernels.walk import plan_walk
from mcusplit.ir.graph import FLOAT32, Array
from mcusplit.ir.ops import Operation
from mcusplit.ir.ops.base import Clamp, Domain
from mcusplit.ir.ops.convolution import Convolution
from mcusplit.ir.ops.matmul import MatMul
from mcusplit.ir.ops.movement import Copy, Gather, Move
from mcusplit.ir.ops.pooling import Pool
from mcusplit.ir.ops.recurrent import Lstm, Svdf
from mcusplit.ir.ops.reduction import Reduce
from mcusplit.ir.ops.resize import Resize, Taps
from mcusplit.ir.ops.transcendental import SIGMOID_TABLE
from mcusplit.ir.ops.view import View

MAX_BLOCK_CHANNELS = 4


@functools.singledispatch
def calls(operation: Operation) -> list[Call]:
    raise NotImplementedError(type(operation))


def check_call(domain: Domain) -> Call | None:
    """None where no stored value can be outside the domain. Floats just become NaN."""
    tensor = domain.tensor
    if tensor.dtype == FLOAT32 or tensor.data is not None:
        return None
    limits = np.iinfo(tensor.dtype)
    low, high = int(max(domain.low, limits.min)), int(min(domain.high, limits.max))
    if domain.excluded is not None:
        low = high = int(domain.excluded)
    if (low, high) == (limits.min, limits.max):
        return None
    description = fields(
        type=tensor.dtype,
        elements=tensor.elements,
        low=low,
        high=high,
        excludes=domain.excluded is not None,
    )
    return Call("require", description, 1, None, {"input": tensor})


def move_call(move: Move) -> Call:
    walk = plan_walk(move.source, move.target)
    description = fields(sizes=walk.sizes, input=walk.views[0], output=walk.views[1])
    return Call("copy", description, walk.rows, move.target, {"input": move.source})


@calls.register
def _(copy: Copy) -> list[Call]:
    return [move_call(move) for move in copy.moves]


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
    finish, biases, scalings = describe.finish(conv.finish)
    description = fields(
        window=describe.window(conv.window, conv.sources[0], conv.output),
        groups=conv.groups,
        block=block,
        finish=finish,
    )
    arguments: Arguments = {
        "input": conv.sources[0],
        "weights": weights,
        "biases": biases,
        "scalings": scalings,
    }
    return [Call("conv", description, conv.window.output_rows, conv.output, arguments)]


@calls.register
def _(pool: Pool) -> list[Call]:
    description = fields(
        window=describe.window(pool.window, pool.sources[0], pool.output),
        takes_maximum=pool.takes_maximum,
        clamp=describe.clamp(pool.clamp),
    )
    return [
        Call(
            "pool",
            description,
            pool.window.output_rows,
            pool.output,
            {"input": pool.sources[0]},
        )
    ]


@calls.register
def _(product: MatMul) -> list[Call]:
    *shape, depth = product.left.shape
    left, right = (view.axes(range(len(shape))) for view in (product.left, product.right))
    walk = plan_walk(left, right, View.of(product.output, shape))
    finish, biases, scalings = describe.finish(product.finish)
    description = fields(
        sizes=walk.sizes,
        left=walk.views[0],
        right=walk.views[1],
        output=walk.views[2],
        columns=shape[-1],
        depth=depth,
        left_step=product.left.strides[-1],
        right_step=product.right.strides[-1],
        finish=finish,
    )
    arguments: Arguments = {"left": left, "right": right, "biases": biases, "scalings": scalings}
    return [Call("matmul", description, walk.rows, product.output, arguments)]


@calls.register
def _(reduce: Reduce) -> list[Call]:
    return [reduce_call(reduce)]


def reduce_call(reduce: Reduce, row_axes: int | None = None) -> Call:
    walk = plan_walk(reduce.kept, View.of(reduce.output, reduce.kept.shape), row_axes=row_axes)
    inner = plan_walk(reduce.reduced, row_axes=0)
    description = fields(
        function=reduce.function,
        sizes=walk.sizes,
        reduced_sizes=inner.sizes,
        input=walk.views[0],
        reduced=inner.views[0],
        output=walk.views[1],
        scaling=describe.scaling(reduce.scaling),
        clamp=None if reduce.function == "ARG_MAX" else describe.clamp(Clamp.of(reduce.output)),
    )
    return Call("reduce", description, walk.rows, reduce.output, {"input": reduce.kept})


@calls.register
def _(gather: Gather) -> list[Call]:
    table, indices = gather.sources
    batches, outer, choices, inner = gather.table_shape
    description = fields(
        table=describe.operand(table),
        output=describe.operand(gather.output),
        index_type=indices.dtype,
        outer=outer,
        choices=choices,
        picks=indices.elements // batches,
        inner=inner,
    )
    return [
        Call(
            "gather",
            description,
            batches * outer,
            gather.output,
            {"table": table, "indices": indices},
        )
    ]


@calls.register
def _(resize: Resize) -> list[Call]:
    def words(taps: Taps) -> Array:
        share = taps.share.view(np.int32) if taps.share.dtype == FLOAT32 else taps.share
        return np.stack([taps.first, taps.second, share], 1).astype(np.int32)

    source, output = resize.sources[0], resize.output
    description = fields(
        input=describe.operand(source),
        output=describe.operand(output),
        input_height=source.shape[1],
        input_width=source.shape[2],
        output_height=output.shape[1],
        output_width=output.shape[2],
        channels=output.shape[3],
        interpolates=resize.interpolates,
    )
    arguments: Arguments = {
        "input": source,
        "taps": np.vstack([words(resize.rows), words(resize.columns)]),
    }
    return [Call("resize", description, output.shape[0] * output.shape[1], output, arguments)]


@calls.register
def _(lstm: Lstm) -> list[Call]:
    source, hidden, cell = lstm.sources
    units = lstm.output.shape[2]
    from_input, biases, input_scalings = describe.finish(lstm.from_input.finish, units)
    from_hidden, _, hidden_scalings = describe.finish(lstm.from_hidden.finish, units)
    description = fields(
        input=describe.operand(source),
        hidden=describe.operand(hidden),
        output=describe.operand(lstm.output),
        depth=source.shape[2],
        units=units,
        batches=hidden.elements // units,
        rows_per_batch=1 if lstm.time_major else source.shape[1],
        from_input=from_input,
        from_hidden=from_hidden,
        cell_limit=describe.clamp(lstm.cell_limit),
        clamp=describe.clamp(Clamp.of(lstm.output)),
        cell_bits=lstm.cell_bits,
        kept_scaling=describe.scaling(lstm.kept_scaling),
        added_scaling=describe.scaling(lstm.added_scaling),
        hidden_scaling=describe.scaling(lstm.hidden_scaling),
    )
    is_real = source.dtype == FLOAT32
    arguments: Arguments = {
        "input": source,
        "hidden": hidden,
        "cells": cell,
        "input_weights": lstm.from_input.weights,
        "hidden_weights": lstm.from_hidden.weights,
        "biases": biases,
        "input_scalings": input_scalings,
        "hidden_scalings": hidden_scalings,
        "sigmoid": None if is_real else SIGMOID_TABLE,
    }
    return [
        Call(
            "lstm",
            description,
            source.shape[0] * source.shape[1],
            lstm.output,
            arguments,
        )
    ]


@calls.register
def _(svdf: Svdf) -> list[Call]:
    source, state = svdf.sources
    (filters, memory), units = svdf.time_weights.shape, svdf.output.shape[1]
    finish, biases, _ = describe.finish(svdf.finish)
    description = fields(
        input=describe.operand(source),
        state=describe.operand(state),
        time_weights=fields(type=state.dtype),
        output=describe.operand(svdf.output),
        depth=source.shape[1],
        units=units,
        rank=filters // units,
        memory=memory,
        features=describe.finish(svdf.features.finish)[0],
        finish=finish,
    )
    arguments: Arguments = {
        "input": source,
        "state": state,
        "feature_weights": svdf.features.weights,
        "time_weights": svdf.time_weights,
        "biases": biases,
    }
    return [Call("svdf", description, source.shape[0], svdf.output, arguments)]
