"""The int8 kernels for Helium, where they are exact for the layer.

The byte layouts here are those that templates/native/helium_dot.j2 and helium_taps.j2 read.
"""

from dataclasses import dataclass

import numpy as np

from mcusplit.compiler.kernels import arguments as takes
from mcusplit.compiler.kernels import layout
from mcusplit.compiler.kernels.arguments import Scratch
from mcusplit.compiler.kernels.declaration import Terms, exceeded
from mcusplit.compiler.kernels.families import dsp
from mcusplit.compiler.kernels.families.portable import elementwise, pooling
from mcusplit.compiler.kernels.family import Family
from mcusplit.compiler.kernels.layout import padded, words
from mcusplit.compiler.kernels.step import Arguments, Call
from mcusplit.compiler.kernels.structs import Routine
from mcusplit.compiler.kernels.windows import Counts, WindowKernel, images_of, window_call
from mcusplit.ir.graph import INT8, Array
from mcusplit.ir.ops import Operation
from mcusplit.ir.ops.binary import Binary
from mcusplit.ir.ops.convolution import Convolution
from mcusplit.ir.ops.finish import Finish
from mcusplit.ir.ops.pooling import Pool

VECTOR_BYTES = 16
VECTOR_WORDS = 4
POINTER_BYTES = 4
# Limits of the routines' immediate offsets, and on their scratch and length.
MAX_CHANNELS = 4095
MAX_DEPTH = 16384
MAX_DEPTHWISE_TAPS = 64
MAX_MULTIPLIER = 17
MAX_AVERAGED_TAPS = 256
# With fewer, the divisions are most of the work, and the portable kernel is faster.
FEWEST_AVERAGED_TAPS = 8
STRAIGHT_STEPS = 15
ROUND_STEPS = 6
_PARAMETERS = (takes.output(), takes.source(), takes.constant("stream"), takes.scratch())


@dataclass(frozen=True)
class _EndingRoutine(Routine):
    zero_point: int
    low: int
    high: int
    signed: bool


