"""Turns a float graph into an int8 one, whichever format it came from."""

from mcusplit.model.quantization.quantizer import NeedsCalibration, is_float, quantize
from mcusplit.model.quantization.report import QuantizationReport, measure_error

__all__ = ["NeedsCalibration", "QuantizationReport", "is_float", "measure_error", "quantize"]
