"""Calls to the int8 kernels for Helium, where they are exact for the layer.

The byte layouts here are those that templates/native/helium_dot.j2 and helium_taps.j2 read.
"""

from dataclasses import replace

import numpy as np

from mcusplit.compiler.kernels import describe, layout, portable
from mcusplit.compiler.kernels.layout import INSTRUCTION_BYTES, padded, words
from mcusplit.compiler.kernels.step import Arguments, Call, Fields, Routine, Scratch, fields
from mcusplit.ir.graph import Array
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


def convolution_call(conv: Convolution) -> Call | None:
    if not rounds_exactly(conv.finish) or conv.output_channels > MAX_CHANNELS:
        return None
    if layout.is_depthwise(conv):
        return _depthwise_call(conv)
    return _dot_call(conv) if suits_dot(conv) else None


def binary_call(binary: Binary) -> Call | None:
    (call,), scalings = portable.calls(binary), (binary.left, binary.right, binary.result)
    members = call.description.members()
    is_run = members["sizes.5"] > 1 and all(
        members[f"{x}.strides.5"] <= 1 for x in ("left", "right")
    )
    shifts_right = all((scaling.shift <= 0).all() for scaling in scalings)
    suits = binary.function in ("ADD", "SUB", "MUL") and is_run and shifts_right
    return replace(call, name="binary_helium") if suits else None


def pool_call(pool: Pool) -> Call | None:
    suits = pool.takes_maximum or FEWEST_AVERAGED_TAPS <= pool.window.taps <= MAX_AVERAGED_TAPS
    return replace(portable.calls(pool)[0], name="pool_helium") if suits else None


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


def _ending(finish: Finish) -> dict[str, int]:
    return {
        "zero_point": finish.zero_point,
        "low": int(finish.clamp.low),
        "high": int(finish.clamp.high),
        "signed": finish.clamp.low < finish.zero_point,
    }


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
        self.opening = words(constants[:1, 1:].repeat(VECTOR_WORDS * self._one_scaling, 1), "<i4")[
            0
        ]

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

    def describe(self, group_stream_bytes: int = 0) -> Fields:
        conv = self._conv
        return fields(
            window=describe.window(conv.window, conv.sources[0], conv.output),
            groups=conv.groups,
            group_stream_bytes=group_stream_bytes * (conv.groups > 1),
            staged_bytes=self.staged_bytes,
            two_pixels=self._routine(2) if self.width > 1 else None,
            one_pixel=self._routine(1) if self.width % 2 else None,
        )

    def _routine(self, pixels: int) -> Routine:
        conv = self._conv
        input_step = self.staged_bytes or conv.window.columns.stride * conv.input_channels
        settings = {
            "pixels": pixels,
            "lanes": self.lanes,
            "repeats": self.width // 2 if pixels == 2 and not self.staged_bytes else 1,
            "depth": self.depth,
            "input_step": input_step * (pixels - 1),
            "channels": conv.output_channels,
            "block": self._block,
            "one_scaling": self._one_scaling,
            "straight_steps": STRAIGHT_STEPS,
            "round_steps": ROUND_STEPS,
            **_ending(conv.finish),
        }
        steps = -(-self.depth // VECTOR_BYTES)
        if steps > STRAIGHT_STEPS:
            steps = (steps - 1) % ROUND_STEPS + 1 + ROUND_STEPS
        instructions = steps * (pixels + self.lanes * (1 + pixels)) + 3 * pixels * self.lanes + 18
        parameters = ("mcs_source_t stream", "mcs_source_t inputs", "uint8_t *output")
        return Routine(
            "helium_dot", tuple(settings.items()), parameters, instructions * INSTRUCTION_BYTES
        )


def _dot_call(conv: Convolution) -> Call:
    per_group = conv.output_channels // conv.groups
    dot = DotLayout(conv, per_group)
    tiles = dot.tiles(np.arange(conv.groups) * per_group)
    weights = words(dot.weights(layout.filters_of(conv), tiles), "i1")
    groups = np.hstack([weights, dot.constants(tiles)]).reshape(conv.groups, -1)
    stream = np.hstack([np.tile(dot.opening, (conv.groups, 1)), groups])
    arguments: Arguments = {
        "input": conv.sources[0],
        "stream": stream.ravel(),
        "scratch": Scratch(dot.scratch_bytes),
    }
    description = dot.describe(stream[0].nbytes)
    return Call("conv_helium", description, conv.window.output_rows, conv.output, arguments)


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
    settings = {
        "taps": taps,
        "channels": channels,
        "multiplier": multiplier,
        "stride": stride,
        "flat": is_flat,
        "stream_bytes": stream.nbytes // multiplier,
        **_ending(conv.finish),
    }
    routine = Routine(
        "helium_taps",
        tuple(settings.items()),
        ("mcs_source_t stream", "const mcs_tap_t *taps", "uint8_t *output", "mcs_index_t count"),
        (11 * taps + 48) * INSTRUCTION_BYTES,
    )
    description = fields(
        window=describe.window(conv.window, conv.sources[0], conv.output),
        pass_stream_bytes=stream.nbytes // multiplier * (multiplier > 1),
        pixels=routine,
    )
    arguments: Arguments = {
        "input": conv.sources[0],
        "stream": stream,
        "scratch": Scratch(POINTER_BYTES * taps + len(inputs)),
    }
    return Call("depthwise_helium", description, conv.window.output_rows, conv.output, arguments)
