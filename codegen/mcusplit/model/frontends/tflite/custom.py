"""The custom operators that the graph knows: TFLM's, and our own.

In a file their settings are a FlexBuffer, and TFLM's keep their state out of sight.
"""

import contextlib
from dataclasses import replace
from typing import Any

from flatbuffers import flexbuffers

from mcusplit.ir.graph import UINT32, Graph, Layer, Options, Tensor
from mcusplit.ir.ops.registry import OWN_OPERATORS, TFLM_CUSTOM_OPERATORS
from mcusplit.model.frontends.tflite.delays import DELAYS, as_plain_layers

VERSION_KEY, VERSION = "mcusplit", 1
MAX_SETTINGS_BYTES = 1024
_KEEPS_ESTIMATES = "SignalFilterBankSpectralSubtraction"


def settings_of(layer: Layer) -> dict[str, Any]:
    """The plain numbers among them; none if they are damaged."""
    stored = layer.custom_options or b""
    with contextlib.suppress(Exception):  # The library states no errors of its own.
        found = flexbuffers.GetRoot(stored[:MAX_SETTINGS_BYTES]).AsMap
        if len(found) < MAX_SETTINGS_BYTES:
            pairs = ((key.AsKey, found[i]) for i, key in enumerate(found.Keys))
            return {key: x.Value for key, x in pairs if x.IsNumeric or x.IsBool}
    return {}


def with_known_customs(graph: Graph) -> Graph:
    return replace(graph, layers=tuple(new for layer in graph.layers for new in _known(layer)))


def _known(layer: Layer) -> list[Layer]:
    if layer.operator not in (*OWN_OPERATORS, *TFLM_CUSTOM_OPERATORS, *DELAYS):
        return [layer]
    settings = settings_of(layer)
    known = replace(layer, options=Options("", settings))
    if layer.operator in OWN_OPERATORS:
        is_ours = settings.pop(VERSION_KEY, None) == VERSION
        return [replace(known, custom_options=None) if is_ours else layer]
    if layer.operator == _KEEPS_ESTIMATES and layer.outputs:
        output = layer.outputs[0]
        state = Tensor(f"{output.name}/estimates", output.shape, UINT32, is_state=True)
        return [replace(known, inputs=(*layer.inputs, state))]
    return as_plain_layers(known) if layer.operator in DELAYS else [known]


def with_stored_customs(graph: Graph) -> Graph:
    return replace(graph, layers=tuple(map(_stored, graph.layers)))


def _stored(layer: Layer) -> Layer:
    if layer.operator in OWN_OPERATORS and layer.custom_options is None:
        settings = {**layer.options.values, VERSION_KEY: VERSION}
        return replace(layer, custom_options=bytes(flexbuffers.Dumps(settings)))
    if layer.operator == _KEEPS_ESTIMATES and layer.states:
        return replace(layer, inputs=layer.inputs[:-1])
    return layer
