"""Brings a Keras model's groups into the graph, through TensorFlow's converter."""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from mcusplit.base.errors import UnsupportedError
from mcusplit.base.progress import notice
from mcusplit.ir.graph import Graph, Layer, Tensor, regroup
from mcusplit.ir.graph.cuts import spanning_states
from mcusplit.ir.ops.registry import interpret_each
from mcusplit.model.frontends.keras import recurrent
from mcusplit.model.frontends.keras.loading import (
    calling_keras,
    keras_module,
    major_version_of,
)
from mcusplit.model.frontends.keras.outline import LayerCall, Outline, predicting
from mcusplit.model.frontends.keras.quiet import quietly
from mcusplit.model.frontends.keras.rewrites import for_boards
from mcusplit.model.frontends.model import Model, model_of
from mcusplit.model.frontends.naming import LayerNamer
from mcusplit.model.frontends.source import Lowered
from mcusplit.model.frontends.tflite.reader import read_signature
from mcusplit.model.simplify.joining import join, rename, rewire


def lower(model: Any, outline: Outline, groups: Sequence[Graph]) -> Lowered:
    """All pieces are converted in one go, side by side, and then joined again."""
    is_stateful = recurrent.is_stateful(model)
    # One setting resets all state, so a model that keeps some cannot have an LSTM that does not.
    lstms = {} if is_stateful else {x: x for group in groups for x in _own_lstms(outline, group)}
    runs = [
        (id, list(run))
        for id, group in enumerate(groups)
        for _, run in itertools.groupby(group.layers, lstms.get)
    ]
    pieces = regroup(outline.graph, [layers for _, layers in runs])
    converted = _convert(
        model, outline, [piece for piece in pieces if piece.layers[0] not in lstms]
    )
    members: list[list[Layer]] = [[] for _ in groups]
    namer = LayerNamer(outline.graph)
    for (id, _), piece in zip(runs, pieces, strict=True):
        if lstm := lstms.get(piece.layers[0]):
            members[id] += recurrent.lstm_layers(outline.calls[lstm], *piece.inputs, *piece.outputs)
        else:
            members[id] += (replace(x, origin=namer.origin(x)) for x in converted[piece])
    graph, group_of = join(outline.graph, members)
    return Lowered(Model(graph, graph), group_of, keeps_state=is_stateful)


def _own_lstms(outline: Outline, group: Graph) -> list[Layer]:
    """Those that become TFLite's operator. Each is a piece, which no mask can pass."""
    return [
        layer
        for layer, mask in zip(group.layers, spanning_states(group), strict=True)
        if not (mask or layer.states) and recurrent.is_plain_lstm(outline.calls[layer])
    ]


def _convert(model: Any, outline: Outline, pieces: Sequence[Graph]) -> dict[Graph, list[Layer]]:
    """Each piece's layers, reading and writing the outline's own tensors."""
    if not pieces:
        return {}

    def key(piece: Graph, side: str, index: int) -> str:
        return f"{piece.name}_{side}_{index}"

    def all_pieces(**inputs: Any) -> dict[str, Any]:
        # Pieces may be all dropout, and a file needs a layer.
        outputs: dict[str, Any] = {"ballast_out": -inputs["ballast"]}
        for piece in pieces:
            results = outline.replay(
                piece,
                [inputs[key(piece, "in", i)] for i in range(len(piece.inputs))],
                _for_conversion,
            )
            outputs |= {key(piece, "out", index): each for index, each in enumerate(results)}
        return outputs

    specs = {
        key(p, "in", i): tf.TensorSpec(t.shape, t.dtype, key(p, "in", i))
        for p in pieces
        for i, t in enumerate(p.inputs)
    } | {"ballast": tf.TensorSpec([1], tf.float32, "ballast")}
    advice = "Replace the layer that needs it; docs/operators.md lists what runs."

    def converted(*, unrolls: bool) -> tuple[bytes, Graph]:
        with (
            quietly(),
            recurrent.as_plain_loops(model, unrolls=unrolls),
            calling_keras(f"convert {outline.graph.name}", advice, UnsupportedError),
            _naming_the_layers(outline.graph),
        ):
            recurrent.reset_states(model)
            function, holder = (
                tf.function(all_pieces, autograph=False).get_concrete_function(**specs),
                tf.Module(),
            )
            holder.used = list(function.variables)
            content = tf.lite.TFLiteConverter.from_concrete_functions([function], holder).convert()
        return content, for_boards(model_of(content, Path(outline.graph.name)).graph)

    content, graph = (
        _with_sound_loops(converted) if recurrent.has_loops(model) else converted(unrolls=False)
    )
    if graph.subgraphs:
        raise UnsupportedError(f"{outline.graph.name} has a loop or a condition in it. {advice}")
    named = {tensor.name: tensor for tensor in graph.tensors()}
    ends = {key: named[name] for key, name in read_signature(content).items()}
    return {
        piece: _piece_layers(
            graph,
            {ends[key(piece, "in", index)]: tensor for index, tensor in enumerate(piece.inputs)},
            [
                (ends[key(piece, "out", index)], tensor)
                for index, tensor in enumerate(piece.outputs)
            ],
        )
        for piece in pieces
    }


