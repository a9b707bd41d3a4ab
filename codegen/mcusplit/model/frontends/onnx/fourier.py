"""ONNX's short-time Fourier transform."""

import numpy as np

from mcusplit.ir.graph import FLOAT32
from mcusplit.ir.ops.base import require
from mcusplit.ir.ops.spectrum import COMPLEX, SPECTRUM
from mcusplit.model.frontends.onnx.importer import Importer, Node, Value, in_order


def stft(importer: Importer, node: Node) -> Value:
    signal, shape = importer.ordered(node.inputs[0]), importer.output_shape(node)
    require(node.settings.get("onesided", 1), "keeps both sides of its spectrum")
    require(signal.elements == signal.shape[1], "has a batch, or a complex signal")
    window, length = importer.array(node, 2, "a window"), importer.array(node, 3, "a length")
    length = (
        int(np.ravel(length)[0])
        if length is not None
        else np.size(window)
        if window is not None
        else signal.elements
    )
    window = np.ones(length) if window is None else window
    require(np.size(window) == length, "has a window of another length than its frames")
    sketch, step = importer.sketch(), int(np.ravel(importer.array(node, 1, "a step"))[0])
    bins = sketch.tensor((shape[1], 1, 2 * shape[2]), FLOAT32)
    inputs = [signal, sketch.constant(window, FLOAT32)]
    sketch.add(SPECTRUM, inputs, bins, fft=length, step=step, before=0, power=COMPLEX)
    return Value(sketch.reshape(bins, shape), in_order(len(shape)))
