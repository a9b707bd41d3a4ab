"""The user's inputs for a model."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

import numpy as np

from mcusplit.base.errors import InputError
from mcusplit.base.progress import notice
from mcusplit.ir.graph import Array, Graph, Tensor
from mcusplit.ir.ops.fixedpoint import round_half_away
from mcusplit.model.samples import files
from mcusplit.model.samples.format import SampleFormat, is_image
from mcusplit.model.samples.pictures import Camera, Framing
from mcusplit.model.samples.sound import FULL_SCALE, Recordings, sound_paths, subfolder_of
from mcusplit.model.samples.stream import Cutter, Stream, Take, as_recordings

Data = str | os.PathLike[str] | Array | Mapping[str, Array]


@dataclass(frozen=True)
class _Reader:
    """The samples of one input, in the device's layout."""

    count: int
    read: Callable[[int], Array]
    cuts_windows: bool = False
    resizes: bool = False
    paths: Sequence[Path] = ()
    takes: Sequence[Take] = ()


@dataclass(frozen=True)
class Samples:
    """Made one at a time, so that memory does not grow with their number."""

    count: int
    make: Callable[[int], dict[Tensor, Array]]
    paths: Sequence[Path] = ()
    """The file of each result, where each has one of its own."""
    takes: Sequence[Take] = ()
    """Where they are cut from recordings."""

    def __iter__(self) -> Iterator[dict[Tensor, Array]]:
        return map(self.make, range(self.count))

    @property
    def results(self) -> list[range]:
        """The samples that count, which leaves out those that only fill a window."""
        return [take.results for take in self.takes] or [range(self.count)]

    @property
    def result_count(self) -> int:
        return sum(map(len, self.results))

    def first(self, count: int | None, *, is_asked: bool = False) -> "Samples":
        """So many results. `is_asked` is for the user's --samples, who is told if there are fewer."""
        if is_asked and count and count > self.result_count:
            notice(
                f"--samples asks for {count:,}, but the inputs hold only {self.result_count:,}, so "
                "all of them are used."
            )
        if not count or count >= self.result_count:
            return self
        last = next(islice(chain(*self.results), count - 1, None))
        return replace(self.until(last + 1), paths=self.paths[:count])

    def until(self, end: int) -> "Samples":
        cut = (replace(x, results=x.results[: max(end - x.results.start, 0)]) for x in self.takes)
        return replace(self, count=end, takes=list(cut))

    def after_warm_up(self, stream: Stream | None) -> "Samples":
        """For samples that follow one another in one recording."""
        return replace(self, takes=[Take(range(stream.warm_up, self.count))]) if stream else self

    def chosen(self, indices: Sequence[int] | Array) -> "Samples":
        paths = [self.paths[index] for index in indices] if self.paths else ()
        return Samples(len(indices), lambda place: self.make(int(indices[place])), paths)


