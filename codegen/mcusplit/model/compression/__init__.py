"""Gives weights few enough values to be stored as indices into tables. See docs/compression.md."""

from mcusplit.model.compression.clusterer import Target
from mcusplit.model.compression.lossy import Compressing, compress_weights
from mcusplit.model.compression.report import CompressionReport, describe_compression
from mcusplit.model.compression.spec import apply_spec, spec_text

__all__ = [
    "Compressing",
    "CompressionReport",
    "Target",
    "apply_spec",
    "compress_weights",
    "describe_compression",
    "spec_text",
]