@contextlib.contextmanager
def _naming_the_layers(outline: Graph) -> Iterator[None]:
    """Where the converter says which of its nodes it failed on."""
    try:
        yield
    except Exception as error:
        namer, lacking = LayerNamer(outline), defaultdict[str, set[str]](set)
        for fault in getattr(error, "errors", ()):
            for origin in filter(None, (namer.origin_in(x.name) for x in fault.location.call[:1])):
                lacking[origin].add(fault.operator.name)
        if not lacking:
            raise
        lines = (
            f"  {x}: TFLite has no {', '.join(sorted(names))}\n" for x, names in lacking.items()
        )
        raise UnsupportedError(
            f"{outline.name} has layers that mcusplit cannot run:\n{''.join(lines)}"
            "Replace them (docs/operators.md lists what runs)."
        ) from error


def _with_sound_loops(converted: Callable[..., tuple[bytes, Graph]]) -> tuple[bytes, Graph]:
    with contextlib.suppress(UnsupportedError):
        content, graph = converted(unrolls=False)
        if not graph.subgraphs and not any(layer.bodies for layer in interpret_each(graph)[1]):
            return content, graph
    result = converted(unrolls=True)
    notice(
        "Its recurrent layers do not convert as loops, so their code grows with the number of steps."
    )
    return result


def _for_conversion(call: LayerCall) -> Any:
    """Keras 3 enlarges an image by tiling it twice, which cannot run row by row."""
    layer = call.operation
    if type(layer) is keras_module(major_version_of(layer)).layers.UpSampling2D and (
        layer.interpolation,
        layer.data_format,
    ) == ("nearest", "channels_last"):
        return lambda x, **_: tf.image.resize(x, np.multiply(x.shape[1:3], layer.size), "nearest")
    return predicting(call)


def _piece_layers(
    graph: Graph, inputs: dict[Tensor, Tensor], outputs: list[tuple[Tensor, Tensor]]
) -> list[Layer]:
    """The layers that follow these inputs, with those that read variables for them."""
    reached, chosen = set(inputs), set()
    for layer in graph.layers:
        if not reached.isdisjoint(layer.activations):
            reached.update(layer.outputs)
            chosen.add(layer)
    needed = {
        *(converted for converted, _ in outputs),
        *(t for layer in chosen for t in layer.activations),
    }
    for layer in reversed(graph.layers):
        if not needed.isdisjoint(layer.outputs):
            needed.update(layer.activations)
            chosen.add(layer)
    replacements, extra = dict(inputs), []
    for converted, own in outputs:
        if converted in replacements or converted.data is not None or converted.shape != own.shape:
            extra.append(rename(converted, own))
        else:
            replacements[converted] = own
    return [
        rewire(layer, replacements) for layer in (*(x for x in graph.layers if x in chosen), *extra)
    ]