def load_samples(
    graph: Graph,
    data: Data,
    format: SampleFormat | None = None,
    *,
    used: int | None = None,
    quiet: bool = False,
) -> Samples:
    """Without preprocessing, data of an input's own type is passed as it is; all else is real values.

    All samples are returned, but only the first `used` are checked beforehand.
    """
    format = format or SampleFormat()
    path = None if isinstance(data, np.ndarray | Mapping) else os.fspath(data)
    origin = path or "The input data"
    readers = _readers(graph, data, format, origin, used)
    counts = {reader.count for reader in readers.values()}
    if len(counts) != 1:
        raise InputError(
            f"{origin} has {sorted(counts)} samples for different inputs. Give each as many."
        )

    def convert(tensor: Tensor, index: int) -> tuple[Array, int]:
        values = readers[tensor].read(index)
        if not np.isfinite(values).all():
            raise InputError(f"{origin} has NaN or infinity in sample {index}. Remove that sample.")
        if format.preprocessing.is_declared and not format.camera:
            values = format.preprocessing.apply(values, tensor.shape)
        return to_stored(tensor, values)

    reader = next(iter(readers.values()))
    count, checked = reader.count, min(reader.count, used or reader.count)
    # A program that infers passes one whole sample, time after time.
    if not (format.stream or quiet) and (path or count > 1):
        is_table = Path(origin).suffix.lower() in files.TABLE_SUFFIXES
        _say_what_is_unused(format, reader, origin, is_table=is_table)
    for tensor in readers:
        if clipped := sum(convert(tensor, index)[1] for index in range(checked)):
            share = clipped / checked / tensor.elements
            notice(
                f"{_as_percent(share)} of the values for input {tensor.name!r} are "
                f"outside its range and were clipped. Only {tensor.dtype} data is passed as it is; "
                + (
                    "check the front end's range."
                    if format.stream and format.stream.front_end
                    else "check --scale and --mean, and that the calibration data is like this."
                )
            )
    return Samples(
        count,
        lambda index: {tensor: convert(tensor, index)[0] for tensor in readers},
        reader.paths,
        reader.takes,
    )


def _readers(
    graph: Graph, data: Data, format: SampleFormat, origin: str, used: int | None
) -> dict[Tensor, _Reader]:
    is_flat = False
    if not isinstance(data, np.ndarray | Mapping):
        path, suffix = Path(data), Path(data).suffix.lower()
        sounds = sound_paths(path)
        is_images = not sounds and (path.is_dir() or suffix in files.IMAGE_SUFFIXES)
        if (is_images or sounds or suffix == ".bin") and len(graph.inputs) != 1:
            raise InputError(
                f"{path} can feed one input, and {graph.name} has {len(graph.inputs)}. Use an .npz."
            )
        if sounds:
            return {graph.inputs[0]: _sound_reader(graph, path, sounds, format)}
        if is_images:
            tensor = graph.inputs[0]
            return {tensor: _image_reader(tensor, path, format, used)}
        is_flat = suffix in (".bin", *files.TABLE_SUFFIXES)
        data = (
            files.read_raw(path, _raw_unit(graph.inputs[0], format.stream))
            if suffix == ".bin"
            else files.read_arrays(path, format.preprocessing.columns, skips_text=True)
        )
    return {
        t: (_signal_reader if format.stream else _array_reader)(t, array, format, origin, is_flat)
        for t, array in _bind(graph, data, origin).items()
    }


def _raw_unit(tensor: Tensor, stream: Stream | None) -> Tensor:
    return replace(tensor, shape=(stream.width,)) if stream else tensor


def _sound_reader(graph: Graph, root: Path, paths: Sequence[Path], format: SampleFormat) -> _Reader:
    (tensor,), stream = graph.inputs, format.stream
    front_end = stream.front_end if stream else None
    if (
        not front_end
        and (format.camera or is_image(tensor.shape))
        and files.paths_ending_in(root, files.IMAGE_SUFFIXES)
    ):
        return _image_reader(tensor, root, format, None)
    if not front_end and len(_without_ones(tensor.shape)) != 1:
        raise InputError(
            f"{root} is sound, and {graph.name} takes the shape {tensor.shape}. Say how its features "
            "are made with --front-end, where you name the model; see docs/front-ends.md."
        )
    stream = stream or Stream(tensor.elements, format.preprocessing.stride or tensor.elements)
    recordings = Recordings(paths, front_end.rate if front_end else None, stream.width)
    cutter = Cutter(stream, recordings.lengths, recordings.read)
    takes = [
        replace(take, folder=subfolder_of(path, root))
        for take, path in zip(cutter.takes(paths), paths, strict=True)
    ]
    takes_bits = front_end or (tensor.dtype.kind == "i" and not tensor.quantization)
    if not front_end:
        notice(
            f"With no --front-end, {graph.name} gets the samples themselves, at "
            f"{recordings.rate_hz:,g} Hz{'' if takes_bits else ' and from -1 to 1'}."
        )
    return _Reader(
        cutter.count,
        cutter.input if takes_bits else lambda index: cutter.input(index) / np.float32(FULL_SCALE),
        cuts_windows=True,
        paths=paths if all(len(take.results) == 1 for take in takes) else (),
        takes=takes,
    )


