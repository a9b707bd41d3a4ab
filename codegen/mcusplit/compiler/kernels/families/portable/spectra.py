"""The kernels of signal front ends."""

from dataclasses import dataclass

import numpy as np

from mcusplit.compiler.kernels import arguments as takes
from mcusplit.compiler.kernels.arguments import WORD_BYTES, Parameter, Role, Scratch, Space
from mcusplit.compiler.kernels.declaration import Kernel, Terms
from mcusplit.compiler.kernels.families.portable.dispatch import calls
from mcusplit.compiler.kernels.families.portable.signal import ESTIMATES, transform_work
from mcusplit.compiler.kernels.step import Arguments, Call
from mcusplit.compiler.kernels.structs import Bounds, Operand, outside_the_struct, plain_number
from mcusplit.ir.graph import FLOAT32
from mcusplit.ir.ops import spectrum
from mcusplit.ir.ops.bands import LOGARITHM_BOWS, Noise
from mcusplit.ir.ops.base import Clamp
from mcusplit.ir.ops.features import Features
from mcusplit.ir.ops.fourier import Fft
from mcusplit.ir.ops.micro_spectrum import MicroSpectrum, correction_bits

_CARRIED = Parameter("scratch", Role.ADDS_UP_IN, Space.ARENA)
_TRANSFORM = (
    takes.output(),
    takes.source(),
    *map(takes.constant, ("window", "twiddles", "places")),
)


def _optional(*names: str) -> list[Parameter]:
    return [takes.constant(name, is_optional=True) for name in names]


@dataclass(frozen=True)
class SpectrumKernel(Kernel):
    input: Operand
    samples: int
    axes: int
    frame: int
    step: int
    before: int
    is_padded: bool
    reflects: bool
    divides_by_peak: bool
    peak_has_sign: bool
    fft: Fft
    power: int
    first_bin: int
    end_bin: int
    bands: int
    has_weights: bool
    takes_logarithm: bool
    offset: float
    floor: float
    fixed_offset: int = plain_number()
    fixed_floor: int = plain_number()
    fixed_unit: int = plain_number()
    taps: int = outside_the_struct()

    name = "spectrum"
    parameters = (*_TRANSFORM, *_optional("spans", "weights", "curves"), _CARRIED)

    def variant_words(self) -> list[str]:
        return [f"power {self.power}"]

    def work(self, rows: int) -> Terms:
        return {
            "calls": 1,
            "peak": self.samples * self.axes * self.divides_by_peak,
            "samples": rows * self.frame,
            "padded": rows * self.frame * self.is_padded,
            **transform_work(self.fft, rows),
            "bins": rows * (self.end_bin - self.first_bin),
            "taps": rows * self.taps,
            "bands": rows * self.bands * self.has_weights,
            "logarithms": rows * self.bands * self.takes_logarithm,
        }


@calls.register
def _(layer: spectrum.Spectrum) -> list[Call]:
    framing, fft, is_fixed = layer.framing, layer.fft, layer.fft.type != FLOAT32
    bank = layer.fixed_bank if is_fixed else layer.bank
    bins = bank.bins if bank else range(fft.points + 1)
    kernel = SpectrumKernel(
        Operand.of(layer.sources[0]),
        framing.samples,
        framing.axes,
        framing.frame,
        framing.step,
        framing.before,
        framing.is_padded,
        framing.is_padded and framing.reflects,
        layer.peak != spectrum.NO_PEAK,
        layer.peak == spectrum.SIGNED_PEAK,
        fft,
        layer.power,
        bins.start,
        bins.stop,
        layer.output.shape[2],
        bank is not None,
        layer.takes_logarithm,
        layer.offset,
        layer.floor,
        spectrum.fixed_logarithm_of(layer.offset) if is_fixed else 0,
        spectrum.fixed_logarithm_of(layer.floor) if is_fixed else 0,
        layer.fixed_unit if is_fixed else 0,
        bank.weights.size if bank else 0,
    )
    words = 1 if layer.power == spectrum.COMPLEX else 2 * (fft.points + 1) + 1
    arguments: Arguments = {
        "output": layer.output,
        "input": layer.sources[0],
        "window": layer.fixed_window if is_fixed else layer.window,
        "twiddles": fft.twiddles,
        "places": fft.places,
        "spans": bank.spans if bank else None,
        "weights": bank.weights if bank else None,
        "curves": spectrum.CURVES if is_fixed else None,
        "scratch": Scratch(WORD_BYTES * words),
    }
    return [Call(kernel, framing.frames * framing.axes, arguments)]


