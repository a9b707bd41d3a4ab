"""Converts between TFLite's subgraphs, which WHILE and IF call by number, and layers with bodies."""

from dataclasses import replace

from mcusplit.ir.graph import Graph, Layer, Options, Tensor
from mcusplit.ir.graph.sketch import Sketch
from mcusplit.ir.ops.base import Unsupported, require
from mcusplit.ir.ops.running import OutOfDomainError
from mcusplit.model.frontends.tflite.loops import as_loop, folded, with_inputs_bound
from mcusplit.model.frontends.tflite.variables import ACCESSORS
from mcusplit.model.frontends.tflite.whiles import as_while

MAX_DEPTH = 3
_BODY_NAMES = {"IF": ("then", "else"), "WHILE": ("cond", "body")}
_ON_VARIABLES = ("CALL_ONCE", "VAR_HANDLE", *ACCESSORS)


def with_subgraphs(graph: Graph) -> Graph:
    if not any(layer.bodies for layer in graph.layers):
        return graph
    subgraphs = list(graph.subgraphs)

    def index_of(body: Graph) -> int:
        subgraphs.append(flattened(_with_own_outputs(body)))
        return len(subgraphs)

    def flattened(each: Graph) -> Graph:
        layers = []
        for layer in (x for own in each.layers for x in as_while(own)):
            if layer.bodies:
                indices = {
                    f"{name}_subgraph_index": index_of(body)
                    for name, body in zip(_BODY_NAMES[layer.operator], layer.bodies, strict=True)
                }
                options = Options(f"{layer.operator.title()}Options", indices)
                layer = replace(layer, options=options, bodies=())
            layers.append(layer)
        return replace(each, layers=tuple(layers))

    main = flattened(graph)
    return replace(main, subgraphs=tuple(subgraphs))


def _with_own_outputs(body: Graph) -> Graph:
    """Runtimes give memory only to what a layer writes, and LiteRT wants each output once."""
    sketch, outputs = Sketch(f"{body.name}/output"), list[Tensor]()
    for tensor in body.outputs:
        is_own = tensor.is_activation and tensor not in outputs
        outputs.append(tensor if is_own else sketch.rename(tensor, sketch.like(tensor)))
    return replace(body, layers=(*body.layers, *sketch.layers), outputs=tuple(outputs))


def with_bodies(graph: Graph) -> Graph:
    """A graph with any loop that only TFLM itself can follow is returned as it is."""
    if not any(layer.operator in _BODY_NAMES for layer in graph.layers):
        return graph
    unused = dict(enumerate(graph.subgraphs, 1))

    def subgraph(layer: Layer, name: str) -> Graph:
        """Each serves one caller, so none can call itself."""
        index = layer.options.values.get(f"{name}_subgraph_index", 0)
        require(index in unused, "shares a subgraph")
        return unused.pop(index)

    def nested(each: Graph, depth: int) -> Graph:
        layers = []
        for layer in each.layers:
            require(not depth or not (layer.states or layer.operator in _ON_VARIABLES), "has state")
            if layer.operator not in _BODY_NAMES:
                layers.append(layer)
                continue
            require(depth < MAX_DEPTH, "is nested too deeply")
            first, second = (
                nested(subgraph(layer, x), depth + 1) for x in _BODY_NAMES[layer.operator]
            )
            layers += (
                as_loop(layer, first, second)
                if layer.operator == "WHILE"
                else [_as_choice(layer, first, second)]
            )
        return replace(each, layers=tuple(layers))

    try:
        main = nested(graph, 0)
        starts = [subgraph(x, "init") for x in main.layers if x.operator == "CALL_ONCE"]
        require(len(starts) <= 1, "starts twice")
    except (Unsupported, OutOfDomainError):
        return graph
    first = Options("CallOnceOptions", {"init_subgraph_index": 1})
    layers = (replace(x, options=first) if x.operator == "CALL_ONCE" else x for x in main.layers)
    return replace(main, layers=tuple(layers), subgraphs=tuple(starts))


def _as_choice(layer: Layer, *branches: Graph) -> Layer:
    require(all(len(x.inputs) + 1 == len(layer.inputs) for x in branches), "lacks inputs")
    given = layer.inputs[1:]
    variable = [place for place, tensor in enumerate(given) if tensor and tensor.data is None]
    bodies = (
        replace(with_inputs_bound(x, given), inputs=tuple(x.inputs[i] for i in variable))
        for x in branches
    )
    inputs = (layer.inputs[0], *(given[i] for i in variable))
    return replace(layer, inputs=inputs, options=Options(), bodies=tuple(map(folded, bodies)))
