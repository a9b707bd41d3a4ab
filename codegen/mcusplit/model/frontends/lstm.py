"""A plain LSTM as TFLite's own operator, which keeps its cell in 16 bits and has tuned kernels."""

from dataclasses import replace

import numpy as np

from mcusplit.ir.graph import FLOAT32, Array, Layer, Options, Tensor
from mcusplit.ir.graph.sketch import Sketch

_TANH = 4


def add_lstm(sketch: Sketch, source: Tensor, fresh: Array, recalled: Array, bias: Array) -> Tensor:
    """The source is [batch, step, depth]. The weights have a row for each unit of the gates input,
    forget, cell and output."""
    (batches, steps, _), units = source.shape, recalled.shape[1]
    weights, biases = (
        [sketch.constant(gate, FLOAT32) for whole in each for gate in np.split(whole, 4)]
        for each in ((fresh, recalled), (bias,))
    )
    states = [replace(sketch.tensor((batches, units), FLOAT32), is_state=True) for _ in range(2)]
    inputs = (source, *weights, *[None] * 3, *biases, None, None, *states, *[None] * 4)
    options = Options("UnidirectionalSequenceLSTMOptions", {"fused_activation_function": _TANH})
    output = sketch.tensor((batches, steps, units), FLOAT32)
    sketch.layers.append(Layer(0, "UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, (output,), options))
    return output