def _signal_reader(
    tensor: Tensor, array: Array, format: SampleFormat, origin: str, is_flat: bool
) -> _Reader:
    stream, axes = format.stream, format.axes.get(tensor.name, ())
    assert stream
    in_rows = array.transpose(axes) if array.ndim == len(axes) > 2 else array
    recordings = (
        as_recordings(stream, in_rows, is_flat=is_flat) if array.dtype.kind in "biuf" else None
    )
    if recordings is None:
        if array.dtype.kind not in "biuf" or _without_ones(array.shape[1:]) == _without_ones(
            tensor.shape
        ):
            return _array_reader(tensor, array, SampleFormat(), origin, is_flat)
        raise InputError(
            f"{origin} has the shape {array.shape}, and the board takes a signal. Give "
            f"{'WAV files, ' * bool(stream.front_end)}a log of at least {stream.window:,} rows of "
            f"{stream.width} values, or windows of the shape (N, {stream.window}, {stream.width}). "
            "Choose a CSV file's columns with --columns."
        )
    lengths = [recordings.shape[1]] * len(recordings)
    cutter = Cutter(stream, lengths, lambda index, start, end: recordings[index, start:end])
    return _Reader(cutter.count, cutter.input, takes=cutter.takes(()))


def _image_reader(tensor: Tensor, path: Path, format: SampleFormat, used: int | None) -> _Reader:
    paths, preprocessing, shape = files.image_paths(path), format.preprocessing, tensor.shape
    if not (format.camera or is_image(shape)):
        raise InputError(f"Images suit an input of height, width and 1 or 3 channels, not {shape}.")
    camera = format.camera or (Camera.read(preprocessing.camera) if preprocessing.camera else None)
    size, is_grey = (
        (camera.size, camera.format == "GREY8") if camera else (shape[1:3], shape[3] == 1)
    )
    other = next((x for x in paths[:used] if files.picture_size(x) != size), None)
    if other and not (camera or preprocessing.resizes):
        height, width = files.picture_size(other)
        raise InputError(
            f"{other} is {width}x{height}, and the model takes {size[1]}x{size[0]}. Give --resize where "
            "you name the model, or the --interpolation and --framing of its training."
        )

    def read(index: int) -> Array:
        picture = files.read_picture(paths[index], "L" if is_grey else "RGB")
        if format.camera:
            return preprocessing.as_frame(picture, format.camera)
        return preprocessing.fitted(picture, shape)

    return _Reader(len(paths), read, resizes=other is not None, paths=paths)


def _say_what_is_unused(
    format: SampleFormat, reader: _Reader, origin: str, *, is_table: bool
) -> None:
    """No error, as a plan keeps these options for other files and for the C helpers."""
    preprocessing = format.preprocessing
    if format.camera and reader.resizes:
        size = f"{format.camera.width}x{format.camera.height}"
        notice(
            f"Pictures in {origin} are not {size}, so the PC first resizes them to the camera's frame."
        )
    if preprocessing.columns and not is_table:
        notice(f"{origin} is not a CSV table, so it is read whole, without --columns.")
    if preprocessing.window and not reader.cuts_windows:
        options = "--window and --stride cut" if preprocessing.stride else "--window cuts"
        notice(f"{origin} holds whole samples and no log of readings, so {options} nothing.")
    if preprocessing.resize and not (reader.resizes or preprocessing.camera):
        notice(f"{origin} has samples of the model's size, so --resize resizes nothing.")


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


def _without_ones(shape: Sequence[int]) -> list[int]:
    return [size for size in shape if size != 1]


