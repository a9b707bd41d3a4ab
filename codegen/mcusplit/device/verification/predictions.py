"""What a model's outputs say of each sample: its classes, or the boxes in its picture."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mcusplit.ir.graph import Array, Graph, Tensor
from mcusplit.ir.ops.boxes import BOX_VALUES
from mcusplit.model.samples import SampleFormat, Samples
from mcusplit.model.samples.classes import predicted_class
from mcusplit.model.samples.files import picture_size
from mcusplit.model.samples.given import to_real
from mcusplit.model.samples.pictures import Framing, Results


@dataclass(frozen=True)
class Found:
    index: int
    """Of the class."""
    label: str
    score: float | None
    """None where the model gives only the class."""


@dataclass(frozen=True)
class Box(Found):
    """In the pixels of the picture's file, or with no file, of the device's input."""

    left: float
    top: float
    right: float
    bottom: float


@dataclass(frozen=True)
class Prediction:
    file: Path | None
    found: Sequence[Found]
    """The best first."""
    is_complete: bool = True
    """False where further boxes may have had no room."""


def predictions_of(
    format: SampleFormat, graph: Graph, samples: Samples, read: Callable[[Tensor, int], Array]
) -> list[Prediction] | None:
    """None where nothing says that the outputs are classes or boxes."""
    results, first, labels = format.results, graph.outputs[0], format.class_labels
    is_vector = first.shape[-1:] in ((), (first.elements,))
    is_named = bool(samples.paths or (labels and not (format.stream and format.stream.detection)))
    if not results and not (is_vector and is_named):
        return None

    def found(index: int, score: float | None) -> Found:
        return Found(index, labels[index] if 0 <= index < len(labels) else str(index), score)

    def predicted(sample: int, path: Path | None) -> Prediction:
        if not results:
            return Prediction(path, [found(*_best_class(first, read(first, sample)))])
        tensors = [graph.outputs[place] for place in results.outputs]
        values = [to_real(tensor, read(tensor, sample)).ravel() for tensor in tensors]
        if results.kind == "top":
            return Prediction(
                path, [found(int(x), float(score)) for score, x in zip(*values, strict=True)]
            )
        rows, is_complete = _listed(results, values)
        corners = _in_picture(rows[:, :4], format, graph.inputs[0].shape[1:3], path)
        boxes = [
            Box(*vars(found(int(x[5]), float(x[4]))).values(), *at)
            for x, at in zip(rows, corners.tolist(), strict=True)
        ]
        return Prediction(path, boxes, is_complete)

    places = (index for each in samples.results for index in each)
    return [predicted(x, samples.paths[i] if samples.paths else None) for i, x in enumerate(places)]


def _best_class(output: Tensor, stored: Array) -> tuple[int, float | None]:
    index, real = predicted_class(output, stored), to_real(output, stored).ravel()
    is_number = output.dtype.kind in "iu" and not output.quantization and output.elements == 1
    return index, None if is_number else float(real[index if real.size > 1 else 0])


def _listed(results: Results, values: Sequence[Array]) -> tuple[Array, bool]:
    """A wrong answer from a device may hold anything."""
    if results.kind != "postprocess":
        rows, (count, is_cut_short) = values[0].reshape(-1, BOX_VALUES), values[1]
    else:
        boxes, classes, scores, (count,) = values
        corners = boxes.reshape(-1, 2, 2)[..., ::-1] * results.gains + results.offsets
        rows, is_cut_short = np.column_stack([corners.reshape(-1, 4), scores, classes]), False
    return np.nan_to_num(rows[np.arange(len(rows)) < count]), not is_cut_short


def _in_picture(
    corners: Array, format: SampleFormat, size: tuple[int, ...], path: Path | None
) -> Array:
    own, framing = (picture_size(path), format.framing) if path else (size, Framing())
    gains, offsets = np.transpose([extent.back for extent in framing.extents(own, size)[::-1]])
    return np.asarray(
        np.clip(corners.reshape(-1, 2) * gains + offsets, 0, own[::-1]).reshape(-1, 4)
    )
