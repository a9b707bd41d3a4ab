"""The table of supported operators."""

from collections.abc import Callable

from mcusplit.errors import InputError
from mcusplit.graph import Graph, Layer
from mcusplit.ops import binary, convolution, movement, pooling, softmax
from mcusplit.ops.base import Operation, Unsupported, require

OPERATORS: dict[str, Callable[[Layer], Operation]] = {
    "ADD": binary.add,
    "AVERAGE_POOL_2D": pooling.pool_2d,
    "CONV_2D": convolution.conv_2d,
    "DEPTHWISE_CONV_2D": convolution.depthwise_conv_2d,
    "FULLY_CONNECTED": convolution.fully_connected,
    "MAX_POOL_2D": pooling.pool_2d,
    "RESHAPE": movement.reshape,
    "SOFTMAX": softmax.softmax,
}


def interpret(layer: Layer) -> Operation:
    """Checks one layer; raises `Unsupported` if it cannot run."""
    require(layer.custom_options is None, "is a custom operator")
    require(layer.operator in OPERATORS, "is not a supported operator")
    data = [*layer.inputs[:2], *layer.outputs]
    require(all(t.elements for t in data if t is not None), "has an empty tensor")
    return OPERATORS[layer.operator](layer)


def interpret_all(graph: Graph) -> dict[Layer, Operation]:
    """Checks every layer, and reports all that cannot run in one error."""
    operations, problems = {}, []
    for layer in graph.layers:
        try:
            operations[layer] = interpret(layer)
        except Unsupported as problem:
            problems.append(f"  {layer.label} {problem}")
    if problems:
        raise InputError(
            "\n".join(
                [
                    f"{graph.name} has layers that mcusplit cannot run:",
                    *problems,
                    "Replace them in the source model and convert it again. "
                    "docs/operators.md lists what is supported.",
                ]
            )
        )
    return operations
