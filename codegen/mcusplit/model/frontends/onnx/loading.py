"""Reads an ONNX model, with all its constants at hand and dense."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.external_data_helper import ExternalDataInfo, uses_external_data
from onnx.numpy_helper import from_array, to_array

from mcusplit.base.errors import InputError
from mcusplit.ir.graph import MAX_TOTAL_BYTES
from mcusplit.model.frontends.library_errors import explained
from mcusplit.model.frontends.onnx.protos import all_nodes, copy_of, nested_graphs

_DATA_ADVICE = "Copy the model's data files, whole, into its folder, or export it again."


def read_model(given: object) -> tuple[Any, bool]:
    """A model that is ours to change, and whether its file kept weights in other files."""
    is_file = isinstance(given, Path)
    model = onnx.load(given, "protobuf", load_external_data=False) if is_file else copy_of(given)
    external = [each for each in model.graph.initializer if uses_external_data(each)]
    folder = given.parent if isinstance(given, Path) else Path()
    for tensor in external:
        path = folder / ExternalDataInfo(tensor).location
        if not path.exists():
            raise InputError(
                f"The weights {tensor.name!r} are kept in {path}, which does not exist. "
                + (_DATA_ADVICE if is_file else "Give the path of the .onnx file instead.")
            )
        with explained(f"read the weights {tensor.name!r} from {path}", _DATA_ADVICE):
            onnx.external_data_helper.load_external_data_for_tensor(tensor, str(folder))
            tensor.data_location = onnx.TensorProto.DEFAULT
            del tensor.external_data[:]
            to_array(tensor)
    onnx.load_external_data_for_model(model, str(folder))  # That of bodies and settings.
    for graph in nested_graphs(model.graph):
        graph.initializer.extend(map(_dense, graph.sparse_initializer))
        del graph.sparse_initializer[:]
    for node in (node for node in all_nodes(model) if node.op_type == "Constant"):
        for setting in (each for each in node.attribute if each.HasField("sparse_tensor")):
            setting.CopyFrom(onnx.helper.make_attribute("value", _dense(setting.sparse_tensor)))
    return model, bool(external)


def _dense(sparse: Any) -> Any:
    name, values, places = sparse.values.name, to_array(sparse.values), to_array(sparse.indices)
    if math.prod(sparse.dims) * values.itemsize > MAX_TOTAL_BYTES:
        raise InputError(
            f"Filled in, the sparse weights {name!r} take more than the limit of "
            f"{MAX_TOTAL_BYTES >> 20} MiB. Use a model that is sized for microcontrollers."
        )
    with explained(f"fill in the sparse weights {name!r}", "Export the model again."):
        dense = np.full(tuple(sparse.dims), "" if values.dtype.kind == "O" else 0, values.dtype)
        dense.flat[np.ravel_multi_index(places.T, dense.shape) if places.ndim > 1 else places] = (
            values
        )
    return from_array(dense, name)
