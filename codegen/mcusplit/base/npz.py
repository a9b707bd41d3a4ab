"""Writes .npz files whose bytes depend on their arrays alone.

numpy.savez would add to the file's name, mistake a key called `file` for its own, and need every
array in memory.
"""

import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_UNIX = 3


@dataclass(frozen=True)
class Stack:
    """An array that comes in parts along its first axis."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    parts: Iterable[NDArray[Any]]


def write_npz(path: Path, arrays: Mapping[str, NDArray[Any] | Stack]) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for key, array in arrays.items():
            info = zipfile.ZipInfo(f"{key}.npy")  # Its date is a fixed one.
            info.create_system = _UNIX
            header = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
            with archive.open(info, "w", force_zip64=True) as member:
                np.lib.format.write_array_header_1_0(member, header)
                for part in array.parts if isinstance(array, Stack) else np.atleast_2d(array):
                    member.write(part.tobytes())
