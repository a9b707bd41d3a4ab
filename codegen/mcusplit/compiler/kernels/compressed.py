"""Calls to the kernels that expand a few filters at a time from indices and tables."""

import numpy as np

from mcusplit.compiler.kernels import describe, dsp
from mcusplit.compiler.kernels.folded import Sums, fold_finish
from mcusplit.compiler.kernels.portable import MAX_BLOCK_CHANNELS
from mcusplit.compiler.kernels.step import Arguments, Call, Fields, Scratch, fields
from mcusplit.ir.graph import Array
from mcusplit.ir.graph.lut import Lut, pack_indices
from mcusplit.ir.ops import Operation
from mcusplit.ir.ops.convolution import Convolution
from mcusplit.model.compression.lossy import is_stored_compressed

MAX_DSP_BLOCK_CHANNELS = 16
# A tuned kernel gathers its inputs again for each block, so blocks grow with the layer's tensors.
SCRATCH_SHARE = 1.25


def compressed_call(operation: Operation, bits: int, kernels: str) -> Call | None:
    """None where the plain form is as small, or has too few filters to take in turns."""
    if not is_stored_compressed(operation):
        return None
    filters = operation.weights.reshape(operation.output_channels, -1)
    lut = Lut.of(filters, None)
    if lut.bits_needed > bits:
        lut = Lut.of(filters, 0)
    if lut.bits_needed > bits or lut.size_bytes(lut.bits_needed) >= filters.nbytes:
        return None
    has_dsp = kernels in ("dsp", "helium")
    return (_dsp_call(operation, lut) if has_dsp else None) or _portable_call(operation, lut)


def _describe(lut: Lut) -> Fields:
    return fields(bits=lut.bits_needed, table_stride=lut.tables.shape[1] * (len(lut.tables) > 1))


def _packed(parts: list[Array], lut: Lut) -> Array:
    """Each part starts on a byte."""
    return np.frombuffer(b"".join(pack_indices(part, lut.bits_needed) for part in parts), np.uint8)


def _portable_call(conv: Convolution, lut: Lut) -> Call:
    channels = conv.output_channels
    block = min(MAX_BLOCK_CHANNELS, channels // 2)
    finish, biases, scalings = describe.finish(conv.finish)
    window = describe.window(conv.window, conv.sources[0], conv.output)
    description = fields(
        conv=fields(window=window, groups=1, block=block, finish=finish),
        lut=_describe(lut),
        blocks=-(-channels // block),
    )
    arguments: Arguments = {
        "input": conv.sources[0],
        "indices": _packed([lut.indices[i : i + block].T for i in range(0, channels, block)], lut),
        "tables": lut.tables.ravel(),
        "biases": biases,
        "scalings": scalings,
        "scratch": Scratch(block * conv.weights[0].nbytes),
    }
    return Call("conv_lut", description, conv.window.output_rows, conv.output, arguments)


def _dsp_call(conv: Convolution, lut: Lut) -> Call | None:
    finish = fold_finish(conv.finish, Sums.of(conv)) if dsp.suits_dot(conv) else None
    if finish is None:
        return None
    layout, channels = dsp.DotLayout(conv, finish), conv.output_channels
    pixels = conv.output.elements // channels
    room_bytes = (
        SCRATCH_SHARE * (conv.sources[0].size_bytes + conv.output.size_bytes) * (pixels > 2)
    )
    most = int(max(2, min(MAX_DSP_BLOCK_CHANNELS, channels // 2, room_bytes // layout.depth)))
    # The last block overlaps the one before it, so that one routine serves them all.
    block = min(range(2, most + 1, 2), key=lambda size: -(-channels // size) * (size + 2))
    starts = np.minimum(np.arange(0, channels, block), channels - block)
    indices = layout.ordered(lut.indices)
    own_words = layout.own_constants.shape[1]
    description = fields(
        conv=layout.describe(block),
        lut=_describe(lut),
        blocks=len(starts),
        block=block,
        is_merged=layout.is_merged,
        own_words=own_words,
    )
    pairs = [
        indices[first : first + 2].T for start in starts for first in range(start, start + block, 2)
    ]
    arguments: Arguments = {
        "input": conv.sources[0],
        "indices": _packed([np.concatenate(pairs)], lut),
        "tables": lut.tables.ravel(),
        "constants": np.concatenate([layout.opening, layout.own_constants.ravel()]),
        "scratch": Scratch(
            layout.staged_bytes + layout.opening.nbytes + block * (layout.depth + 4 * own_words)
        ),
    }
    return Call("conv_dsp_lut", description, conv.window.output_rows, conv.output, arguments)
