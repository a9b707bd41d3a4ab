"""Spells out onnxruntime's QOperator form as the QDQ form, which defines it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mcusplit.ir.graph import FLOAT32, Array
from mcusplit.model.frontends.onnx.importer import Node
from mcusplit.model.frontends.onnx.runtime import Trace

_CONTRIB = "com.microsoft."
# Softmax flattened all axes from its own onwards until this operator set.
_SOFTMAX_BY_AXIS = 13


@dataclass(frozen=True)
class _Signature:
    """Places among the inputs. An operand's scale and zero point follow it."""

    operator: str
    operands: Sequence[int]
    output_scale: int
    bias: int | None = None
    weight_axis: int = 0


_SIGNATURES = {
    "QLinearConv": _Signature("Conv", (0, 3), 6, bias=8),
    "QLinearMatMul": _Signature("MatMul", (0, 3), 6, weight_axis=-1),
    f"{_CONTRIB}QGemm": _Signature("Gemm", (0, 3), 7, bias=6, weight_axis=1),
    f"{_CONTRIB}QLinearConcat": _Signature("Concat", (), 0),
    f"{_CONTRIB}QLinearConv": _Signature("Conv", (0, 3), 6, bias=8),
    **{f"{_CONTRIB}QLinear{name}": _Signature(name, (0, 3), 6) for name in ("Add", "Mul")},
    **{
        f"{_CONTRIB}QLinear{name}": _Signature(name, (0,), 3)
        for name in ("AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid", "Softmax")
    },
}
# Before operator set 21, these are the only ones that take 16 bits.
_ALIASES = {_CONTRIB + name: name for name in ("DequantizeLinear", "QuantizeLinear")}


def in_qdq_form(nodes: Sequence[Node], trace: Trace, opset: int) -> tuple[list[Node], Trace]:
    """A node that cannot be spelt out stays, and is refused under its own name."""
    values, spelt, failed_at = dict(trace.values), list[Node](), None
    for place, node in enumerate(nodes):
        failed_at = len(spelt) if place == trace.failed_at else failed_at
        has_run = all(name in values for name in filter(None, [*node.inputs, *node.outputs]))
        if node.operator in _SIGNATURES and has_run and _is_plain(node, values, opset):
            spelt += _Speller(node, values).nodes()
        else:
            spelt.append(replace(node, operator=_ALIASES.get(node.operator, node.operator)))
    return spelt, Trace(values, failed_at, trace.reason)


def _is_plain(node: Node, values: dict[str, Array], opset: int) -> bool:
    rank, own_opset = values[node.outputs[0]].ndim, node.settings.get("opset", opset)
    return not node.settings.get("channels_last") and (
        (own_opset < _SOFTMAX_BY_AXIS) == (opset < _SOFTMAX_BY_AXIS)
        or node.settings.get("axis", -1) in (-1, rank - 1)
    )


class _Speller:
    def __init__(self, node: Node, values: dict[str, Array]) -> None:
        self._node, self._values, self._signature = node, values, _SIGNATURES[node.operator]
        self._inputs = [*node.inputs, "", "", ""]

    def nodes(self) -> Iterator[Node]:
        node, signature, (output,) = self._node, self._signature, self._node.outputs
        operands = signature.operands or range(2, len(node.inputs), 3)
        weight_axis = 0 if node.settings.get("transB") else signature.weight_axis
        reals: list[str] = []
        for place in operands:
            yield (step := self._dequantized(place, weight_axis if place else -2))
            reals += step.outputs
        if signature.bias and (bias := self._inputs[signature.bias]):
            factors = (self._values[self._inputs[place + 1]] for place in operands)
            scale = node.settings.get("alpha", 1) * next(factors) * next(factors)
            reals.append(self._known("bias", self._values[bias] * scale))
        scale, zero_point = self._inputs[signature.output_scale :][:2]
        real = self._known("real", self._values[output]) if scale else output
        settings = {"axis": -1} if signature.operator == "Softmax" else {}
        yield self._step(signature.operator, reals, real, {**settings, **node.settings})
        if scale:
            yield self._step("QuantizeLinear", [real, scale, zero_point], output, {})

    def _dequantized(self, place: int, axis: int) -> Node:
        inputs = self._inputs[place : place + 3]
        stored, scale, zero_point = (np.asarray(self._values.get(name, 0)) for name in inputs)
        along = [-1 if each == axis % stored.ndim else 1 for each in range(stored.ndim)]
        scale, zero_point = (x.reshape(along) if x.ndim == 1 else x for x in (scale, zero_point))
        real = self._known(f"operand_{place}", (stored.astype(np.int32) - zero_point) * scale)
        return self._step("DequantizeLinear", inputs, real, {"axis": axis % max(stored.ndim, 1)})

    def _known(self, role: str, values: Array) -> str:
        name = f"{self._node.outputs[0]}/{role}"
        while name in self._values:
            name += "_"
        self._values[name] = np.asarray(values, FLOAT32)
        return name

    def _step(
        self, operator: str, inputs: list[str], output: str, settings: dict[str, Any]
    ) -> Node:
        return replace(
            self._node,
            operator=operator,
            inputs=inputs,
            outputs=[output],
            settings=settings,
            reads=list(filter(None, inputs)),
        )
