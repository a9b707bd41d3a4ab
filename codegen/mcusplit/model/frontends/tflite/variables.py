"""Converts between TFLite's handles to variables and the graph's state tensors.

In the graph, READ_VARIABLE and ASSIGN_VARIABLE take the state tensor in place of the handle.
"""

from dataclasses import replace

from mcusplit.ir.graph import HANDLE, Array, Graph, Layer, Options, Tensor

ACCESSORS = ("READ_VARIABLE", "ASSIGN_VARIABLE")
_Key = tuple[bytes, bytes]


def with_states(graph: Graph) -> Graph:
    """A graph that uses variables in any but the plain way is returned as it is."""
    keys, starts = _handle_keys(graph), [x for x in graph.layers if x.operator == "CALL_ONCE"]
    if not keys or len(starts) > 1 or len(graph.subgraphs) != len(starts):
        return graph
    if starts and (starts[0].outputs or starts[0].options.values.get("init_subgraph_index") != 1):
        return graph
    initial = _initial_values(graph.subgraphs[0]) if starts else {}
    if initial is None or any(tensor in keys for tensor in graph.outputs):
        return graph

    states: dict[_Key, Tensor] = {}
    names = {tensor.name for tensor in graph.tensors()}
    layers = []
    for layer in graph.layers:
        if any(tensor in keys for tensor in layer.inputs):
            handle, value = _accessed(layer)
            if handle is None or value is None or handle not in keys or value in keys:
                return graph
            key = keys[handle]
            if key not in states:
                start = initial.get(key)
                if start is not None and (start.size, start.dtype) != (value.elements, value.dtype):
                    return graph
                name = key[1].decode(errors="replace") or handle.name
                while name in names:
                    name += "_state"
                names.add(name)
                start = None if start is None else start.reshape(value.shape)
                states[key] = Tensor(
                    name, value.shape, value.dtype, value.quantization, None, True, start
                )
            layers.append(replace(layer, inputs=(states[key], *layer.inputs[1:])))
        elif layer not in starts and not any(tensor in keys for tensor in layer.outputs):
            layers.append(layer)
    return replace(graph, layers=tuple(layers), subgraphs=())


def _handle_keys(graph: Graph) -> dict[Tensor, _Key]:
    return {
        layer.outputs[0]: (values.get("container") or b"", values.get("shared_name") or b"")
        for layer in graph.layers
        if layer.operator == "VAR_HANDLE" and len(layer.outputs) == 1
        for values in [layer.options.values]
    }


def _accessed(layer: Layer) -> tuple[Tensor | None, Tensor | None]:
    """The handle, and the tensor that is read from or assigned to it."""
    tensors = (*layer.inputs, *layer.outputs)
    return (
        (tensors[0], tensors[1])
        if layer.operator in ACCESSORS and len(tensors) == 2
        else (None, None)
    )


def _initial_values(start: Graph) -> dict[_Key, Array] | None:
    keys, values = _handle_keys(start), {}
    for layer in start.layers:
        if layer.operator != "VAR_HANDLE":
            handle, value = _accessed(layer)
            if handle is None or handle not in keys or value is None or value.data is None:
                return None
            values[keys[handle]] = value.data
    return values


def with_handles(graph: Graph) -> Graph:
    accessors = dict.fromkeys(x for x in graph.layers if x.operator in ACCESSORS and x.states)
    if not accessors:
        return graph
    states = dict.fromkeys(layer.states[0] for layer in accessors)

    def open_handle(state: Tensor) -> Layer:
        options = Options(
            "VarHandleOptions", {"container": b"", "shared_name": state.name.encode()}
        )
        return Layer(-1, "VAR_HANDLE", (), (Tensor(state.name, (), HANDLE),), options)

    start_layers = []
    for state in states:
        opening = open_handle(state)
        value = Tensor(
            f"{state.name}_start",
            state.shape,
            state.dtype,
            state.quantization,
            state.starting_values,
        )
        start_layers += [opening, Layer(-1, "ASSIGN_VARIABLE", (*opening.outputs, value), ())]
    subgraphs = (*graph.subgraphs, Graph("start", tuple(start_layers), (), ()))
    call = Layer(
        -1, "CALL_ONCE", (), (), Options("CallOnceOptions", {"init_subgraph_index": len(subgraphs)})
    )
    openings = {state: open_handle(state) for state in states}
    layers = (
        replace(x, inputs=(*openings[x.states[0]].outputs, *x.inputs[1:])) if x in accessors else x
        for x in graph.layers
    )
    return replace(graph, layers=(call, *openings.values(), *layers), subgraphs=subgraphs)
