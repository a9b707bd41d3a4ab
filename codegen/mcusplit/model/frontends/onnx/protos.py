"""Questions about ONNX's own messages."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx

from mcusplit.ir.graph import DType

STANDARD_DOMAINS = ("", "ai.onnx")
_CONTAINERS = {
    "map_type": "a map",
    "optional_type": "optional",
    "sequence_type": "a sequence",
    "sparse_tensor_type": "a sparse tensor",
}


def bodies(node: Any) -> list[Any]:
    return [
        graph for each in node.attribute for graph in [*each.graphs, *[each.g] * each.HasField("g")]
    ]


def nested_graphs(graph: Any) -> Iterator[Any]:
    """The graph itself, and every body inside it."""
    yield graph
    for body in (body for node in graph.node for body in bodies(node)):
        yield from nested_graphs(body)


def all_nodes(model: Any) -> Iterator[Any]:
    """Those in bodies and functions too."""
    for outer in (model.graph, *model.functions):
        yield from (node for graph in nested_graphs(outer) for node in graph.node)


def reads(node: Any) -> list[str]:
    """Also what the bodies of If and Loop read from outside themselves."""
    names = list(node.input)
    for body in bodies(node):
        own = {
            *(v.name for v in (*body.input, *body.initializer)),
            *(name for n in body.node for name in n.output),
        }
        used = [
            *(name for inner in body.node for name in reads(inner)),
            *(value.name for value in body.output),
        ]
        names += [name for name in used if name not in own]
    return [name for name in names if name]


def operator_of(node: Any) -> str:
    return str(node.op_type if node.domain in STANDARD_DOMAINS else f"{node.domain}.{node.op_type}")


def is_random(node: Any) -> bool:
    """Such a node is no constant, even where its inputs are."""
    return (
        node.op_type.startswith("Random")
        or node.op_type in ("Bernoulli", "Multinomial")
        or any(is_random(inner) for body in bodies(node) for inner in body.node)
    )


def opset_of(model: Any) -> int:
    return next((each.version for each in model.opset_import if each.domain in STANDARD_DOMAINS), 0)


def sizes_of(value: Any) -> list[int | None] | None:
    """None where not even the rank is stated."""
    kind = value.type.tensor_type
    if not kind.HasField("shape"):
        return None
    return [
        each.dim_value if each.HasField("dim_value") and each.dim_value >= 0 else None
        for each in kind.shape.dim
    ]


def dtype_of(value: Any) -> DType:
    """`object` stands for strings, and for all that is no tensor."""
    code = value.type.tensor_type.elem_type
    return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(code) if code else object)


def container_of(value: Any) -> str | None:
    """What the value is, if it is no plain tensor."""
    return _CONTAINERS.get(value.type.WhichOneof("value"))


def type_name(dtype: DType) -> str:
    return "strings" if dtype.kind == "O" else dtype.name


def copy_of(model: Any) -> Any:
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    return copy
