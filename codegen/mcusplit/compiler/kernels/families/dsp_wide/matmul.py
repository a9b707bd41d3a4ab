"""Integer products of matrices that are both computed at run time."""

import math
from dataclasses import dataclass

import numpy as np

from mcusplit.compiler.kernels import arguments as takes
from mcusplit.compiler.kernels.arguments import Scratch
from mcusplit.compiler.kernels.declaration import Kernel, Terms
from mcusplit.compiler.kernels.families.dsp_wide.dot import DotShape, WideDotRoutine, summed_work
from mcusplit.compiler.kernels.families.dsp_wide.rounding import rounded
from mcusplit.compiler.kernels.step import Arguments, Call
from mcusplit.compiler.kernels.structs import Operand, plain_number
from mcusplit.ir.ops.matmul import MatMul
from mcusplit.ir.ops.view import View

BATCH_AXES = 3
# The left side is staged again for each block of columns, so a block is as wide as this allows.
BLOCK_BYTES = 1024
MAX_DEPTH = 1024
MIN_ROWS = 2


@dataclass(frozen=True)
class Matrices:
    """mcs_matrices_t"""

    operand: Operand
    batch_strides: tuple[int, ...]
    vector_stride: int = plain_number()
    depth_stride: int = plain_number()

    @staticmethod
    def of(view: View, axis: int) -> "Matrices":
        """The view is [..., row, column, depth], and its vectors lie along this axis."""
        batch_strides = (*[0] * BATCH_AXES, *view.strides[:-3])[-BATCH_AXES:]
        return Matrices(
            Operand.of(view.tensor), batch_strides, view.strides[axis], view.strides[-1]
        )


@dataclass(frozen=True)
class MatMulWide(Kernel):
    left: Matrices
    right: Matrices
    output: Operand
    batches: tuple[int, ...]
    rows: int
    columns: int
    depth: int
    tile_rows: int
    block_columns: int
    constant_words: int
    tile: WideDotRoutine | None
    rest: WideDotRoutine | None

    name = "matmul_wide"
    parameters = (
        takes.output(),
        takes.source("left"),
        takes.source("right"),
        takes.constant("constants"),
        takes.scratch(),
    )

    def work(self, rows: int) -> Terms:
        blocks = rows * -(-self.columns // self.block_columns)
        vectors = blocks * (self.rows + self.block_columns)
        tiles = blocks * (self.rows // self.tile_rows)
        return summed_work((self.tile, tiles), (self.rest, blocks)) | {
            "calls": 1,
            "rows": rows,
            "vectors": vectors,
            "staged": vectors * self.depth,
        }


def matmul_call(product: MatMul) -> Call | None:
    *batches, rows, columns, depth = product.left.shape
    output = product.output
    if depth > MAX_DEPTH or rows < MIN_ROWS:  # Staging would take too much room, or time.
        return None
    largest_sums = np.full(columns, depth << 30)  # Of int16 values; int8 sums need no bound.
    found = rounded(product.finish, largest_sums, output.dtype)
    if found is None or found.rounding.has_biases:
        return None
    found = found.shared_by(columns)
    if not found.rounding.is_shared:
        return None
    vector_bytes = 4 * -(-depth // 2)
    blocks = -(-columns // (2 * max(1, BLOCK_BYTES // (2 * vector_bytes))))
    block = min(columns, 2 * -(-columns // (2 * blocks)))
    shape = DotShape(depth, block, found.rounding, vector_bytes, columns * output.dtype.itemsize, 2)
    tile_rows = shape.most_vectors(rows)
    kernel = MatMulWide(
        Matrices.of(product.left, -3),
        Matrices.of(product.right, -2),
        Operand.of(output),
        (*[1] * BATCH_AXES, *batches)[-BATCH_AXES:],
        rows,
        columns,
        depth,
        tile_rows,
        block,
        found.rounding.words,
        shape.routine(tile_rows),
        shape.routine(rows % tile_rows),
    )
    vectors = tile_rows + block + block % 2
    arguments: Arguments = {
        "output": output,
        "left": product.left,
        "right": product.right,
        "constants": found.constants[0],
        "scratch": Scratch(found.constants[0].nbytes + vectors * vector_bytes),
    }
    return Call(kernel, math.prod(batches), arguments)
