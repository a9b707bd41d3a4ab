"""TFLite flatbuffers, read and written through the published schema."""

from mcusplit.frontends.tflite.reader import read_tensor_indices, read_tflite
from mcusplit.frontends.tflite.writer import write_tflite

__all__ = ["read_tensor_indices", "read_tflite", "write_tflite"]
