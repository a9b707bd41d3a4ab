"""Lets gains pass a swish or a hard swish, x * gate(x), by taking them out again before the gate."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mcusplit.ir.graph import FLOAT32, Array, Graph, Layer, Options, Tensor
from mcusplit.model.simplify.fusion import CHANNEL_AXES
from mcusplit.model.simplify.joining import rewire

_BETWEEN_MINUS_ONE_AND_ONE = 2


@dataclass(frozen=True)
class Gate:
    source: Tensor
    """A layer with weights writes it, and nothing but the gate reads it."""
    layers: tuple[Layer, ...]

    @property
    def output(self) -> Tensor:
        return self.layers[-1].outputs[0]

    def source_gains(self, gains: Array) -> Array:
        """For those gains in the output. The hard gate is opened to go from 0 to 2."""
        return gains / 2 if len(self.layers) == 1 else gains

    def opened(self, gains: Array) -> Iterator[Layer]:
        source, first = self.source, self.layers[0]

        def step(operator: str, inputs: tuple[Tensor, Tensor], output: Tensor, clamp: int) -> Layer:
            options = Options(f"{operator.title()}Options", {"fused_activation_function": clamp})
            return Layer(first.number, operator, inputs, (output,), options)

        def tensor(role: str, data: Array | None = None) -> Tensor:
            name = f"{self.output.name}/{role}"
            if data is None:
                return Tensor(name, source.shape, FLOAT32)
            return Tensor(name, data.shape, FLOAT32, data=data.astype(FLOAT32))

        plain, losses = tensor("plain"), 1 / self.source_gains(gains)
        if first.operator == "LOGISTIC":
            yield step("MUL", (source, tensor("losses", losses)), plain, 0)
            yield rewire(first, {source: plain})
            yield self.layers[1]
        else:
            ramp, thirds = tensor("opening"), tensor("losses", losses / 3)
            yield step("MUL", (source, thirds), plain, _BETWEEN_MINUS_ONE_AND_ONE)
            yield step("ADD", (plain, tensor("one", np.ones(()))), ramp, 0)
            yield replace(step("MUL", (source, ramp), self.output, 0), name=first.name)


def find_gates(graph: Graph) -> list[Gate]:
    readers = graph.readers()
    gates = []
    for source in (x.outputs[0] for x in graph.layers if x.operator in CHANNEL_AXES):
        layers = readers[source]
        operators = [layer.operator for layer in layers]
        is_swish = (
            operators == ["LOGISTIC", "MUL"]
            and readers[layers[0].outputs[0]] == layers[1:]
            and layers[0].outputs[0] not in graph.outputs
        )
        is_plain = not any(x.options.values.get("fused_activation_function") for x in layers)
        if (is_swish or operators == ["HARD_SWISH"]) and is_plain and source.dtype == FLOAT32:
            gates.append(Gate(source, tuple(layers)))
    return gates


def storable(gains: Array) -> Array:
    """The nearest ones whose inverses int8 holds exactly."""
    least = gains.min()
    return np.asarray(least * 255 / np.maximum(np.rint(255 * least / gains), 1))
