"""Writes a front end as layers."""

import math
from dataclasses import replace

import numpy as np

from mcusplit.base.errors import InputError
from mcusplit.ir.graph import FLOAT32, INT16, INT32, Array, Graph, Quantization, Tensor
from mcusplit.ir.graph.sketch import Sketch
from mcusplit.ir.ops import spectrum
from mcusplit.ir.ops.bands import Bank
from mcusplit.ir.ops.features import FEATURES
from mcusplit.ir.ops.registry import interpret_each
from mcusplit.model.samples.front_end import FrontEnd
from mcusplit.model.samples.sound import FULL_SCALE
from mcusplit.model.streaming.filters import cosine_matrix, mel_matrix, window_of
from mcusplit.model.streaming.micro import add_micro_spectrum

SIGNAL_NAME = "signal"
USUAL_OFFSET, USUAL_FLOOR = 1e-6, 1e-10
_PEAKS = {"no": spectrum.NO_PEAK, "max": spectrum.SIGNED_PEAK, "abs": spectrum.ABSOLUTE_PEAK}


def _scaled(scale: float) -> Quantization:
    return Quantization(np.array([scale], FLOAT32), np.zeros(1, np.int64))


def front_end_graph(
    settings: FrontEnd, samples: int, output: Tensor, lines: Array, *, keeps_noise: bool
) -> Graph:
    """`output` is [frames, axes, features]. `lines` has a gain and offset for each axis and feature."""
    sketch, frames = Sketch("front_end"), output.shape[0]
    unit = _scaled(settings.range / FULL_SCALE)
    signal = Tensor(SIGNAL_NAME, (1, samples, settings.axes), INT16, unit)
    options: dict[str, float | bool] = {}
    if settings.kind == "waveform":
        bands, gain = _add_waveform(sketch, signal, output, settings.gain, lines), settings.gain
    elif settings.kind == "micro":
        bands = add_micro_spectrum(sketch, signal, settings, frames, keeps_noise=keeps_noise)
        gain = 1 / settings.divisor
    else:
        bands, gain = _add_spectrum(sketch, signal, settings, output, lines), 1
        if settings.log == "db":
            # Both libraries' MFCC take whatever they are given for a power.
            gain = (10 if settings.kind == "mfcc" else 20 / settings.power) / math.log(10)
            options = {"range": settings.top_db / gain, "is_relative": settings.ref == "max"}
    if bands is not output:
        pairs = (lines * [gain, 1]).reshape(-1, 2)
        inputs = [
            bands,
            sketch.constant((pairs[0] if (pairs == pairs[0]).all() else pairs).ravel(), FLOAT32),
        ]
        if settings.coefficients and settings.bands:
            matrix = cosine_matrix(settings, settings.coefficients, settings.bands)
            inputs.append(sketch.constant(matrix.ravel(), FLOAT32))
        sketch.add(FEATURES, inputs, output, **options)
    graph = Graph("front_end", tuple(sketch.layers), (signal,), (output,))
    for layer, problem in interpret_each(graph)[1].items():
        raise InputError(f"The front end's {layer.operator} {problem}. Check its settings.")
    return graph


def _add_waveform(
    sketch: Sketch, signal: Tensor, output: Tensor, gain: float, lines: Array
) -> Tensor:
    """A model that takes 16 bits with no scale gets them as they are."""
    is_plain = gain == 1 and (lines == (1, 0)).all()
    if output.dtype == INT16 and not output.quantization:
        if not is_plain:
            raise InputError(
                "This model takes samples as they are. Leave out gain, --mean and --scale."
            )
        return sketch.rename(signal, output)
    real = output if is_plain and output.dtype == FLOAT32 else sketch.tensor(output.shape, FLOAT32)
    return sketch.add("DEQUANTIZE", [sketch.reshape(signal, output.shape)], real)


def _add_spectrum(
    sketch: Sketch, signal: Tensor, settings: FrontEnd, output: Tensor, lines: Array
) -> Tensor:
    assert settings.frame and settings.fft  # noqa: PT018
    window = window_of(settings, settings.frame) * settings.gain
    inputs = [signal, sketch.constant(window, FLOAT32)]
    largest = (
        float(window.sum() * (settings.range if settings.peak == "no" else 1)) ** settings.power
    )
    if settings.bands:
        matrix = mel_matrix(settings, settings.bands, settings.fft)
        if not matrix.any():
            raise InputError("No bin lies between the front end's low and high. Widen them.")
        bank, largest = Bank.of(matrix), largest * matrix.sum(1).max()
        inputs += [sketch.constant(bank.spans.ravel()), sketch.constant(bank.weights, FLOAT32)]
    bands = sketch.tensor((*output.shape[:2], settings.bands or output.shape[2]), FLOAT32)
    if settings.arithmetic == "fixed":
        unit = (
            spectrum.LOGARITHM_STEP
            if settings.log != "no"
            else _linear_unit(largest, output, lines)
        )
        bands = replace(bands, dtype=INT32, quantization=_scaled(unit))
    # librosa and torchaudio put a short window in the middle of the transform.
    inset = 0 if settings.library == "tf" else (settings.fft - settings.frame) // 2
    is_centred = settings.pad in ("zeros", "reflect")
    return sketch.add(
        spectrum.SPECTRUM,
        inputs,
        bands,
        fft=settings.fft,
        step=settings.step,
        before=(settings.frame if settings.library == "tf" else settings.fft) // 2 * is_centred
        - inset,
        reflects=settings.pad == "reflect",
        peak=_PEAKS[settings.peak],
        power=settings.power,
        **_logarithm(settings),
    )


def _linear_unit(largest: float, output: Tensor, lines: Array) -> float:
    """Of bands in 31 bits: they reach as far as they can go, or as the model's input does."""
    if output.quantization:
        gains, offsets = abs(lines.reshape(-1, 2).T)
        largest = min(largest, float(((output.scale * 65536 + offsets) / gains).max()))
    return largest / 2**31


def _logarithm(settings: FrontEnd) -> dict[str, float | bool]:
    if settings.log == "no":
        return {}
    offset, floor = settings.offset, settings.floor
    if offset is None and floor is None and settings.log == "natural":
        offset = USUAL_OFFSET
    elif floor is None and not offset:
        is_amplitude = settings.library == "librosa" and settings.kind != "mfcc"
        floor = USUAL_FLOOR ** (settings.power / 2 if is_amplitude else 1)
    return {"takes_logarithm": True, "offset": offset or 0.0, "floor": floor or 0.0}
