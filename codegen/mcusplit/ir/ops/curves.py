"""Layers that together apply one function to each value of a tensor."""

from dataclasses import replace

import numpy as np

from mcusplit.ir.graph import Array, Graph, Layer
from mcusplit.ir.graph.regions import Region, Regions
from mcusplit.ir.ops.binary import Binary
from mcusplit.ir.ops.movement import Gather
from mcusplit.ir.ops.pairwise import Pairwise, Select
from mcusplit.ir.ops.running import Operations
from mcusplit.ir.ops.unary import Unary


def curves_in(graph: Graph, operations: Operations) -> Regions:
    def goes_value_by_value(layer: Layer) -> bool:
        operation = operations.get(layer)
        if isinstance(operation, Gather):
            table = operation.sources[0]
            return table.data is not None and len(table.shape) == 1
        return isinstance(operation, Unary | Binary | Pairwise | Select) and all(
            t.shape == operation.output.shape if t.data is None else t.elements == 1
            for t in operation.sources
        )

    return Regions(graph, goes_value_by_value)


def traced(curve: Region, operations: Operations, points: Array) -> Array | None:
    """Its results for a vector of any length; None if one of its integers leaves a domain."""
    values = {curve.source: points}
    for layer in curve.layers:
        operation = operations[layer]
        given = [values[t] if t.data is None else t.data.ravel() for t in operation.sources]
        domain = operation.domain
        is_checked = domain and domain.tensor in values and domain.tensor.dtype.kind != "f"
        if domain and is_checked and not domain.holds(values[domain.tensor]):
            return None
        if isinstance(operation, Select):
            operation = replace(operation, condition_shape=(-1,))
        with np.errstate(all="ignore"):
            values[operation.output] = (
                operation.run(*given)[0].astype(operation.output.dtype).ravel()
            )
    return values[curve.output]
