"""The files beside an ONNX model that hold its weights."""

from pathlib import Path

import onnx

from mcusplit.model.frontends.library_errors import explained


def data_files(path: Path) -> list[Path]:
    with explained(f"read {path}", "Copy it again."):
        graph = onnx.load(path, "protobuf", load_external_data=False).graph
    entries = (entry for tensor in graph.initializer for entry in tensor.external_data)
    return sorted({path.parent / entry.value for entry in entries if entry.key == "location"})
