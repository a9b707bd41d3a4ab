"""Layer, RMS, group and instance normalisation.

No runtime has them as an operator, so graphs hold the float layers that `Standardize.layers` writes. One
kernel does the same steps in the same order, each of which IEEE 754 defines to the last bit.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mcusplit.ir.graph import FLOAT32, Array, Graph, Layer, Quantization, Tensor
from mcusplit.ir.graph.regions import Region
from mcusplit.ir.graph.sketch import Sketch
from mcusplit.ir.ops.base import ARITHMETIC_TYPES, Operation

MOST_LAYERS = 13


@dataclass(frozen=True, eq=False)
class Standardize(Operation):
    """Integers count as their steps from the zero point, so the scales are part of these numbers."""

    shape: tuple[int, ...]
    """[rows, positions, groups, depth]. Each group of a row has its own mean and variance."""
    centres: bool
    epsilon: float
    gains: Array
    offsets: Array
    """Both are [groups, depth]."""
    activation: int = 0
    """As TFLite numbers them; for floats alone."""

    def run(self, *values: Array) -> Sequence[Array]:
        raise NotImplementedError("The reference runs its layers")

    def layers(self, number: int) -> list[Layer]:
        source, output = self.sources[0], self.output
        sketch = Sketch(f"{output.name}/in_{output.dtype}", number)

        def in_steps(tensor: Tensor) -> Tensor:
            steps = tensor.quantization and Quantization(
                np.ones(1, FLOAT32), tensor.quantization.zero_points
            )
            return sketch.tensor(self.shape, tensor.dtype, quantization=steps)

        def mean(tensor: Tensor) -> Tensor:
            return sketch.reduce("MEAN", tensor, [1, 3])

        x = sketch.rename(source, in_steps(source))
        if source.quantization:
            x = sketch.add("DEQUANTIZE", [x], sketch.tensor(x.shape, FLOAT32))
        if self.centres:
            x = sketch.apply("SUB", x, mean(x))
        variance = sketch.apply("ADD", mean(sketch.apply("MUL", x, x)), self.epsilon)
        x = sketch.apply("MUL", sketch.apply("MUL", x, sketch.apply("RSQRT", variance)), self.gains)
        x = sketch.apply("ADD", x, self.offsets, fused_activation_function=self.activation)
        if output.quantization:
            x = sketch.add("QUANTIZE", [x], in_steps(output))
        sketch.rename(x, output)
        return sketch.layers

    def quantized(self, source: Tensor, output: Tensor) -> "Standardize":
        """The range that calibration gave the output does what the activation did."""
        return replace(
            self,
            sources=(source,),
            outputs=(output,),
            epsilon=max(self.epsilon / source.scale**2, 1e-12),
            gains=(self.gains / output.scale).astype(FLOAT32),
            offsets=(self.offsets / output.scale).astype(FLOAT32),
            activation=0,
        )


def standardizations(graph: Graph) -> Iterator[tuple[Region, Standardize]]:
    readers = Counter([*graph.outputs, *(t for x in graph.layers for t in x.activations)])
    for start in range(len(graph.layers)):
        if found := _at_start_of(graph.layers[start : start + MOST_LAYERS]):
            layers = graph.layers[start : start + len(found.layers(0))]
            own = Counter(tensor for layer in layers for tensor in layer.activations)
            if all(readers[t] == own[t] for layer in layers[:-1] for t in layer.outputs):
                yield Region(found.sources[0], layers), found


def _at_start_of(layers: Sequence[Layer]) -> Standardize | None:
    """If they begin with just what `layers` writes."""
    operators = [layer.operator for layer in layers[:MOST_LAYERS]]
    if operators[0] != "RESHAPE" or "RSQRT" not in operators:
        return None
    root = operators.index("RSQRT")
    last = root + 4 + (operators[root + 4 : root + 5] == ["QUANTIZE"])
    if last >= len(operators) or operators[last] != "RESHAPE":
        return None
    source, output, shape = (
        layers[0].inputs[0],
        layers[last].outputs[0],
        layers[0].outputs[0].shape,
    )
    epsilon, gains, offsets = (
        getattr(layers[root + at].inputs[-1], "data", None) for at in (-1, 2, 3)
    )
    if not source or epsilon is None or gains is None or offsets is None:
        return None
    has_shapes = len(shape) == 4 and epsilon.size == 1 and gains.shape == offsets.shape == shape[2:]
    if not has_shapes or not {source.dtype, output.dtype} <= set(ARITHMETIC_TYPES):
        return None
    activation = layers[root + 3].options.values.get("fused_activation_function", 0)
    common = ((source,), (output,), shape, "SUB" in operators[:root])
    found = Standardize(*common, epsilon.item(), gains, offsets, activation)
    is_same = _described(found.layers(0)) == _described(layers[: last + 1])
    return found if is_same and not (activation and output.quantization) else None


def _described(layers: Sequence[Layer]) -> list[object]:
    """All but their names."""
    places: dict[Tensor | None, int] = {}

    def described(t: Tensor | None) -> object:
        held = places.setdefault(t, len(places)) if not t or t.data is None else t.data.tobytes()
        return t and (held, t.shape, t.dtype, t.scale, t.zero_point)

    return [
        (
            layer.operator,
            [described(tensor) for tensor in (*layer.inputs, *layer.outputs)],
            layer.options.values.get("fused_activation_function", 0),
        )
        for layer in layers
    ]
