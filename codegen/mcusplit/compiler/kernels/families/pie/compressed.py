"""Layers whose streams are rebuilt in scratch, a block at a time, from indices and tables."""

from dataclasses import dataclass

import numpy as np

from mcusplit.compiler.kernels import arguments as takes
from mcusplit.compiler.kernels import layout
from mcusplit.compiler.kernels.arguments import Parameter, Scratch
from mcusplit.compiler.kernels.compressed import (
    TUNED_LOADING_PARAMETERS,
    CompressedKernel,
    Tables,
    packed_indices,
)
from mcusplit.compiler.kernels.declaration import Terms
from mcusplit.compiler.kernels.effort import Allowance
from mcusplit.compiler.kernels.families.pie.code import VECTOR_BYTES
from mcusplit.compiler.kernels.families.pie.convolution import Arranger
from mcusplit.compiler.kernels.families.pie.kernels import READ_AHEAD_BYTES, WindowPie
from mcusplit.compiler.kernels.step import Arguments, Call
from mcusplit.compiler.kernels.structs import plain_number
from mcusplit.compiler.kernels.windows import images_of, window_call
from mcusplit.ir.graph import Array
from mcusplit.ir.graph.lut import Lut
from mcusplit.ir.ops.convolution import Convolution

INDICES_AT_ONCE = 8
# The other families hold at least so many filters in scratch too.
FEWEST_FILTERS = 4
MOST_TABLE_SHARE = 0.125


@dataclass(frozen=True)
class WindowPieLut(CompressedKernel[WindowPie]):
    units: int
    lanes: int
    depth: int
    entry_bytes: int
    head_bytes: int = plain_number()
    rest_bytes: int = plain_number()
    stream_offset: int = plain_number()

    name = "window_pie_lut"
    loading_parameters = TUNED_LOADING_PARAMETERS

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        constants = map(takes.constant, self.loading_parameters[:-1])
        return *self.conv.tensors, *constants, takes.scratch(VECTOR_BYTES)

    @property
    def separate_blocks(self) -> int:
        return self.conv.separate_blocks

    def work_in_every_call(self) -> Terms:
        filters = self.blocks * self.units * self.lanes
        return {
            "expanded" if self.lut.bits in (4, 8) else "expanded_slowly": filters * self.depth,
            "filters": filters,
            "copied": self.blocks * (self.head_bytes + self.units * self.rest_bytes),
        }


def compressed_call(conv: Convolution, lut: Lut, allowance: Allowance | None) -> Call | None:
    if not allowance or not layout.is_int8_convolution(conv):
        return None
    depth = int(conv.weights[0].size)
    most_bytes = FEWEST_FILTERS * depth + allowance.scratch_bytes + allowance.idle_bytes
    found = Arranger(conv, allowance).best(np.inf if allowance.is_lavish else most_bytes)
    if not found or found.weights.shape[2] != found.channels.shape[2] * depth:
        return None
    plain, (blocks, units, lanes) = found.kernel(images_of(conv)), found.channels.shape
    sizes = found.heads.shape[1], found.rests.shape[2], plain.scratch_bytes
    indices = lut.indices.reshape(conv.output_channels, -1)[found.channels]
    tables, entry_bytes = lut.tables[found.channels] if len(lut.tables) > 1 else lut.tables, 1
    description = Tables.of(lut)
    if lanes == len(lut.tables) == 1 and depth % 2 == 0 and _pays_for_pairs(lut):
        description, tables, entry_bytes = Tables(2 * description.bits, 0), _pairs(lut), 2
    shape = units, lanes, depth // entry_bytes, entry_bytes
    kernel = WindowPieLut(plain, blocks, description, *shape, *sizes)
    arguments: Arguments = {
        "indices": packed_indices([layout.padded(indices, entry_bytes * INDICES_AT_ONCE)], lut),
        "tables": tables.ravel(),
        "constants": np.hstack([found.heads, found.rests.reshape(blocks, -1)]).ravel(),
        "scratch": Scratch(plain.scratch_bytes + plain.block_bytes + READ_AHEAD_BYTES),
    }
    return window_call(kernel, conv, arguments)


def _pays_for_pairs(lut: Lut) -> bool:
    table_bytes = 2 << 2 * lut.bits_needed
    return lut.bits_needed <= 4 and table_bytes <= MOST_TABLE_SHARE * lut.size_bytes(
        lut.bits_needed
    )


def _pairs(lut: Lut) -> Array:
    """[first index, second index, weight], so that two weights are looked up at once."""
    table = layout.padded(lut.tables[0], 1 << lut.bits_needed)
    return np.stack(np.meshgrid(table, table, indexing="ij"), 2)
