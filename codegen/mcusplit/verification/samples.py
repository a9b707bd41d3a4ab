"""The user's inputs for a model."""

import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mcusplit.errors import InputError
from mcusplit.graph import Array, Graph, Tensor
from mcusplit.ops.fixedpoint import round_half_away
from mcusplit.progress import notice


@dataclass(frozen=True)
class Samples:
    """Made one at a time, so that memory does not grow with their number."""

    count: int
    make: Callable[[int], dict[Tensor, Array]]

    def __iter__(self) -> Iterator[dict[Tensor, Array]]:
        return map(self.make, range(self.count))


def load_samples(graph: Graph, source: Path | Array | Mapping[str, Array]) -> Samples:
    """Data of an input's own type is passed as it is; other numbers are real values."""
    origin = str(source) if isinstance(source, Path) else "The input data"
    arrays = _bind(graph, _read_file(source) if isinstance(source, Path) else source, origin)
    for tensor, array in arrays.items():
        _check(tensor, array, origin)
    counts = {len(array) for array in arrays.values()}
    if len(counts) != 1:
        raise InputError(
            f"{origin} has {sorted(counts)} samples for different inputs. Give each as many."
        )
    return Samples(
        counts.pop(), lambda i: {t: _convert(t, array[i])[0] for t, array in arrays.items()}
    )


def _read_file(path: Path) -> Array | dict[str, Array]:
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded
        with loaded:
            return {name: np.asarray(array) for name, array in loaded.items()}
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror or error}. Check the path."
        ) from error
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} is not a whole .npy or .npz file of numbers (pickles are never loaded). "
            "Save the samples with numpy.save or numpy.savez."
        ) from error


def _bind(graph: Graph, data: Array | Mapping[str, Array], origin: str) -> dict[Tensor, Array]:
    """An input goes by the name of its tensor, or by that in the model's signature."""
    named = data if isinstance(data, Mapping) else {"": data}
    if len(graph.inputs) == 1 and len(named) == 1:
        return {graph.inputs[0]: np.asarray(next(iter(named.values())))}
    keys = [t.name if t.name in named else graph.aliases.get(t.name, t.name) for t in graph.inputs]
    if not set(keys) <= set(named):
        found = f"the arrays {list(named)}" if isinstance(data, Mapping) else "one unnamed array"
        raise InputError(
            f"{origin} has {found}, but the model's inputs are {keys}. Use an .npz with those keys."
        )
    return {tensor: np.asarray(named[key]) for tensor, key in zip(graph.inputs, keys, strict=True)}


def _check(tensor: Tensor, array: Array, origin: str) -> None:
    def without_ones(shape: Sequence[int]) -> list[int]:
        return [size for size in shape if size != 1]

    if (
        not array.ndim
        or not len(array)
        or without_ones(array.shape[1:]) != without_ones(tensor.shape)
    ):
        sample_shape = tensor.shape[1:] if tensor.shape[:1] == (1,) else tensor.shape
        raise InputError(
            f"{origin} has the wrong shape for input {tensor.name!r}: expected "
            f"({', '.join(['N', *map(str, sample_shape)])}) for N samples, found {array.shape}."
        )
    if array.dtype.kind not in "biuf":
        raise InputError(
            f"{origin} holds {array.dtype} for input {tensor.name!r}. Give real numbers."
        )
    clipped = 0
    for index, sample in enumerate(array):
        if not np.isfinite(sample).all():
            raise InputError(f"{origin} has NaN or infinity in sample {index}. Remove that sample.")
        clipped += _convert(tensor, sample)[1]
    if clipped:
        notice(
            f"{clipped / array.size:.1%} of the values for input {tensor.name!r} are outside its "
            f"range and were clipped. {array.dtype} data is taken as real values; "
            f"{tensor.dtype} data is passed as it is."
        )


def _convert(tensor: Tensor, sample: Array) -> tuple[Array, int]:
    """The stored values, and how many of them had to be clipped."""
    sample = np.asarray(sample).reshape(tensor.shape)
    if sample.dtype.newbyteorder("=") == tensor.dtype or tensor.dtype.kind == "f":
        return sample.astype(tensor.dtype), 0
    steps = round_half_away(sample.astype(np.float64) / (tensor.scale or 1)) + tensor.zero_point
    limited = np.clip(steps, np.iinfo(tensor.dtype).min, np.iinfo(tensor.dtype).max)
    return np.asarray(limited, tensor.dtype), int(np.count_nonzero(limited != steps))
