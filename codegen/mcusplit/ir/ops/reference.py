"""Runs a graph in NumPy, with the same integer results as TFLM's reference kernels."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from mcusplit.base.errors import InputError
from mcusplit.ir.graph import FLOAT32, Array, Graph, Layer, Tensor
from mcusplit.ir.ops.base import Operation
from mcusplit.ir.ops.nnom import interpret_as_nnom
from mcusplit.ir.ops.registry import interpret_all, interpret_each


class OutOfDomainError(InputError):
    """An input led to a value that some layer is not defined for."""


def evaluate(
    operation: Operation, values: Mapping[Tensor, Array], *, estimates: bool = False
) -> dict[Tensor, Array]:
    run = operation.estimate if estimates else operation.run
    sources = [values[t] if t.data is None else t.data for t in operation.sources]
    # Float models may pass through infinities, as they do on the device.
    with np.errstate(all="ignore"):
        return {
            tensor: np.asarray(result).astype(tensor.dtype, order="C").reshape(tensor.shape)
            for tensor, result in zip(operation.outputs, run(*sources), strict=True)
        }


class Reference:
    def __init__(
        self,
        graph: Graph,
        *,
        keeps_state: bool = True,
        estimates: bool = False,
        as_nnom: Collection[Layer] = (),
    ) -> None:
        self.operations = interpret_all(graph) | {
            x: interpret_as_nnom(x) for x in graph.layers if x in as_nnom
        }
        self._keeps_state, self._estimates = keeps_state, estimates
        self._states = {state: state.starting_values for state in graph.states()}

    def run(
        self, inputs: Mapping[Tensor, Array], *, checks_floats: bool = False
    ) -> dict[Tensor, Array]:
        """The inputs and every tensor that a layer writes. A run that fails leaves state alone."""
        states = {state: values.copy() for state, values in self._states.items()}
        values = {**inputs, **states}
        for layer, operation in self.operations.items():
            domain = operation.domain
            is_checked = (
                domain
                and domain.tensor in values
                and (checks_floats or domain.tensor.dtype != FLOAT32)
            )
            if domain and is_checked and not domain.holds(values[domain.tensor]):
                raise OutOfDomainError(
                    f"An input takes {layer.label} outside its domain, such as the root of a negative "
                    "number, division by zero or an index out of range. Check the inputs."
                )
            values |= evaluate(operation, values, estimates=self._estimates)
        if self._keeps_state:
            self._states = states
        return values


def domain_checker(graph: Graph, *, keeps_state: bool) -> Reference:
    """For the layers that can be worked out here, which leaves out those that only TFLM has."""
    operations, _ = interpret_each(graph)
    known, layers = set(graph.inputs), []
    for layer in graph.layers:
        if layer in operations and known.issuperset(layer.activations):
            known.update(layer.outputs)
            layers.append(layer)
    return Reference(replace(graph, layers=tuple(layers)), keeps_state=keeps_state)
