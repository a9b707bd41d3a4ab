"""Turns a float graph into an integer one, whichever format it came from. See docs/quantising.md."""

from mcusplit.model.quantization.quantizer import is_float
from mcusplit.model.quantization.report import QuantizationReport, falls_short

__all__ = ["QuantizationReport", "falls_short", "is_float"]
