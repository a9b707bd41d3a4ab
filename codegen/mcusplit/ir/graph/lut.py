"""Arrays as indices into tables of their distinct values."""

from dataclasses import dataclass

import numpy as np
from bitarray import bitarray

from mcusplit.ir.graph.model import Array, Tensor

MAX_INDEX_BITS = 7


@dataclass(frozen=True)
class Lut:
    tables: Array
    """[table, entry]; the shorter ones end in zeros."""
    indices: Array
    """Shaped like the values."""

    @staticmethod
    def of(values: Array, axis: int | None) -> "Lut":
        """With a table for each index of the axis, or one in all."""
        moved = values[None] if axis is None else np.moveaxis(values, axis, 0)
        # By their bits, so that NaN and minus zero survive.
        rows = np.ascontiguousarray(moved).reshape(len(moved), -1).view(f"i{values.itemsize}")
        order = rows.argsort(1, kind="stable")
        ordered = np.take_along_axis(rows, order, 1)
        ranks = np.zeros(rows.shape, np.int32)
        ranks[:, 1:] = (ordered[:, 1:] != ordered[:, :-1]).cumsum(1)
        tables, indices = np.zeros((len(rows), ranks.max() + 1), rows.dtype), np.empty_like(ranks)
        np.put_along_axis(tables, ranks, ordered, 1)
        np.put_along_axis(indices, order, ranks, 1)
        shaped = indices.reshape(moved.shape)
        return Lut(
            tables.view(values.dtype), shaped[0] if axis is None else np.moveaxis(shaped, 0, axis)
        )

    @property
    def bits_needed(self) -> int:
        return max(1, (int(self.tables.shape[1]) - 1).bit_length())

    def size_bytes(self, bits: int) -> int:
        return int(-(-self.indices.size * bits // 8) + self.tables.nbytes)

    def values(self, axis: int | None) -> Array:
        numbers = np.arange(len(self.tables)).reshape(
            [-1 if i == axis else 1 for i in range(self.indices.ndim)]
        )
        return np.asarray(self.tables[numbers, self.indices])


def table_axis(tensor: Tensor) -> int | None:
    """TFLM takes a table for each quantisation scale, whatever a file says."""
    quantization = tensor.quantization
    return quantization.axis if quantization and quantization.scales.size > 1 else None


def pack_indices(indices: Array, bits: int) -> bytes:
    """In row-major order, from the most significant bit down, with no gaps."""
    packed = bitarray(endian="big")
    packed.pack(np.unpackbits(indices.astype(np.uint8).reshape(-1, 1), axis=1)[:, -bits:].tobytes())
    return packed.tobytes()


def unpack_indices(content: bytes, bits: int, count: int) -> Array:
    packed = bitarray(endian="big")
    packed.frombytes(content)
    digits = np.frombuffer(packed.unpack(), np.uint8, count * bits).reshape(count, bits)
    return np.asarray(np.packbits(digits, axis=1)[:, 0] >> 8 - bits)
