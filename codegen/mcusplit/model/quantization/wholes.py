"""Runs of layers that are quantised as one, so that nothing between them is rounded."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mcusplit.ir.graph import FLOAT32, INT8, INT32, Graph, Layer, Tensor
from mcusplit.ir.graph.regions import Region
from mcusplit.ir.graph.sketch import Sketch
from mcusplit.ir.ops.curves import curves_in, traced
from mcusplit.ir.ops.pairwise import COMPARISONS
from mcusplit.ir.ops.running import Operations
from mcusplit.ir.ops.standardizing import Standardize, standardizations
from mcusplit.ir.ops.unary import ONLY_REAL
from mcusplit.model.simplify.joining import rewire
from mcusplit.model.simplify.weights import to_steps

# TFLM has no sound integer form of these.
REAL_FUNCTIONS = (
    *("DIV", "EXP", "FLOOR_DIV", "FLOOR_MOD", "GELU", "LOG", "POW", "SQRT"),
    *COMPARISONS,
    *ONLY_REAL,
)
_CURVED = ("ELU", "LOGISTIC", "RSQRT", "TANH")


@dataclass(frozen=True, eq=False)
class Whole:
    region: Region
    operations: Operations
    standardize: Standardize | None = None
    """Otherwise it is a curve."""

    def quantized(self, source: Tensor, output: Tensor) -> Sequence[Layer]:
        last = self.region.layers[-1]
        if self.standardize:
            layers = self.standardize.quantized(source, output).layers(last.number)
        elif source.dtype == output.dtype == INT8:
            layers = self._as_table(source, output)
        else:
            layers = self._in_float(source, output)
        return [replace(layer, number=last.number, origin=last.origin) for layer in layers]

    def _as_table(self, source: Tensor, output: Tensor) -> list[Layer]:
        """Any runtime can look a value up this way. Our own kernels do it in one step."""
        points = (np.arange(-128, 128, dtype=FLOAT32) - source.zero_point) * source.scale
        values, sketch = (
            traced(self.region, self.operations, points),
            Sketch(f"{output.name}/table"),
        )
        if values is None or not output.quantization:
            return self._in_float(source, output)
        data = to_steps(values, output.quantization, INT8)
        places = sketch.apply("ADD", sketch.cast(source, INT32), 128)
        sketch.add("GATHER", [replace(sketch.like(output, data.shape), data=data), places], output)
        return sketch.layers

    def _in_float(self, source: Tensor, output: Tensor) -> list[Layer]:
        ends = self.region.source, self.region.output
        real = {tensor: replace(tensor, name=f"{tensor.name}/float") for tensor in ends}
        return [
            Layer(0, "DEQUANTIZE", (source,), (real[ends[0]],)),
            *(rewire(layer, real) for layer in self.region.layers),
            Layer(0, "QUANTIZE", (real[ends[1]],), (output,)),
        ]


def find_wholes(graph: Graph, operations: Operations) -> dict[Layer, Whole]:
    """By their last layers."""
    found: list[Whole] = []
    taken: set[Layer] = set()

    def gains_by_it(curve: Region) -> bool:
        """A swish or a straight line loses little, and keeps the operators that runtimes tune."""
        names = [layer.operator for layer in curve.layers]
        is_long = len(names) > 2 and any(name in _CURVED for name in names)
        is_real = curve.source.dtype == curve.output.dtype == FLOAT32
        is_free = taken.isdisjoint(curve.layers)
        return is_real and is_free and (is_long or any(name in REAL_FUNCTIONS for name in names))

    for each in graph.all_graphs():
        for region, standardize in standardizations(each):
            if region.source.dtype == region.output.dtype == FLOAT32:
                found.append(Whole(region, operations, standardize))
                taken.update(region.layers)
        found += (Whole(x, operations) for x in curves_in(each, operations).largest(gains_by_it))
    return {whole.region.layers[-1]: whole for whole in found}
