"""Calls to the portable kernels that work value by value, or vector by vector, and in place."""

from collections.abc import Hashable
from dataclasses import asdict

import numpy as np

from mcusplit.compiler.kernels import describe
from mcusplit.compiler.kernels.linear import find_linear
from mcusplit.compiler.kernels.portable import calls
from mcusplit.compiler.kernels.step import Arguments, Call, fields
from mcusplit.compiler.kernels.walk import plan_walk
from mcusplit.ir.graph import FLOAT32, Array, Tensor
from mcusplit.ir.ops.base import Clamp
from mcusplit.ir.ops.binary import Binary
from mcusplit.ir.ops.normalization import LogSoftmax8, Normalization, Softmax8, Softmax16
from mcusplit.ir.ops.transcendental import SIGMOID_TABLE
from mcusplit.ir.ops.unary import Convert, RealUnary, Rescale, Sigmoid16, Unary
from mcusplit.ir.ops.view import View


def _as_large(output: Tensor, *sources: Tensor) -> tuple[Tensor, ...]:
    return tuple(
        t for t in sources if (t.elements, t.size_bytes) == (output.elements, output.size_bytes)
    )


@calls.register
def _(binary: Binary) -> list[Call]:
    left, right = binary.sources
    output = binary.output
    walk = plan_walk(*(View.of(tensor).broadcast(output.shape) for tensor in (left, right, output)))
    description = fields(
        function=binary.function,
        sizes=walk.sizes,
        left=walk.views[0],
        right=walk.views[1],
        output=walk.views[2],
        headroom_bits=binary.headroom_bits,
        left_scaling=describe.scaling(binary.left),
        right_scaling=describe.scaling(binary.right),
        result_scaling=describe.scaling(binary.result),
        clamp=describe.clamp(binary.clamp),
    )
    if linear := find_linear(binary):
        stored = (view.with_member("operand", fields(type=output.dtype)) for view in walk.views)
        description = fields(
            function="LINEAR",
            sizes=walk.sizes,
            **dict(zip(("left", "right", "output"), stored, strict=True)),
            linear=fields(**asdict(linear)),
            clamp=describe.clamp(binary.clamp),
        )
    arguments: Arguments = {"left": left, "right": right}
    return [
        Call(
            "binary",
            description,
            walk.rows,
            output,
            arguments,
            _as_large(output, left, right),
        )
    ]


@calls.register
def _(unary: Unary) -> list[Call]:
    source, output = unary.sources[0], unary.output
    walk = plan_walk(View.of(source), View.of(output))
    settings, table = _unary_settings(unary)
    description = fields(sizes=walk.sizes, input=walk.views[0], output=walk.views[1], **settings)
    return [
        Call(
            "unary",
            description,
            walk.rows,
            output,
            {"input": source, "table": table},
            _as_large(output, source),
        )
    ]


def _unary_settings(unary: Unary) -> tuple[dict[str, Hashable], Array | None]:
    source, output = unary.sources[0], unary.output
    if isinstance(unary, RealUnary):
        return {"function": unary.function, "factor": unary.slope}, None
    if isinstance(unary, Convert):
        factor = {"QUANTIZE": output.scale, "DEQUANTIZE": source.scale}.get(unary.function)
        bounds = describe.clamp(Clamp.of(output)) if source.dtype == FLOAT32 else None
        return {"function": unary.function, "factor": factor, "clamp": bounds}, None
    if source.dtype.itemsize == 1:
        (table,) = unary.run(np.arange(256, dtype=np.uint8).view(source.dtype))
        return {"function": "LOOKUP"}, table.astype(output.dtype)
    if isinstance(unary, Sigmoid16):
        above = fields(multiplier=unary.multiplier, shift=unary.shift)
        return {"function": f"{unary.function}16", "above": above}, SIGMOID_TABLE
    assert isinstance(unary, Rescale)
    return {
        "function": "RESCALE_MAGNITUDE" if unary.function == "ABS" else "RESCALE",
        "above": describe.scaling(unary.above),
        "below": describe.scaling(unary.below),
        "negates_below": unary.negates_below,
        "clamp": describe.clamp(unary.clamp),
    }, None


@calls.register
def _(layer: Normalization) -> list[Call]:
    source, output = layer.sources[0], layer.output
    description = fields(
        function=layer.function,
        input=describe.operand(source),
        output=describe.operand(output),
        depth=output.shape[-1],
        beta=layer.beta if output.dtype == FLOAT32 else None,
        scaling=describe.scaling(layer.scaling)
        if isinstance(layer, LogSoftmax8 | Softmax16)
        else None,
        reach=layer.reach if isinstance(layer, LogSoftmax8) else None,
        clamp=describe.clamp(Clamp.of(output)),
    )
    exponentials = reciprocals = None
    if isinstance(layer, Softmax8):
        exponentials = layer.exponentials.astype(np.int32)
    elif isinstance(layer, Softmax16):
        exponentials, reciprocals = (
            layer.exponentials.astype(np.int16),
            layer.reciprocals.astype(np.int16),
        )
    return [
        Call(
            "normalize",
            description,
            output.elements // output.shape[-1],
            output,
            {"input": source, "exponentials": exponentials, "reciprocals": reciprocals},
            _as_large(output, source),
        )
    ]
