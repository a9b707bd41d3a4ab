"""What kernels share that expand a few filters at a time from indices and tables."""

from dataclasses import dataclass

import numpy as np

from mcusplit.compiler.kernels import arguments as takes
from mcusplit.compiler.kernels.blocks import BlockKernel, Plain
from mcusplit.compiler.kernels.declaration import Terms
from mcusplit.ir.graph import Array
from mcusplit.ir.graph.lut import Lut, pack_indices
from mcusplit.ir.ops.convolution import Convolution
from mcusplit.model.compression.clusterer import is_stored_compressed

TUNED_PARAMETERS = (
    takes.output(),
    takes.source(),
    takes.constant("indices"),
    takes.constant("tables"),
    takes.constant("constants"),
    takes.scratch(),
)
TUNED_LOADING_PARAMETERS = ("indices", "tables", "constants", "scratch")


@dataclass(frozen=True)
class Tables:
    """mcs_lut_t"""

    bits: int
    table_stride: int

    @staticmethod
    def of(lut: Lut) -> "Tables":
        return Tables(lut.bits_needed, lut.tables.shape[1] if len(lut.tables) > 1 else 0)


@dataclass(frozen=True)
class CompressedKernel(BlockKernel[Plain]):
    """It expands the weights of a plain kernel, block by block."""

    lut: Tables

    def work(self, rows: int) -> Terms:
        return self.conv.work(rows) | self.work_in_every_call()

    def work_in_every_call(self) -> Terms:
        window = self.conv.window
        weights = window.output_channels * window.sliding.taps * window.input_channels
        return {"expanded" if self.lut.bits == 4 else "expanded_slowly": weights}


def lut_of(conv: Convolution, bits: int) -> Lut | None:
    """None where the plain form is as small, or has too few filters to take in turns."""
    if not is_stored_compressed(conv):
        return None
    filters = conv.weights.reshape(conv.output_channels, -1)
    lut = Lut.of(filters, None)
    if lut.bits_needed > bits:
        lut = Lut.of(filters, 0)
    is_worth_it = lut.bits_needed <= bits and lut.size_bytes(lut.bits_needed) < filters.nbytes
    return lut if is_worth_it else None


def packed_indices(parts: list[Array], lut: Lut) -> Array:
    """Each part starts on a byte."""
    return np.frombuffer(b"".join(pack_indices(part, lut.bits_needed) for part in parts), np.uint8)


def block_size(channels: int, most: int, multiple: int, handicap: int) -> int:
    """The last block overlaps the one before it. Starting one costs as `handicap` channels do."""
    sizes = range(multiple, max(multiple, min(most, channels)) + 1, multiple)
    return min(sizes, key=lambda size: -(-channels // size) * (size + handicap))
