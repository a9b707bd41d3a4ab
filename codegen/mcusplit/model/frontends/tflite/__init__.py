"""TFLite flatbuffers, read and written through the published schema."""

from mcusplit.model.frontends.tflite.reader import read_tensor_indices, read_tflite
from mcusplit.model.frontends.tflite.writer import write_tflite

__all__ = ["read_tensor_indices", "read_tflite", "write_tflite"]
