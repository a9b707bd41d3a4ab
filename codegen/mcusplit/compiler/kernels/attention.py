"""Runs attention as one loop, over its heads and over blocks of queries, so that only a block's scores
are ever held. Every value is computed as before, by the same kernels."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from mcusplit.ir.graph import Graph, Layer, Options, Tensor
from mcusplit.ir.ops import Operation, interpret
from mcusplit.ir.ops.binary import Binary
from mcusplit.ir.ops.pairwise import Select
from mcusplit.ir.ops.running import Operations
from mcusplit.ir.ops.unary import Unary
from mcusplit.model.simplify.joining import rewire

# Smaller blocks would spend their time on laying the keys out again.
FEWEST_QUERIES = 4
Shape = tuple[int, ...]


def attentions(graph: Graph, operations: Operations) -> Iterator[tuple[list[Layer], Operation]]:
    """Those whose scores take more room than their queries, keys and values."""
    readers = graph.readers()

    def following(layer: Layer) -> Layer | None:
        (output,), after = layer.outputs, readers[layer.outputs[0]]
        is_private = len(after) == 1 and output not in graph.outputs and after[0] in operations
        return after[0] if is_private and len(after[0].outputs) == 1 else None

    for first in (x for x in graph.layers if x.operator == "BATCH_MATMUL" and x in operations):
        layers, shape = [first], first.outputs[0].shape
        while (layer := following(layers[-1])) and layer.operator != "BATCH_MATMUL":
            keeps_rows = layer.operator == "SOFTMAX" or isinstance(
                operations[layer], Binary | Select | Unary
            )
            if not keeps_rows or layer.outputs[0].shape != shape:
                break
            layers.append(layer)
        is_whole = layer and layer.operator == "BATCH_MATMUL" and len(layers) > 1
        if layer and is_whole and (loop := _as_loop([*layers, layer])):
            yield [*layers, layer], interpret(loop)


def _as_loop(layers: Sequence[Layer]) -> Layer | None:
    first, last = layers[0], layers[-1]
    (queries, keys), (weights, values) = (filter(None, x.inputs) for x in (first, last))
    *batches, count, _ = first.outputs[0].shape
    scores_bytes = max(layer.outputs[0].size_bytes for layer in layers[:-1])
    operand_bytes = queries.size_bytes + keys.size_bytes + values.size_bytes
    own = {layer.outputs[0] for layer in layers}
    masks = [t for x in layers[1:-1] for t in x.inputs if t and t not in own]
    heads = math.prod(batches)
    if (
        scores_bytes <= operand_bytes
        or weights not in own
        or values in own
        or any(x.options.values.get("adj_x") for x in (first, last))
        or any(list(t.shape[:-2]) != batches for t in (queries, keys, values))
        or any(math.prod(t.shape[:-2]) not in (1, heads) for t in masks)
        or not {keys, values}.isdisjoint([queries, *masks])
        or any(layer.states for layer in layers)
    ):
        return None
    most = operand_bytes * heads * count // (2 * scores_bytes)
    rows = max(
        (n for n in range(FEWEST_QUERIES, min(most, count) + 1) if count % n == 0), default=count
    )
    if heads == 1 and rows == count:
        return None
    by_row = {t for t in (queries, *masks, *own) if t.shape[-2:-1] == (count,)}
    by_head = {
        t for t in (queries, keys, values, *masks, *own) if math.prod(t.shape[:-2]) == heads > 1
    }

    def blocks_of(layers: list[Layer], parts: Mapping[Tensor, Tensor]) -> list[Layer]:
        stepped = {parts[t] for t in by_row}
        return [_repeated(layers, count // rows, stepped, lambda shape: (rows, shape[-1]))]

    return _repeated(
        layers, heads, by_head, lambda shape: shape[-2:], blocks_of if rows < count else None
    )


def _repeated(
    layers: Sequence[Layer],
    steps: int,
    stepped: Collection[Tensor],
    step_shape: Callable[[Shape], Shape],
    arrange: Callable[[list[Layer], Mapping[Tensor, Tensor]], list[Layer]] | None = None,
) -> Layer:
    """A LOOP that runs the layers on one step of each `stepped` tensor, and on all of the rest."""
    written = [layer.outputs[0] for layer in layers]
    read = dict.fromkeys(t for layer in layers for t in layer.inputs if t and t not in written)

    def part(tensor: Tensor) -> Tensor:
        if tensor in stepped:
            return replace(tensor, shape=step_shape(tensor.shape), data=None)
        data = None if tensor.data is None else tensor.data.reshape(tensor.shape[-2:])
        return replace(tensor, shape=tensor.shape[-2:], data=data)

    parts = {tensor: part(tensor) for tensor in (*read, *written)}
    sequences = [tensor for tensor in read if tensor in stepped]
    inputs = (*sequences, *(t for t in read if t not in stepped and t.data is None))
    inner = [rewire(layer, parts) for layer in layers]
    body = Graph(
        "attention",
        tuple(arrange(inner, parts) if arrange else inner),
        tuple(parts[tensor] for tensor in inputs),
        (parts[written[-1]],),
    )
    backwards = (False,) * (len(sequences) + 1)
    settings = {"steps": steps, "states": 0, "sequences": len(sequences), "backwards": backwards}
    return Layer(0, "LOOP", inputs, (written[-1],), Options("", settings), bodies=(body,))
