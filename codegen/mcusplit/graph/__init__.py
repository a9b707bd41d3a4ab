"""The one graph that every front end yields and every stage works on."""

from mcusplit.graph.cuts import Cut, all_cuts, split
from mcusplit.graph.model import (
    FLOAT32,
    INT8,
    INT16,
    INT32,
    INT64,
    UINT8,
    Array,
    DType,
    Graph,
    Layer,
    Options,
    Quantization,
    Tensor,
)

__all__ = [
    "FLOAT32",
    "INT8",
    "INT16",
    "INT32",
    "INT64",
    "UINT8",
    "Array",
    "Cut",
    "DType",
    "Graph",
    "Layer",
    "Options",
    "Quantization",
    "Tensor",
    "all_cuts",
    "split",
]