@dataclass(frozen=True)
class MicroSpectrumKernel(Kernel):
    input: Operand
    frame: int
    step: int
    bands: int
    first_bin: int
    end_bin: int
    fft: Fft
    noise: Noise
    keeps_noise: bool
    controls_gain: bool
    gain_shift: int = plain_number()
    raising_bits: int = plain_number()
    lowering_bits: int = plain_number()
    scale: int = plain_number()

    name = "micro_spectrum"
    parameters = (
        *_TRANSFORM,
        *map(takes.constant, ("spans", "weights")),
        *_optional("gains", "bows"),
        ESTIMATES,
        _CARRIED,
    )

    def work(self, rows: int) -> Terms:
        return {
            "calls": 1,
            "samples": rows * self.frame,
            **transform_work(self.fft, rows),
            "bins": rows * (self.end_bin - self.first_bin),
            "bands": rows * self.bands,
        }


@calls.register
def _(layer: MicroSpectrum) -> list[Call]:
    (source, *state), fft, bank = layer.sources, layer.fft, layer.bank
    frames, _, bands = layer.output.shape
    correction = correction_bits(2 * fft.points)
    kernel = MicroSpectrumKernel(
        Operand.of(source),
        layer.window.size,
        layer.step,
        bands,
        bank.bins.start,
        bank.bins.stop,
        fft,
        layer.noise,
        bool(state),
        layer.gains is not None,
        layer.gain_shift,
        max(correction, 0),
        max(-correction, 0),
        layer.scale,
    )
    arguments: Arguments = {
        "output": layer.output,
        "input": source,
        "window": layer.window,
        "twiddles": fft.twiddles,
        "places": fft.places,
        "spans": bank.spans,
        "weights": bank.weights.astype(np.uint16),
        "gains": layer.gains,
        "bows": LOGARITHM_BOWS if layer.scale else None,
        "estimates": state[0] if state else None,
        "scratch": Scratch(WORD_BYTES * (fft.points + 1 + (0 if state else bands))),
    }
    return [Call(kernel, frames, arguments)]


@dataclass(frozen=True)
class FeaturesKernel(Kernel):
    input: Operand
    output: Operand
    rows: int
    bands: int
    results: int
    line_rows: int
    has_matrix: bool
    has_range: bool
    is_relative: bool
    range: int = plain_number()
    real_range: float = 0
    shift: int = plain_number()
    clamp: Bounds | None = None

    name = "features"
    parameters = (
        takes.output(),
        takes.source(),
        *_optional("matrix"),
        takes.constant("lines"),
        _CARRIED,
    )

    def work(self, rows: int) -> Terms:
        reads = rows * self.results * (self.bands if self.has_matrix else 1)
        looks_at_clip = self.has_range or self.is_relative
        return {
            "calls": 1,
            "rows": rows,
            "outputs": rows * self.results,
            "products": reads * self.has_matrix,
            "limited": reads * looks_at_clip,
            "peak": rows * self.bands * looks_at_clip,
        }


@calls.register
def _(layer: Features) -> list[Call]:
    (source,), output = layer.sources, layer.output
    (frames, axes, bands), results, is_real = source.shape, output.shape[2], source.dtype == FLOAT32
    kernel = FeaturesKernel(
        Operand.of(source),
        Operand(output.dtype),
        frames * axes,
        bands,
        results,
        len(layer.lines) // results,
        layer.matrix is not None,
        layer.range > 0,
        layer.is_relative,
        0 if is_real else int(layer.range),
        layer.range if is_real else 0,
        layer.shift,
        None if output.dtype == FLOAT32 else Bounds.of(Clamp.of(output)),
    )
    arguments: Arguments = {
        "output": output,
        "input": source,
        "matrix": layer.matrix,
        "lines": layer.lines,
        "scratch": Scratch(WORD_BYTES),
    }
    return [Call(kernel, frames * axes, arguments)]


KERNELS = (FeaturesKernel, MicroSpectrumKernel, SpectrumKernel)
