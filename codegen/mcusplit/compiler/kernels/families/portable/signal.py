"""The kernel for TFLM's Signal operators."""

from dataclasses import dataclass
from typing import Any

from mcusplit.compiler.kernels import arguments as takes
from mcusplit.compiler.kernels.arguments import Parameter, Role, Space
from mcusplit.compiler.kernels.declaration import Kernel, Terms
from mcusplit.compiler.kernels.families.portable.dispatch import calls
from mcusplit.compiler.kernels.families.portable.movement import move_call
from mcusplit.compiler.kernels.step import Call
from mcusplit.compiler.kernels.structs import Operand, plain_number
from mcusplit.ir.graph import Array, Tensor
from mcusplit.ir.ops import signal
from mcusplit.ir.ops.bands import LOGARITHM_BOWS, Noise
from mcusplit.ir.ops.fourier import Fft
from mcusplit.ir.ops.movement import Move
from mcusplit.ir.ops.view import View

ESTIMATES = Parameter("estimates", Role.UPDATES, Space.STATE, is_optional=True)


def transform_work(fft: Fft, rows: int) -> Terms:
    odd = [radix for radix in fft.radices if radix % 2]
    return {
        "points": rows * fft.points,
        "fours": rows * fft.points * fft.radices.count(4),
        "twos": rows * fft.points * fft.radices.count(2),
        "odds": rows * fft.points * len(odd),
        "odd products": rows * fft.points * sum(radix - 1 for radix in odd),
    }


@dataclass(frozen=True)
class SignalKernel(Kernel):
    stage: str
    input: Operand
    other: Operand | None
    length: int
    first_bin: int = plain_number()
    end_bin: int = plain_number()
    shift: int = plain_number()
    scale: int = plain_number()
    fft: Fft | None = None
    noise: Noise | None = None

    name = "signal"
    parameters = (
        takes.output(),
        takes.source(),
        Parameter("other", Role.READS, takes.source().spaces, is_optional=True),
        takes.constant("table", is_optional=True),
        takes.constant("places", is_optional=True),
        ESTIMATES,
    )

    def work(self, rows: int) -> Terms:
        if self.fft:
            return {"calls": 1, **transform_work(self.fft, rows)}
        return {"calls": 1, self.stage: rows * self.length, "bins": self.end_bin - self.first_bin}


def _call(
    stage: str,
    output: Tensor,
    source: Tensor,
    other: Tensor | None = None,
    *,
    length: int = 0,
    rows: int = 1,
    tables: tuple[Array | None, Array | None] = (None, None),
    estimates: Tensor | None = None,
    **members: Any,
) -> Call:
    operands = Operand.of(source), Operand.of(other) if other else None
    kernel = SignalKernel(stage, *operands, length or output.elements, **members)
    arguments = (output, source, other, *tables, estimates)
    return Call(
        kernel, rows, {x.name: a for x, a in zip(kernel.parameters, arguments, strict=True)}
    )


@calls.register
def _(layer: signal.Window) -> list[Call]:
    length = layer.sources[1].elements
    rows = layer.output.elements // length
    source, weights = layer.sources
    return [
        _call("WINDOW", layer.output, source, weights, length=length, rows=rows, shift=layer.shift)
    ]


@calls.register
def _(layer: signal.AutoScale) -> list[Call]:
    (source,), (output, bits) = layer.sources, layer.outputs
    return [
        _call("HEADROOM", bits, source, length=source.elements),
        _call("RAISE", output, source, bits),
    ]


@calls.register
def _(layer: signal.Transform) -> list[Call]:
    (source,), fft = layer.sources, layer.fft
    length, tables = source.shape[-1], (fft.twiddles, fft.places)
    rows = source.elements // length
    return [
        _call("TRANSFORM", layer.output, source, length=length, rows=rows, tables=tables, fft=fft)
    ]


@calls.register
def _(layer: signal.Energy) -> list[Call]:
    first, end = layer.bins.start, max(layer.bins.start, layer.bins.stop)
    return [_call("ENERGY", layer.output, layer.sources[0], first_bin=first, end_bin=end)]


@calls.register
def _(layer: signal.FilterBank) -> list[Call]:
    tables, taps = (layer.bank.weights, layer.bank.spans), layer.bank.weights.size
    return [_call("FILTER_BANK", layer.output, layer.sources[0], tables=tables, end_bin=taps)]


@calls.register
def _(layer: signal.Root) -> list[Call]:
    return [_call("ROOT", layer.output, layer.sources[0], layer.sources[1])]


@calls.register
def _(layer: signal.NoiseSubtraction) -> list[Call]:
    (source, state), (output, estimates) = layer.sources, layer.outputs
    return [
        _call("SUBTRACT_NOISE", output, source, estimates=state, noise=layer.noise),
        move_call(Move(View.of(state), View.of(estimates))),
    ]


@calls.register
def _(layer: signal.GainControl) -> list[Call]:
    (source, estimates), tables = layer.sources, (layer.gains, None)
    return [
        _call("CONTROL_GAIN", layer.output, source, estimates, tables=tables, shift=layer.shift)
    ]


@calls.register
def _(layer: signal.Logarithm) -> list[Call]:
    (source,), tables = layer.sources, (LOGARITHM_BOWS, None)
    return [
        _call(
            "LOGARITHM", layer.output, source, tables=tables, shift=layer.shift, scale=layer.scale
        )
    ]


KERNELS = (SignalKernel,)
