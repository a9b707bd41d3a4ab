"""How each ONNX operator becomes layers of the graph."""

from mcusplit.model.frontends.onnx import (
    arithmetic,
    fourier,
    movement,
    products,
    recurrent,
    reductions,
    rounding,
    spatial,
)
from mcusplit.model.frontends.onnx.importer import Converter

CONVERTERS: dict[str, Converter] = {
    **arithmetic.CONVERTERS,
    **movement.CONVERTERS,
    **products.CONVERTERS,
    **reductions.CONVERTERS,
    **dict.fromkeys(("GRU", "LSTM", "RNN"), recurrent.recurrent),
    **dict.fromkeys(("AveragePool", "MaxPool"), spatial.pool),
    "Conv": spatial.conv,
    "ConvTranspose": spatial.conv_transpose,
    "DequantizeLinear": rounding.dequantize,
    "QuantizeLinear": rounding.quantize,
    "Resize": spatial.resize,
    "STFT": fourier.stft,
}
