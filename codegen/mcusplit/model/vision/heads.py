"""Finds where a detector's outputs hold each anchor's box and scores."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from mcusplit.base.errors import InputError
from mcusplit.ir.graph import Array, Graph, Tensor
from mcusplit.ir.ops import Reference
from mcusplit.ir.ops.boxes import ByAnchor
from mcusplit.ir.ops.candidates import BoxCoding, ScoreCoding
from mcusplit.model.vision.decoder import Decoder

# Boxes that reach no further than this are shares of the picture, and not pixels.
MOST_SHARE = 8
_KEEP_VALUES = ("CONCATENATION", "DEQUANTIZE", "QUANTIZE", "RESHAPE", "SQUEEZE", "TRANSPOSE")


@dataclass(frozen=True)
class Head:
    """Its lengths are in the pixels of the model's input."""

    boxes: ByAnchor
    scores: ByAnchor
    classes: int
    rows: int
    columns: int
    box_coding: BoxCoding
    score_coding: ScoreCoding
    shapes: Array
    """The x, y, width and height of each anchor of a cell."""
    cell: tuple[float, float] = (0, 0)
    settings: dict[str, float | bool] = field(default_factory=dict)
    """The operator's others."""
    has_background: bool = False

    @property
    def anchors(self) -> int:
        return self.rows * self.columns * len(self.shapes)


