"""Replaces functions and conditions by the nodes in them."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import onnx.inliner
from onnx import helper

from mcusplit.model.frontends.library_errors import explained
from mcusplit.model.frontends.onnx import protos
from mcusplit.model.frontends.onnx.runtime import Trace

# ONNX defines each of these as a function of other operators, and that is what is imported.
EXPANDED = (
    *("Attention", "CausalConvWithState", "GeGLU", "MeanVarianceNormalization", "RotaryEmbedding"),
    "SwiGLU",
)
_DOMAIN = "expanded"
MOST_CONDITIONS = 200


def inlined(model: Any, trace_of: Callable[[Any], Trace]) -> tuple[Any, list[int]]:
    """Also, for each node, the number of the model's own node that it stands for."""
    plain = model
    with explained("expand the model's functions", "Export it without functions."):
        if plain.functions:
            plain = onnx.inliner.inline_local_functions(plain)
        if any(protos.operator_of(node) in EXPANDED for node in plain.graph.node):
            plain = onnx.inliner.inline_local_functions(_with_definitions(plain))
    for _ in range(MOST_CONDITIONS):
        if not (simpler := _without_a_condition(plain, trace_of)):
            break
        plain = simpler
    if plain is model:
        return model, list(range(len(model.graph.node)))
    writers = {name: i for i, node in enumerate(model.graph.node) for name in node.output if name}
    # A node is replaced where it stands, and its outputs keep their names.
    numbers, number = [], len(model.graph.node) - 1
    for node in reversed(plain.graph.node):
        number = next((writers[name] for name in node.output if name in writers), number)
        numbers.append(number)
    return plain, numbers[::-1]


def _with_definitions(model: Any) -> Any:
    """As functions of the model's own. onnx's inliner would add them, but fails on an input left out."""
    typed, opset = onnx.shape_inference.infer_shapes(model, data_prop=True), protos.opset_of(model)
    graph = typed.graph
    types = {x.name: helper.make_tensor_type_proto(x.data_type, x.dims) for x in graph.initializer}
    types |= {x.name: x.type for x in (*graph.value_info, *graph.output, *graph.input)}
    for place, node in enumerate(graph.node):
        # Attention's fourth output would hold the infinities of its causal mask.
        is_causal = any(each.name == "is_causal" and each.i for each in node.attribute)
        if protos.operator_of(node) not in EXPANDED or (is_causal and any(node.output[3:])):
            continue
        schema = onnx.defs.get_schema(node.op_type, opset)
        stated = {each.name for each in node.attribute}
        defaults = (x.default_value for name, x in schema.attributes.items() if name not in stated)
        node.attribute.extend(each for each in defaults if each.name)
        function = typed.functions.add()
        function.ParseFromString(_definition(schema, opset, node, types))
        node.op_type = function.name = f"{node.op_type}_{place}"
        node.domain = function.domain = _DOMAIN
        del function.opset_import[:]
        function.opset_import.extend(model.opset_import)
    typed.opset_import.append(helper.make_opsetid(_DOMAIN, 1))
    typed.ir_version = max(typed.ir_version, 8)
    return typed


def _definition(schema: Any, opset: int, node: Any, types: Mapping[str, Any]) -> Any:
    if not schema.has_context_dependent_function:
        version = max(each for each in schema.function_opset_versions if each <= opset)
        return schema.get_function_with_opset_version(version)
    version = max(x for x in schema.context_dependent_function_opset_versions if x <= opset)
    given = [types.get(name, onnx.TypeProto()).SerializeToString() for name in node.input]
    return schema.get_context_dependent_function_with_opset_version(
        version, node.SerializeToString(), given
    )


def _without_a_condition(model: Any, trace_of: Callable[[Any], Trace]) -> Any:
    """The first If becomes the branch that shapes and constants choose; or both, and a Where."""
    place = next((i for i, x in enumerate(model.graph.node) if protos.operator_of(x) == "If"), None)
    if place is None:
        return None
    result = protos.copy_of(model)
    graph, nodes = result.graph, list(model.graph.node)
    variables = {x.name for x in graph.input} - {x.name for x in graph.initializer}
    for each in (each for each in nodes[:place] if each.op_type not in ("Shape", "Size")):
        if protos.is_random(each) or not variables.isdisjoint(protos.reads(each)):
            variables.update(each.output)
    node, (condition,) = nodes[place], nodes[place].input
    if not isinstance(known := trace_of(model).values.get(condition), np.ndarray):
        return None
    ways = ["then", "else"] if condition in variables else ["then" if known.all() else "else"]
    branches = {
        way: onnx.compose.add_prefix_graph(
            helper.get_node_attr_value(node, f"{way}_branch"), f"{node.output[0]}/{way}/"
        )
        for way in ways
    }

    def spelt_out() -> Iterator[Any]:
        for branch in branches.values():
            graph.initializer.extend(branch.initializer)
            yield from branch.node
        for index, name in enumerate(node.output):
            given = [branch.output[index].name for branch in branches.values()]
            yield (
                helper.make_node("Where", [condition, *given], [name])
                if given[1:]
                else helper.make_node("Identity", given, [name])
            )

    del graph.node[:]
    graph.node.extend([*nodes[:place], *spelt_out(), *nodes[place + 1 :]])
    return result