def _array_reader(
    tensor: Tensor, array: Array, format: SampleFormat, origin: str, is_flat: bool
) -> _Reader:
    """`is_flat` is for files that cannot state a shape, where a row is a whole sample."""
    if array.dtype.kind not in "biuf":
        raise InputError(
            f"{origin} holds {array.dtype} for input {tensor.name!r}. Give real numbers."
        )
    preprocessing = format.preprocessing
    axes = format.axes.get(tensor.name, tuple(range(len(tensor.shape))))
    shape = tuple(tensor.shape[axes.index(axis)] for axis in range(len(axes)))
    is_whole = array.ndim and (
        _without_ones(array.shape[1:]) == _without_ones(shape)
        or (is_flat and array.shape[1:] == (tensor.elements,))
    )
    is_cropped = Framing.read(preprocessing.framing).share < 1 and not format.camera
    if is_whole and len(array) and not (is_cropped and array.ndim == 4):
        # A window of one row is a whole sample, and a stride then leaves rows out.
        is_log = preprocessing.window == 1 and array.ndim <= 2
        rows = array[:: preprocessing.stride] if is_log else array
        return _Reader(len(rows), lambda index: rows[index].reshape(shape).transpose(axes), is_log)
    if window := preprocessing.window:
        channels, stride = preprocessing.channels(tensor.shape), preprocessing.stride or window
        if (
            not array.ndim
            or _without_ones(array.shape[1:]) != _without_ones([channels])
            or len(array) < window
        ):
            raise InputError(
                f"{origin} has shape {array.shape}, and --window needs at least {window} rows of "
                f"{channels} values. Choose a CSV file's columns with --columns."
            )
        count = (len(array) - window) // stride + 1
        return _Reader(count, lambda index: array[index * stride :][:window], cuts_windows=True)
    is_pictures = (
        array.ndim == len(axes) == 4 and array.size and array.shape[axes[3]] == tensor.shape[3]
    )
    if is_pictures and preprocessing.resizes and not format.camera:
        framing, size = Framing.read(preprocessing.framing), tensor.shape[1:3]
        pictures = array.transpose(axes)
        return _Reader(
            len(array),
            lambda index: framing.fitted(pictures[index], size, preprocessing.interpolation),
            resizes=True,
        )
    expected = ", ".join(
        ["N", *map(str, [tensor.elements] if is_flat else shape[shape[:1] == (1,) :])]
    )
    advice = (
        " Choose columns with --columns, or give --window for a log of readings." if is_flat else ""
    )
    raise InputError(
        f"{origin} has the wrong shape for input {tensor.name!r}: expected ({expected}) for N "
        f"samples, found {array.shape}.{advice}"
    )


def to_stored(tensor: Tensor, sample: Array) -> tuple[Array, int]:
    """The stored values, and how many of them had to be clipped."""
    sample = np.asarray(sample).reshape(tensor.shape)
    if sample.dtype.newbyteorder("=") == tensor.dtype or tensor.dtype.kind not in "iu":
        return sample.astype(tensor.dtype, order="C"), 0
    # float32 is divided as float32, as QUANTIZE and the C helpers do.
    real = sample if sample.dtype == np.float32 else sample.astype(np.float64)
    with np.errstate(over="ignore"):
        steps = round_half_away(real / real.dtype.type(tensor.scale or 1)) + tensor.zero_point
    limited = np.clip(steps, np.iinfo(tensor.dtype).min, np.iinfo(tensor.dtype).max)
    return np.asarray(limited, tensor.dtype, order="C"), int(np.count_nonzero(limited != steps))


def to_real(tensor: Tensor, stored: Array) -> Array:
    return np.asarray((stored.astype(np.float64) - tensor.zero_point) * (tensor.scale or 1))


def _as_percent(fraction: float) -> str:
    return f"{fraction:.1%}" if fraction >= 0.001 else "Under 0.1%"
