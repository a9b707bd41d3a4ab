"""Runs a graph in NumPy, with the same integer results as TFLM's reference kernels."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from mcusplit.ir.graph import Array, Graph, Layer, Tensor
from mcusplit.ir.ops.nnom import interpret_as_nnom
from mcusplit.ir.ops.registry import interpret_all, interpret_each
from mcusplit.ir.ops.running import run_in_order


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
        values = run_in_order(
            self.operations,
            {**inputs, **states},
            estimates=self._estimates,
            checks_floats=checks_floats,
        )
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
