"""Small layers with known answers, which `init` runs since no chip has run these kernels."""

import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from mcusplit.compiler.kernels.families.pie.routines import VectorRoutine
from mcusplit.compiler.kernels.family import KnownAnswer
from mcusplit.compiler.kernels.step import Call, Step
from mcusplit.ir.graph import INT8, Array, Layer, Quantization, Tensor
from mcusplit.ir.ops import Operation
from mcusplit.ir.ops.base import Clamp
from mcusplit.ir.ops.binary import binary
from mcusplit.ir.ops.convolution import Convolution
from mcusplit.ir.ops.finish import Finish
from mcusplit.ir.ops.fixedpoint import Scaling
from mcusplit.ir.ops.pooling import Pool
from mcusplit.ir.ops.window import Axis, Window

_CLAMP = Clamp(-100, 100)
_LAYER = Layer(0, "CHECK", (), ())


def _values(*shape: int) -> Array:
    """Not from NumPy's generators, so that every version writes the same project."""
    counts = np.arange(1, 1 + int(np.prod(shape)))
    return np.asarray(counts * (counts + shape[-1]) * 7919 % 251 - 125, INT8).reshape(shape)


def _tensor(*shape: int, scale: float = 1, is_given: bool = False) -> Tensor:
    quantization = Quantization(np.array([scale], np.float32), np.array([3]))
    return Tensor("check", shape, INT8, quantization, _values(*shape) if is_given else None)


def _window(width: int, taps: int) -> Window:
    return Window(1, Axis(1, 1), Axis(width + taps - 1, width, taps))


def _convolution(width: int, taps: int, inputs: int, outputs: int, groups: int = 1) -> Convolution:
    weights, window = _values(outputs, 1, taps, inputs // groups), _window(width, taps)
    scaling = Scaling.of(np.linspace(0.008, 0.012, outputs) / weights[0].size ** 0.5)
    finish = Finish(_values(outputs).astype(np.int32), scaling, 3, _CLAMP)
    source, output = _tensor(*window.input_shape(inputs), is_given=True), _tensor(width, outputs)
    return Convolution((source,), (output,), window, weights, groups, finish)


def _pool(*, takes_maximum: bool) -> Pool:
    source, output = _tensor(1, 1, 4, 16, is_given=True), _tensor(1, 1, 1, 16)
    return Pool((source,), (output,), _window(1, 4), takes_maximum, _CLAMP)


def _binary(operator: str, right_count: int, scale: float) -> Operation:
    sources = _tensor(16, is_given=True), _tensor(right_count, is_given=True)
    return binary(Layer(0, operator, sources, (_tensor(16, scale=scale),)))


@functools.cache
def _candidates(call: Callable[[Operation], Call | None]) -> list[KnownAnswer]:
    found = []
    for operation in (
        _convolution(2, 1, 80, 16),
        _convolution(2, 3, 3, 12),
        _convolution(1, 3, 24, 24, 24),
        _convolution(1, 1, 40, 4),
        _pool(takes_maximum=True),
        _pool(takes_maximum=False),
        _binary("ADD", 16, 2),
        _binary("MUL", 1, 100),
    ):
        own = call(operation)
        assert own is not None
        (answer,) = operation.run(*(np.asarray(x.data) for x in operation.sources))
        found.append(KnownAnswer.of(own.for_layer(_LAYER), answer))
    return found


def vector_mnemonics(steps: Sequence[Step]) -> set[str]:
    routines = (x for step in steps for x in step.kernel.routines if isinstance(x, VectorRoutine))
    return {mnemonic for routine in routines for mnemonic in routine.listing.mnemonics}


def known_answers(
    call: Callable[[Operation], Call | None], steps: Sequence[Step]
) -> Iterator[KnownAnswer]:
    """A few that between them run every vector instruction that the steps do."""
    unchecked = vector_mnemonics(steps)
    while unchecked:
        gains = {x: unchecked & vector_mnemonics([x.step]) for x in _candidates(call)}
        yield (best := max(gains, key=lambda each: len(gains[each])))
        assert gains[best], unchecked
        unchecked -= gains[best]
