"""The bytes of nntrainer's files, which have no names, shapes or types."""

from pathlib import Path

import numpy as np

from mcusplit.base.errors import InputError
from mcusplit.ir.graph import Array
from mcusplit.training.nntrainer.layer import layer_entries
from mcusplit.training.nntrainer.model import model_entries
from mcusplit.training.recording import Entry, Precision, TrainingRecording


def nntrainer_entries(recording: TrainingRecording) -> list[Entry]:
    if recording.settings.is_of_layer:
        return layer_entries(recording)
    return [
        each._replace(values=each.values.astype(np.float32)) for each in model_entries(recording)
    ]


def write_nntrainer(recording: TrainingRecording, path: Path) -> None:
    with path.open("wb") as file:
        for key, _, values in nntrainer_entries(recording):
            if recording.settings.is_of_layer:
                # As wide as a value. nntrainer writes it signed, though it reads it unsigned.
                count_type = np.dtype(f"<i{values.itemsize}")
                if values.size > (most := np.iinfo(count_type).max):
                    raise InputError(
                        f"{key} has {values.size:,} values, and the {8 * values.itemsize}-bit count "
                        f"of a {values.dtype} .nnlayergolden ends at {most:,}. Use smaller shapes, "
                        "float32 or the npz format."
                    )
                file.write(np.array(values.size, count_type).tobytes())
            file.write(values.astype(f"<f{values.itemsize}").tobytes())


class _Reader:
    def __init__(self, path: Path, advice: str) -> None:
        self._path, self._advice, self._offset = path, advice, 0
        try:
            self._content = path.read_bytes()
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error

    @property
    def bytes_left(self) -> int:
        return len(self._content) - self._offset

    def refusal(self, problem: str) -> InputError:
        return InputError(f"{self._path} {problem}. {self._advice}")

    def count(self, width: int, what: str) -> int:
        return int(self._take(f"<u{width}", 1, what)[0])

    def values(self, width: int, count: int, what: str) -> Array:
        return self._take(f"<f{width}", count, what)

    def _take(self, code: str, count: int, what: str) -> Array:
        dtype = np.dtype(code)
        if count * dtype.itemsize > self.bytes_left:
            raise self.refusal(f"ends in the middle of {what}")
        values = np.frombuffer(self._content, dtype, count, self._offset)
        self._offset += values.nbytes
        return values.astype(dtype.newbyteorder("="))


def read_like(path: Path, recording: TrainingRecording) -> dict[str, Array]:
    reader = _Reader(path, "It is damaged, or was recorded with other layers or settings.")
    arrays = {}
    for key, _, like in nntrainer_entries(recording):
        if recording.settings.is_of_layer and (n := reader.count(like.itemsize, key)) != like.size:
            raise reader.refusal(f"has {n:,} values for {key}, not {like.size:,}")
        arrays[key] = reader.values(like.itemsize, like.size, key).reshape(like.shape)
    if reader.bytes_left:
        raise reader.refusal(f"has {reader.bytes_left:,} bytes too many")
    return arrays


def read_counted(path: Path, precision: Precision) -> list[Array]:
    advice = f"It is damaged, or is not a {precision} .nnlayergolden file."
    if precision == "float16":
        advice += " An embedding's file mixes two types, and needs read_nntrainer."
    reader = _Reader(path, advice)
    width, arrays = np.dtype(precision).itemsize, list[Array]()
    while reader.bytes_left or not arrays:
        what = f"tensor {len(arrays)}"
        if not (count := reader.count(width, what)):
            raise reader.refusal(f"has no values in {what}")
        arrays.append(reader.values(width, count, what))
    return arrays