@dataclass(frozen=True)
class _Table:
    """An output as so many values for each of so many anchors."""

    view: ByAnchor
    count: int
    values: int

    @staticmethod
    def of(tensor: Tensor, *, may_be_turned: bool = False) -> "_Table":
        sizes = [size for size in tensor.shape if size > 1] or [1]
        if may_be_turned and len(sizes) == 2 and sizes[0] < sizes[1]:
            return _Table(ByAnchor(tensor, 0, 1, sizes[1]), sizes[1], sizes[0])
        values = sizes[-1] if len(sizes) > 1 and tensor.shape[-1] > 1 else 1
        return _Table(ByAnchor(tensor, 0, values), tensor.elements // values, values)

    def at(self, value: int, anchor: int = 0) -> ByAnchor:
        view = self.view
        return replace(view, start=value * view.stride + anchor * view.anchor_stride)


class HeadFinder:
    def __init__(self, graph: Graph, decoder: Decoder, anchors: Array | None) -> None:
        self._graph, self._decoder, self._anchors = graph, decoder, anchors
        self._writers = {t: layer for layer in graph.layers for t in layer.outputs}
        self._outputs = [self._stored(tensor) for tensor in graph.outputs]
        self._height, self._width = graph.inputs[0].shape[1:3]
        self._are_grids = all(
            len(t.shape) == 4 and t.shape[0] == 1 < min(t.shape[1:3]) for t in self._outputs
        )

    def heads(self) -> list[Head]:
        finders: dict[str, Callable[[], Iterator[Head]]] = {
            "fomo": self._fomo,
            "blazeface": self._blazeface,
            "ssd": self._ssd,
            **dict.fromkeys(("yolov2", "yolov3"), self._anchored_grids),
            "yolov5": self._anchored_grids if self._are_grids else self._decoded,
            **dict.fromkeys(
                ("yolov8", "yolov10"), self._distances if self._are_grids else self._decoded
            ),
        }
        finder = finders[self._decoder.kind]
        if (self._anchors is not None) != (finder in (self._ssd, self._anchored_grids)):
            raise InputError(
                "This head needs the anchors of its training. Give them with --anchors FILE."
                if self._anchors is None
                else "This head has no use for --anchors. Leave that out."
            )
        heads = list(finder())
        self._require(len({head.classes for head in heads}) == 1, "the same classes in every head")
        return heads

    def _stored(self, tensor: Tensor) -> Tensor:
        writer = self._writers.get(tensor)
        return writer.activations[0] if writer and writer.operator == "DEQUANTIZE" else tensor

    def _require(self, condition: object, expected: str) -> None:
        if not condition:
            shapes = ", ".join(str(tensor.shape) for tensor in self._outputs)
            raise InputError(
                f"--decode {self._decoder.kind} expects {expected}, and the outputs of "
                f"{self._graph.name} are {shapes}, with channels last. docs/detectors.md lists the heads."
            )

    def _coding(self, tensor: Tensor) -> ScoreCoding:
        writer = self._writers.get(tensor)
        while writer and writer.operator in _KEEP_VALUES:
            writer = self._writers.get(writer.activations[-1])
        is_plain = bool(writer and writer.operator in ("LOGISTIC", "SOFTMAX"))
        stated = self._decoder.scores
        return "plain" if (stated == "probabilities" if stated else is_plain) else "sigmoid"

    def _classes(self, room: int) -> int:
        """A head that also gives masks or poses has other values after its classes."""
        classes = self._decoder.classes or room
        self._require(0 < classes <= room, f"room for {max(classes, 1)} classes")
        return classes

    def _cell(self, rows: int, columns: int) -> tuple[float, float]:
        return self._width / columns, self._height / rows

    def _fomo(self) -> Iterator[Head]:
        is_one_grid = self._are_grids and len(self._outputs) == 1
        self._require(is_one_grid, "one grid of scores, with the background first")
        _, rows, columns, values = (tensor := self._outputs[0]).shape
        view, classes = ByAnchor(tensor, int(values > 1), values), max(values - 1, 1)
        if values > 1 and not self._decoder.scores:
            self._require(self._coding(tensor) == "plain", "a softmax at the end, or scores=logits")
        # Whole numbers, so that neighbours touch exactly. The results are scaled to pixels.
        unit, coding = np.array([[0, 0, 1, 1]]), self._coding(tensor)
        yield Head(
            view,
            view,
            classes,
            rows,
            columns,
            "cells",
            coding,
            unit,
            (1, 1),
            has_background=values > 1,
        )

    def _pairs(
        self, is_boxes: Callable[[_Table], bool], expected: str
    ) -> list[tuple[_Table, _Table]]:
        """Of boxes and their scores, the longest first."""
        found = defaultdict[int, list[_Table]](list)
        for table in map(_Table.of, self._outputs):
            found[table.count].append(table)
        pairs = [
            sorted(found[x], key=lambda table: not is_boxes(table)) for x in sorted(found)[::-1]
        ]
        self._require(all(len(x) == 2 and is_boxes(x[0]) for x in pairs), expected)
        return [(boxes, scores) for boxes, scores in pairs]

    def _blazeface(self) -> Iterator[Head]:
        expected = "boxes and one score for MediaPipe's anchors"
        pairs = self._pairs(lambda table: table.values >= 4, expected)
        counts = [boxes.count for boxes, _ in pairs]
        grids = {x: (-(-self._height // x), -(-self._width // x)) for x in (4, 8, 16, 32)}
        plans = [[(grids[4], 1)], *([(grids[a], 2), (grids[b], 6)] for a, b in pairwise(grids))]
        sizes = [[rows * columns * each for (rows, columns), each in plan] for plan in plans]
        fitting = [x for x in zip(plans, sizes, strict=True) if counts in (x[1], [sum(x[1])])]
        self._require(fitting and all(scores.values == 1 for _, scores in pairs), expected)
        plan, lengths = fitting[0]
        for level, ((rows, columns), each) in enumerate(plan):
            (boxes, scores), cell = pairs[level % len(pairs)], self._cell(rows, columns)
            first = sum(lengths[:level]) if len(pairs) == 1 else 0
            shapes, coding = (
                np.array([[cell[0] / 2, cell[1] / 2, 1, 1]] * each),
                self._coding(scores.view.tensor),
            )
            yield Head(
                boxes.at(0, first),
                scores.at(0, first),
                1,
                rows,
                columns,
                "centres",
                coding,
                shapes,
                cell,
            )

    def _ssd(self) -> Iterator[Head]:
        decoder, anchors, expected = (
            self._decoder,
            self._anchors,
            "boxes of 4 values, and their scores",
        )
        pairs = self._pairs(lambda table: table.values == 4, expected)
        self._require(len(pairs) == 1, expected)
        (boxes, scores), skipped = pairs[0], int(decoder.background == "yes")
        if scores.values == 4:
            boxes, scores = sorted(
                pairs[0], key=lambda table: self._looks_like_scores(table.view.tensor)
            )
            are_told_apart = self._looks_like_scores(scores.view.tensor) > self._looks_like_scores(
                boxes.view.tensor
            )
            self._require(
                are_told_apart, 'that of two equal shapes, one has "score" or "class" in its name'
            )
        self._require(scores.values > skipped, "scores beside the background's, or background=no")
        assert anchors is not None
        if anchors.size != 4 * boxes.count:
            raise InputError(
                f"--anchors has {anchors.size:,} numbers. The model's {boxes.count:,} anchors need "
                "4 each: the centre and the size, as shares of the picture."
            )
        is_y_first = decoder.order == "yx"
        shapes = anchors.reshape(-1, 4)[:, [1, 0, 3, 2] if is_y_first else range(4)]
        gains = {"centre_gain": 1 / decoder.centre_scale, "size_gain": 1 / decoder.size_scale}
        yield Head(
            boxes.view,
            scores.at(skipped),
            scores.values - skipped,
            1,
            1,
            "exponents",
            self._coding(scores.view.tensor),
            shapes
            * np.tile([self._width, self._height] if shapes.max() <= MOST_SHARE else [1, 1], 2),
            settings={"is_y_first": is_y_first, **gains},
            has_background=bool(skipped),
        )

    def _looks_like_scores(self, tensor: Tensor) -> bool:
        output = self._graph.outputs[self._outputs.index(tensor)]
        name = f"{self._graph.aliases.get(output.name, '')} {output.name}".lower()
        return any(word in name for word in ("score", "class", "cls", "conf", "logit"))

    def _anchored_grids(self) -> Iterator[Head]:
        kind, grids = (
            self._decoder.kind,
            sorted(self._outputs, key=lambda t: -t.shape[1] * t.shape[2]),
        )
        assert self._anchors is not None
        each, rest = divmod(self._anchors.size, 2 * len(grids))
        self._require(
            self._are_grids and each and not rest and not any(t.shape[3] % each for t in grids),
            "grids with a box, an objectness and classes for each width and height in --anchors",
        )
        for tensor, sizes in zip(grids, self._anchors.reshape(-1, each, 2), strict=True):
            _, rows, columns, channels = tensor.shape
            values, cell = channels // each, self._cell(rows, columns)
            yield Head(
                ByAnchor(tensor, 0, values),
                ByAnchor(tensor, 5, values),
                self._classes(values - 5),
                rows,
                columns,
                "doubled_sigmoids" if kind == "yolov5" else "sigmoids",
                "softmax" if kind == "yolov2" else "sigmoid",
                np.hstack([0 * sizes, sizes * (cell if kind == "yolov2" else 1)]),
                cell,
                {"has_objectness": True},
            )

    def _distances(self) -> Iterator[Head]:
        bins, levels = self._decoder.bins, defaultdict[tuple[int, ...], list[Tensor]](list)
        for tensor in sorted(
            self._outputs,
            key=lambda t: (-t.shape[1], t.shape[3] != 4 * bins, self._looks_like_scores(t)),
        ):
            levels[tensor.shape[1:3]].append(tensor)
        for (rows, columns), tensors in levels.items():
            boxes, scores, cell = tensors[0], tensors[-1], self._cell(rows, columns)
            first = 4 * bins if boxes is scores else 0
            self._require(
                scores.shape[3] > first
                and (first or (len(tensors), boxes.shape[3]) == (2, 4 * bins)),
                f"grids with 4 distances of bins={bins} values each, and then the classes",
            )
            yield Head(
                ByAnchor(boxes, 0, boxes.shape[3]),
                ByAnchor(scores, first, scores.shape[3]),
                self._classes(scores.shape[3] - first),
                rows,
                columns,
                "distances",
                self._coding(scores),
                np.array([[cell[0] / 2, cell[1] / 2, *cell]]),
                cell,
                {"bins": bins},
            )

    def _decoded(self) -> Iterator[Head]:
        decoder, tables = self._decoder, [_Table.of(t, may_be_turned=True) for t in self._outputs]
        tables.sort(
            key=lambda table: (table.values != 4, self._looks_like_scores(table.view.tensor))
        )
        boxes, scores, has_objectness = tables[0], tables[-1], decoder.kind == "yolov5"
        first = has_objectness + (4 if boxes is scores else 0)
        self._require(
            scores.values > first
            and boxes.count == scores.count
            and (boxes is scores or (len(tables), boxes.values) == (2, 4)),
            "a box and its scores for each anchor, in one output or two",
        )
        is_numbered = (
            decoder.kind == "yolov10" and boxes is scores and boxes.view.tensor.shape[-1] == 6
        )
        unit = (1, 1) if self._is_in_pixels(boxes) else (self._width, self._height)
        yield Head(
            boxes.view,
            scores.at(first),
            (decoder.classes or 0) if is_numbered else self._classes(scores.values - first),
            1,
            boxes.count,
            decoder.boxes,
            "numbered" if is_numbered else "sigmoid" if decoder.scores == "logits" else "plain",
            np.array([[0, 0, *unit]]),
            settings={"has_objectness": has_objectness},
        )

    def _is_in_pixels(self, boxes: _Table) -> bool:
        """Whatever a picture shows, some anchor's box lies near its far corner."""
        if self._decoder.units:
            return self._decoder.units == "pixels"
        (source,), tensor = self._graph.inputs, boxes.view.tensor
        if tensor.quantization:
            return (np.iinfo(tensor.dtype).max - tensor.zero_point) * tensor.scale > MOST_SHARE
        blank = np.full(source.shape, source.zero_point, source.dtype)
        values = Reference(self._graph, estimates=True).run({source: blank})[tensor]
        return bool(boxes.view.real(values, boxes.count, range(4)).max() > MOST_SHARE)
