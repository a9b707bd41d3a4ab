"""TFLM's Signal operators that compute. The front end turns those that only keep samples into others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mcusplit.ir.graph import FLOAT32, INT16, INT32, UINT32, UINT64, Array, DType, Layer, Tensor
from mcusplit.ir.ops import bands
from mcusplit.ir.ops.bands import Bank, Noise, shift_option
from mcusplit.ir.ops.base import Domain, Operation, constant, count_option, require, require_type
from mcusplit.ir.ops.fourier import Fft


@dataclass(frozen=True, eq=False)
class Window(Operation):
    shift: int

    def run(self, *values: Array) -> Sequence[Array]:
        frames = values[0].reshape(-1, values[1].size).astype(INT32)
        return [np.clip(frames * values[1] >> self.shift, -32768, 32767)]


@dataclass(frozen=True, eq=False)
class AutoScale(Operation):
    def run(self, *values: Array) -> Sequence[Array]:
        # In TFLM, -32,768 turns the largest magnitude negative, and the search starts over.
        largest = 0
        for value in values[0].ravel().tolist():
            if value > largest:
                largest = value
            elif -value > largest:
                largest = value if value == -32768 else -value
        bits = 0 if largest <= 0 else 15 - largest.bit_length()
        return [values[0].astype(INT32) << bits, np.array(bits)]


@dataclass(frozen=True, eq=False)
class Transform(Operation):
    fft: Fft

    @property
    def macs(self) -> int:
        return self.output.elements // self.output.shape[-1] * self.fft.products

    def run(self, *values: Array) -> Sequence[Array]:
        rows = values[0].reshape(-1, values[0].shape[-1])
        if self.fft.is_inverse:
            return [self.fft.inverse(rows.reshape(len(rows), -1, 2))]
        return [self.fft.forward(rows)]


@dataclass(frozen=True, eq=False)
class Energy(Operation):
    """TFLM leaves the other bins unwritten. Here they are 0."""

    bins: range

    def run(self, *values: Array) -> Sequence[Array]:
        is_wanted = np.isin(np.arange(self.output.elements), self.bins)
        return [bands.energies(values[0].reshape(-1, 2)) * is_wanted]


@dataclass(frozen=True, eq=False)
class FilterBank(Operation):
    bank: Bank

    def run(self, *values: Array) -> Sequence[Array]:
        return [self.bank.sums(values[0].reshape(1, -1).astype(UINT64))]


@dataclass(frozen=True, eq=False)
class Root(Operation):
    @property
    def domain(self) -> Domain:
        return Domain(self.sources[1], 0, 31)

    def run(self, *values: Array) -> Sequence[Array]:
        return [bands.rounded_roots(values[0]) >> values[1].item()]


@dataclass(frozen=True, eq=False)
class NoiseSubtraction(Operation):
    noise: Noise

    def run(self, *values: Array) -> Sequence[Array]:
        return [self.noise.subtracted(values[0].astype(np.int64), values[1]), values[1]]


@dataclass(frozen=True, eq=False)
class GainControl(Operation):
    gains: Array
    shift: int

    def run(self, *values: Array) -> Sequence[Array]:
        return [bands.against_noise(values[0], values[1], self.gains, self.shift)]


@dataclass(frozen=True, eq=False)
class Logarithm(Operation):
    shift: int
    scale: int

    def run(self, *values: Array) -> Sequence[Array]:
        raised = values[0].astype(np.int64) << self.shift & bands.WORD_MASK
        return [np.minimum(bands.scaled_logarithms(raised, self.scale), 32767)]


def _typed(layer: Layer, inputs: Sequence[DType], outputs: Sequence[DType]) -> list[Tensor]:
    """Its inputs, and then its outputs."""
    tensors = [tensor for tensor in (*layer.inputs, *layer.outputs) if tensor]
    require(
        (len(tensors), len(layer.outputs)) == (len(inputs) + len(outputs), len(outputs)),
        f"needs {len(inputs)} inputs and {len(outputs)} outputs",
    )
    for tensor, dtype in zip(tensors, (*inputs, *outputs), strict=True):
        require_type([tensor], (dtype,))
    return tensors


def _require_vectors(length: int, *tensors: Tensor) -> None:
    for tensor in tensors:
        require(tensor.shape == (length,), f"needs {tensor.name!r} to be a vector of {length}")


def _window(layer: Layer) -> Operation:
    source, weights, output = _typed(layer, (INT16, INT16), (INT16,))
    _require_vectors(weights.elements, weights)
    require(
        weights.elements and source.elements == output.elements,
        "has no window, or an output of another size",
    )
    require(source.elements % weights.elements == 0, "has a window that does not divide its input")
    return Window((source, weights), (output,), shift_option(layer, "shift"))


def _auto_scale(layer: Layer) -> Operation:
    source, output, bits = _typed(layer, (INT16,), (INT16, INT32))
    _require_vectors(source.elements, source, output)
    require(bits.elements == 1, "has more than one count of bits")
    return AutoScale((source,), (output, bits))


def _transform(layer: Layer) -> Operation:
    require(layer.outputs, "has no output")
    dtype = require_type(layer.outputs, (INT16, INT32, FLOAT32))
    source, output = _typed(layer, (dtype,), (dtype,))
    length, is_inverse = count_option(layer, "fft_length"), layer.operator == "SignalIrfft"
    require(length.bit_count() == 1, "has a length that is no power of two")
    fft = Fft.of(dtype, length, divides=dtype != FLOAT32, is_inverse=is_inverse)
    samples, bins = (output, source) if is_inverse else (source, output)
    require(
        samples.shape and bins.shape == (*samples.shape[:-1], length + 2),
        "has a spectrum of another size than its length gives",
    )
    require(
        samples.shape[-1] == length or (samples.shape[-1] < length and not is_inverse),
        "has another number of samples than its length",
    )
    return Transform((source,), (output,), fft)


def _energy(layer: Layer) -> Operation:
    source, output = _typed(layer, (INT16,), (UINT32,))
    _require_vectors(2 * output.elements, source)
    bins = range(count_option(layer, "start_index"), count_option(layer, "end_index"))
    require(bins.stop <= output.elements, "has bins that lie outside its spectrum")
    return Energy((source,), (output,), bins)


def _filter_bank(layer: Layer) -> Operation:
    source, *tables, output = _typed(layer, (UINT32, *[INT16] * 5), (UINT64,))
    falling, rising, *columns = (constant(t, "tables").ravel().astype(int) for t in tables)
    count = count_option(layer, "num_channels", 1)
    _require_vectors(count, output)
    require(all(len(column) > count for column in columns), "has too short a table")
    # The run of bins between two centres is the falling side of one band, and the rising of the next.
    matrix = np.zeros((count + 2, source.elements), np.int64)
    for run, (first_bin, first, width) in enumerate(
        zip(*(x[: count + 1] for x in columns), strict=True)
    ):
        weights = np.stack(
            [x[first:][:width] for x in (falling[: len(rising)], rising[: len(falling)])]
        )
        weights = weights[:, : np.flatnonzero(weights.any(0)).max(initial=-1) + 1]
        require(
            min(first_bin, first, width) >= 0 and first_bin + weights.shape[1] <= source.elements,
            "has bands that lie outside its spectrum",
        )
        matrix[run : run + 2, first_bin:][:, : weights.shape[1]] += weights
    matrix = matrix[1:-1]
    require(matrix.any() and matrix.min() >= 0, "has negative weights, or none")
    return FilterBank((source,), (output,), Bank.of(matrix.astype(np.uint16)))


def _root(layer: Layer) -> Operation:
    source, bits, output = _typed(layer, (UINT64, INT32), (UINT32,))
    _require_vectors(output.elements, source, output)
    require(bits.elements == 1, "has more than one count of bits")
    return Root((source, bits), (output,))


def _noise_subtraction(layer: Layer) -> Operation:
    source, state, *outputs = _typed(layer, (UINT32, UINT32), (UINT32, UINT32))
    _require_vectors(count_option(layer, "num_channels"), source, state, *outputs)
    require(state.is_state, "keeps its estimates in a subgraph")
    return NoiseSubtraction((source, state), tuple(outputs), Noise.of(layer))


def _gain_control(layer: Layer) -> Operation:
    source, estimates, gains, output = _typed(layer, (UINT32, UINT32, INT16), (UINT32,))
    _require_vectors(output.elements, source, estimates, output)
    table, shift = bands.gain_table(gains), shift_option(layer, "snr_shift")
    return GainControl((source, estimates), (output,), table, shift)


def _logarithm(layer: Layer) -> Operation:
    source, output = _typed(layer, (UINT32,), (INT16,))
    _require_vectors(output.elements, source, output)
    shift = shift_option(layer, "input_correction_bits")
    return Logarithm((source,), (output,), shift, count_option(layer, "output_scale"))


SIGNAL_OPERATORS: dict[str, Callable[[Layer], Operation]] = {
    "SignalEnergy": _energy,
    "SignalFftAutoScale": _auto_scale,
    "SignalFilterBank": _filter_bank,
    "SignalFilterBankLog": _logarithm,
    "SignalFilterBankSpectralSubtraction": _noise_subtraction,
    "SignalFilterBankSquareRoot": _root,
    "SignalIrfft": _transform,
    "SignalPCAN": _gain_control,
    "SignalRfft": _transform,
    "SignalWindow": _window,
}
