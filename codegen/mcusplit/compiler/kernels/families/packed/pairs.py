"""Dense layers with indices of up to four bits, where a weight is used once and expanding it first
would take longer than multiplying it."""

from dataclasses import dataclass

from mcusplit.compiler.kernels import layout
from mcusplit.compiler.kernels.arguments import Scratch
from mcusplit.compiler.kernels.compressed import TUNED_PARAMETERS, packed_indices
from mcusplit.compiler.kernels.declaration import Terms
from mcusplit.compiler.kernels.families.packed.common import fold
from mcusplit.compiler.kernels.folded import Folded
from mcusplit.compiler.kernels.step import Arguments, Call
from mcusplit.compiler.kernels.windows import Counts, WindowKernel, images_of, window_call
from mcusplit.ir.graph.lut import Lut
from mcusplit.ir.ops.convolution import Convolution

MAX_BITS = 4
PAIRS_IN_A_ROUND = 4
# With fewer, filling the table of pairs takes longer than it saves.
LEAST_WEIGHTS_PER_PAIR = 2


@dataclass(frozen=True)
class DensePairsLut(WindowKernel):
    finish: Folded
    bits: int
    entries: int
    lanes: int
    rounds: int

    name = "dense_pairs_lut"
    parameters = TUNED_PARAMETERS

    def variant_words(self) -> list[str]:
        return [f"{self.bits} bits"]

    def own_work(self, counts: Counts) -> Terms:
        tiles = counts.rows * -(-counts.channels // self.lanes)
        return self.finish.work(counts.outputs) | {
            "pixels": 0,
            "pairs": counts.rows * self.entries**2,
            "staged": counts.rows * counts.inputs,
            "rounds" if self.bits == MAX_BITS else "rounds_of_fields": tiles * self.rounds,
        }


def pairs_call(conv: Convolution, lut: Lut, lanes: int) -> Call | None:
    window, (tables, entries) = conv.window, lut.tables.shape
    is_dense = window.taps == window.columns.output_size == 1 and not window.is_padded
    is_worth_it = conv.weights.size >= LEAST_WEIGHTS_PER_PAIR * entries**2
    # Two products must fit 16 bits, which two of -128 by -128 do not.
    suits = tables == 1 and lut.bits_needed <= MAX_BITS and lut.tables.min() > -128
    ending = fold(conv) if is_dense and is_worth_it and suits else None
    if ending is None:
        return None
    round_depth = 2 * PAIRS_IN_A_ROUND // lanes
    indices = layout.padded(lut.indices.reshape(conv.output_channels, -1), round_depth)
    depth, indices = indices.shape[1], layout.padded(indices, lanes, 0)
    kernel = DensePairsLut(
        images_of(conv), ending.description, lut.bits_needed, entries, lanes, depth // round_depth
    )
    arguments: Arguments = {
        "indices": packed_indices([indices.reshape(-1, lanes, depth // 2, 2).swapaxes(1, 2)], lut),
        "tables": lut.tables.ravel(),
        "constants": ending.constants.ravel(),
        "scratch": Scratch(4 * (entries << lut.bits_needed) + 2 * depth),
    }
    return window_call(kernel, conv, arguments)