@dataclass(frozen=True)
class DotRoutine(_EndingRoutine):
    pixels: int
    lanes: int
    repeats: int
    depth: int
    input_step: int
    channels: int
    block: int
    one_scaling: bool
    straight_steps: int = STRAIGHT_STEPS
    round_steps: int = ROUND_STEPS

    template = "helium_dot"
    parameters = ("mcs_source_t stream", "mcs_source_t inputs", "uint8_t *output")

    @property
    def instructions(self) -> int:
        steps, pixels = -(-self.depth // VECTOR_BYTES), self.pixels
        if steps > STRAIGHT_STEPS:
            steps = (steps - 1) % ROUND_STEPS + 1 + ROUND_STEPS
        return steps * (pixels + self.lanes * (1 + pixels)) + 3 * pixels * self.lanes + 18


@dataclass(frozen=True)
class TapsRoutine(_EndingRoutine):
    taps: int
    channels: int
    multiplier: int
    stride: int
    flat: bool
    stream_bytes: int

    template = "helium_taps"
    parameters = (
        "mcs_source_t stream",
        "const mcs_tap_t *taps",
        "uint8_t *output",
        "mcs_index_t count",
    )

    @property
    def instructions(self) -> int:
        return 11 * self.taps + 48


@dataclass(frozen=True)
class ConvHelium(WindowKernel):
    groups: int
    group_stream_bytes: int
    staged_bytes: int
    two_pixels: DotRoutine | None
    one_pixel: DotRoutine | None

    name = "conv_helium"
    parameters = _PARAMETERS

    @property
    def _line_bytes(self) -> int:
        return self.window.columns.taps * self.window.input_channels

    def own_work(self, counts: Counts) -> Terms:
        staged, lines = self.groups if self.staged_bytes else 0, self.window.rows.taps
        border = staged * counts.border_pixels
        inner = staged * (counts.pixels - counts.border_pixels)
        line_vectors = -(-self._line_bytes // VECTOR_BYTES)
        terms: Terms = {
            "stagings": staged * counts.pixels,
            "lines": inner * lines,
            "vectors": inner * lines * line_vectors,
            "border_lines": border * lines,
            "border_taps": border * counts.taps if line_vectors > 1 else 0,
            "border_vectors": border * lines * line_vectors,
        }
        for routine in filter(None, (self.two_pixels, self.one_pixel)):
            count = counts.rows * self.groups * (counts.width // 2 if routine.pixels == 2 else 1)
            kind = f"{routine.pixels}_by_{routine.lanes}"
            terms[f"tiles_{kind}"] = tiles = count * -(-routine.block // routine.lanes)
            terms[f"steps_{kind}"] = tiles * -(-routine.depth // VECTOR_BYTES)
        return terms

    def further_size_facts(self) -> list[str]:
        facts, rows = super().further_size_facts(), self.window.rows
        if self.staged_bytes:
            facts += exceeded("staged width", self.window.columns.output_size, (1, 2, 3))
            facts += [f"staged {name} padded" for name in self.padded_axes]
            facts += ["staged taller"] if rows.input_size > rows.taps else []
            facts += exceeded("line", self._line_bytes, (16, 32, 48, 64, 96))
        return facts


@dataclass(frozen=True)
class DepthwiseHelium(WindowKernel):
    pass_stream_bytes: int
    pixels: TapsRoutine

    name = "depthwise_helium"
    parameters = _PARAMETERS

    def own_work(self, counts: Counts) -> Terms:
        vectors: float = counts.pixels * -(-counts.inputs // VECTOR_BYTES)
        if self.pixels.flat:
            inner_bytes = (counts.pixels - counts.border_pixels) * counts.inputs
            vectors = counts.border_pixels + counts.rows / 2 + inner_bytes / VECTOR_BYTES
        vectors *= self.pixels.multiplier
        return counts.pointing_work | {"vectors": vectors, "products": vectors * counts.taps}


@dataclass(frozen=True)
class BinaryHelium(elementwise.BinaryKernel):
    name = "binary_helium"


@dataclass(frozen=True)
class PoolHelium(pooling.PoolKernel):
    name = "pool_helium"

    def own_work(self, counts: Counts) -> Terms:
        return counts.work_in_blocks(VECTOR_BYTES if self.takes_maximum else VECTOR_BYTES // 2)


def call(operation: Operation) -> Call | None:
    if not operation.outputs or operation.outputs[0].dtype != INT8:
        return None
    if isinstance(operation, Binary):
        return _binary_call(operation)
    if isinstance(operation, Pool):
        return _pool_call(operation)
    return _convolution_call(operation) if isinstance(operation, Convolution) else None


def _convolution_call(conv: Convolution) -> Call | None:
    if not rounds_exactly(conv.finish) or conv.output_channels > MAX_CHANNELS:
        return None
    if layout.is_depthwise(conv):
        return _depthwise_call(conv)
    return _dot_call(conv) if suits_dot(conv) else None


def _binary_call(binary: Binary) -> Call | None:
    kernel = elementwise.binary_kernel(binary, BinaryHelium)
    is_run = kernel.sizes[-1] > 1 and max(kernel.left.strides[-1], kernel.right.strides[-1]) <= 1
    shifts_right = all((x.shift <= 0).all() for x in (binary.left, binary.right, binary.result))
    suits = binary.function in ("ADD", "SUB", "MUL") and is_run and shifts_right
    return elementwise.binary_call(binary, kernel) if suits else None


def _pool_call(pool: Pool) -> Call | None:
    suits = pool.takes_maximum or FEWEST_AVERAGED_TAPS <= pool.window.taps <= MAX_AVERAGED_TAPS
    return pooling.pool_call(pool, PoolHelium) if suits else None


def rounds_exactly(finish: Finish) -> bool:
    """The routines always shift right, which is harmless only if the product is 0."""
    assert finish.scaling is not None
    return bool(((finish.scaling.shift < 0) | (finish.scaling.multiplier == 0)).all())


def suits_dot(conv: Convolution) -> bool:
    per_group = conv.output_channels // conv.groups
    return VECTOR_WORDS <= per_group <= MAX_CHANNELS and conv.weights[0].size <= MAX_DEPTH


def _constants(conv: Convolution) -> Array:
    """[channel, (bias, multiplier, shift)]. Biases wrap, as the reference's sums do."""
    scaling = conv.finish.scaling
    assert scaling is not None
    columns = np.broadcast_arrays(layout.raw_biases(conv), scaling.multiplier, scaling.shift)
    return np.stack(columns, 1).astype(np.int32)


def _ending(finish: Finish) -> tuple[int, int, int, bool]:
    low, high = int(finish.clamp.low), int(finish.clamp.high)
    return finish.zero_point, low, high, low < finish.zero_point


class DotLayout:
    """What the routine of a convolution or dense layer expects of its stream and scratch."""

    def __init__(self, conv: Convolution, block: int) -> None:
        """The routines compute `block` channels in a call."""
        self._conv, self._block = conv, block
        rows, columns = conv.window.rows, conv.window.columns
        is_run = rows.taps == 1 and (columns.taps == 1 or columns.dilation == conv.groups == 1)
        is_direct = is_run and not conv.window.is_padded
        self.width, depth = columns.output_size, int(conv.weights[0].size)
        self.staged_bytes = 0 if is_direct else depth + -depth % VECTOR_BYTES
        self.depth = self.staged_bytes or depth
        self.scratch_bytes = POINTER_BYTES * rows.taps + self.staged_bytes * min(self.width, 2)
        self.lanes = 2 * VECTOR_WORDS if self.width == 1 and block >= 8 else VECTOR_WORDS
        constants = _constants(conv)
        self._one_scaling = bool((constants[:, 1:] == constants[0, 1:]).all())
        self._own_constants = constants[:, :1] if self._one_scaling else constants
        copies = VECTOR_WORDS if self._one_scaling else 0
        self.opening = words(constants[:1, 1:].repeat(copies, 1), "<i4")[0]

    def tiles(self, firsts: Array) -> Array:
        """[tile, lane]: the channels of the blocks that start at these."""
        # Eight lanes are stored from two vectors, in turns.
        lanes = np.arange(self.lanes).reshape(VECTOR_WORDS, -1).T.ravel()
        starts = np.add.outer(firsts, layout.tile_starts(self._block, self.lanes))
        return np.asarray(np.add.outer(starts.ravel(), lanes))

    def weights(self, filters: Array, tiles: Array) -> Array:
        """[tile, step, lane, byte]"""
        filters = np.pad(filters, [(0, 0), (0, self.depth - filters.shape[1])])
        short = self.depth % VECTOR_BYTES
        filters = np.hstack([padded(filters[:, :short], VECTOR_BYTES), filters[:, short:]])
        return filters[tiles].reshape(*tiles.shape, -1, VECTOR_BYTES).swapaxes(1, 2)

    def constants(self, tiles: Array) -> Array:
        """[tile, word]"""
        vectors = self._own_constants[tiles.reshape(len(tiles), -1, VECTOR_WORDS)]
        return words(vectors.swapaxes(2, 3), "<i4")

    def kernel(self, group_stream_bytes: int) -> ConvHelium:
        conv = self._conv
        return ConvHelium(
            images_of(conv),
            conv.groups,
            group_stream_bytes if conv.groups > 1 else 0,
            self.staged_bytes,
            two_pixels=self._routine(2) if self.width > 1 else None,
            one_pixel=self._routine(1) if self.width % 2 else None,
        )

    def _routine(self, pixels: int) -> DotRoutine:
        conv = self._conv
        input_step = self.staged_bytes or conv.window.columns.stride * conv.input_channels
        return DotRoutine(
            *_ending(conv.finish),
            pixels=pixels,
            lanes=self.lanes,
            repeats=self.width // 2 if pixels == 2 and not self.staged_bytes else 1,
            depth=self.depth,
            input_step=input_step * (pixels - 1),
            channels=conv.output_channels,
            block=self._block,
            one_scaling=self._one_scaling,
        )


def _dot_call(conv: Convolution) -> Call:
    per_group = conv.output_channels // conv.groups
    dot = DotLayout(conv, per_group)
    tiles = dot.tiles(np.arange(conv.groups) * per_group)
    weights = words(dot.weights(layout.filters_of(conv), tiles), "i1")
    groups = np.hstack([weights, dot.constants(tiles)]).reshape(conv.groups, -1)
    stream = np.hstack([np.tile(dot.opening, (conv.groups, 1)), groups])
    arguments: Arguments = {
        "stream": stream.ravel(),
        "scratch": Scratch(dot.scratch_bytes),
    }
    kernel = dot.kernel(stream[0].nbytes)
    return window_call(kernel, conv, arguments)


def _depthwise_call(conv: Convolution) -> Call | None:
    channels, taps, stride = conv.input_channels, conv.window.taps, conv.window.columns.stride
    multiplier, filters = conv.output_channels // channels, layout.filters_of(conv)
    _, most_of_pair = layout.sum_bounds(padded(filters, 2).reshape(len(filters), -1, 2))
    if taps > MAX_DEPTHWISE_TAPS or multiplier > MAX_MULTIPLIER or most_of_pair.max() >= 2**15:
        return None
    is_flat = stride == 1 and channels < VECTOR_BYTES and VECTOR_BYTES % channels == 0
    inputs = np.arange(channels + -channels % VECTOR_BYTES) % channels
    blocks = np.add.outer(np.arange(multiplier), multiplier * inputs).reshape(-1, VECTOR_BYTES)
    constants = _constants(conv)[blocks.reshape(-1, VECTOR_WORDS, 4).swapaxes(1, 2)]
    parts = [
        words(constants[..., 0], "<i4"),
        words(filters[blocks].swapaxes(1, 2), "i1"),
        words(constants[..., 1:].swapaxes(2, 3), "<i4"),
    ]
    if multiplier > 1:
        parts.append(words(np.tile(multiplier * np.arange(VECTOR_BYTES), (len(blocks), 1)), "u1"))
    stream = np.hstack(parts).ravel()
    pass_bytes = stream.nbytes // multiplier
    routine = TapsRoutine(
        *_ending(conv.finish), taps, channels, multiplier, stride, is_flat, pass_bytes
    )
    kernel = DepthwiseHelium(images_of(conv), pass_bytes if multiplier > 1 else 0, routine)
    arguments: Arguments = {
        "stream": stream,
        "scratch": Scratch(POINTER_BYTES * taps + len(inputs)),
    }
    return window_call(kernel, conv, arguments)


FAMILY = Family("helium", (BinaryHelium, ConvHelium, DepthwiseHelium, PoolHelium), call, dsp.FAMILY)
