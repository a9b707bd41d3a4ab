"""The kernels that rank classes and find boxes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mcusplit.compiler.kernels import arguments as takes
from mcusplit.compiler.kernels.arguments import Argument, Parameter, Role, Scratch, Space
from mcusplit.compiler.kernels.declaration import Kernel, Terms
from mcusplit.compiler.kernels.families.portable.dispatch import calls
from mcusplit.compiler.kernels.footprints import Completed, Footprint, OwnRow
from mcusplit.compiler.kernels.step import Arguments, Call
from mcusplit.compiler.kernels.structs import Operand, plain_number
from mcusplit.ir.graph import FLOAT32, INT16, Tensor
from mcusplit.ir.ops.boxes import ByAnchor
from mcusplit.ir.ops.candidates import Candidates
from mcusplit.ir.ops.postprocess import Postprocess
from mcusplit.ir.ops.ranking import Top
from mcusplit.ir.ops.suppression import Suppression
from mcusplit.ir.ops.window import Axis

# Wider than any rounding in the sigmoid that follows the gate.
GATE_MARGIN = 0.01


def _written(*names: str) -> list[Parameter]:
    return [Parameter(name, Role.WRITES, Space.ARENA) for name in names]


@dataclass(frozen=True)
class Anchored:
    """mcs_by_anchor_t"""

    operand: Operand
    scale: float
    start: int
    anchor_stride: int
    stride: int

    @staticmethod
    def of(view: ByAnchor) -> "Anchored":
        tensor = view.tensor
        return Anchored(
            Operand.of(tensor), tensor.scale, view.start, view.anchor_stride, view.stride
        )

    def apart(self) -> Self:
        return replace(self, operand=self.operand.apart())


@dataclass(frozen=True)
class Value:
    """mcs_value_t"""

    integer: int = plain_number()
    real: float = 0

    @staticmethod
    def least_reaching(real: float, tensor: Tensor) -> "Value":
        if tensor.dtype == FLOAT32:
            return Value(real=real)
        steps = np.arange(-65535, 65536, dtype=FLOAT32)
        return Value(int((steps * np.float32(tensor.scale)).searchsorted(np.float32(real))) - 65535)


@dataclass(frozen=True)
class TopKernel(Kernel):
    input: Anchored
    depth: int
    picks: int

    name = "top"
    parameters = (*_written("output", "places"), takes.source())

    def work(self, rows: int) -> Terms:
        return {"calls": 1, "picks": rows * self.picks, "values": rows * self.picks * self.depth}


@calls.register
def _(top: Top) -> list[Call]:
    (source,), (values, places), depth = top.sources, top.outputs, top.sources[0].shape[-1]
    kernel = TopKernel(Anchored.of(ByAnchor(source, 0, depth)), depth, values.shape[-1])
    arguments = {"output": values, "places": places, "input": source}
    return [Call(kernel, source.elements // depth, arguments)]


@dataclass(frozen=True)
class CandidatesKernel(Kernel):
    boxes: Anchored
    scores: Anchored
    box_coding: str
    score_coding: str
    calls: int
    anchors_per_call: int
    columns: int
    anchors_per_cell: int
    classes: int
    bins: int
    capacity: int
    has_objectness: bool
    is_y_first: bool
    cell_width: float
    cell_height: float
    centre_gain: float
    size_gain: float
    threshold: float
    gate: Value

    name = "candidates"
    parameters = (
        *_written("output"),
        *map(takes.source, ("boxes", "scores")),
        takes.constant("shapes"),
        Parameter("scratch", Role.ADDS_UP_IN, Space.ARENA),
    )

    @property
    def variant(self) -> str:
        return f"{self.name} {'float32' if self.scores.operand.type == FLOAT32 else 'stored'}"

    def further_size_facts(self) -> list[str]:
        return [self.box_coding, self.score_coding]

    def footprint(self, parameter: str, arguments: Mapping[str, Argument]) -> Footprint | None:
        return Completed(Axis(self.calls, 1, self.calls)) if parameter == "output" else OwnRow()

    def work(self, rows: int) -> Terms:
        """Of a picture with few things in it. Each candidate takes more."""
        anchors = rows * self.anchors_per_call
        scores = 0 if self.has_objectness else anchors * self.classes
        return {"calls": 1, "anchors": anchors, "scores": scores, "listed": self.capacity}


@calls.register
def _(layer: Candidates) -> list[Call]:
    (boxes, scores), threshold = layer.sources, layer.threshold
    if layer.score_coding in ("sigmoid", "softmax"):
        threshold = (
            math.log(threshold / (1 - threshold)) - GATE_MARGIN if threshold > 1e-12 else -1e30
        )
    lies_in_rows = all(
        view.stride == 1
        and view.start < view.anchor_stride
        and view.tensor.elements == layer.anchors * view.anchor_stride
        for view in (layer.boxes, layer.scores)
    )
    rows = layer.rows if lies_in_rows else 1
    kernel = CandidatesKernel(
        Anchored.of(layer.boxes),
        Anchored.of(layer.scores),
        f"BOX_{layer.box_coding.upper()}",
        f"SCORE_{layer.score_coding.upper()}",
        rows,
        layer.anchors // rows,
        layer.columns,
        len(layer.shapes),
        layer.classes,
        layer.bins,
        layer.output.shape[0],
        layer.has_objectness,
        layer.is_y_first,
        *layer.cell,
        layer.centre_gain,
        layer.size_gain,
        layer.threshold,
        Value.least_reaching(threshold, scores),
    )
    arguments: Arguments = {
        "output": layer.output,
        "boxes": boxes,
        "scores": scores,
        "shapes": layer.shapes.ravel(),
        "scratch": Scratch(layer.output.size_bytes),
    }
    return [Call(kernel, rows, arguments)]


@dataclass(frozen=True)
class SuppressKernel(Kernel):
    candidates: int
    most_boxes: int
    joins: bool
    ignores_classes: bool
    overlap: float
    gains: tuple[float, ...]
    offsets: tuple[float, ...]
    ends: tuple[float, ...]

    name = "suppress"
    parameters = (
        *_written("output", "counts"),
        Parameter("input", Role.READS, Space.ARENA),
        takes.scratch(),
    )

    @property
    def variant(self) -> str:
        return f"{self.name} float32"

    def work(self, rows: int) -> Terms:
        """As for the candidates."""
        return {"calls": 1, "listed": self.candidates, "boxes": self.most_boxes}


@calls.register
def _(layer: Suppression) -> list[Call]:
    (listed,), (boxes, counts) = layer.sources, layer.outputs
    gains, offsets, ends = map(tuple, layer.mapping.tolist())
    count = listed.shape[0]
    kernel = SuppressKernel(
        count,
        boxes.shape[0],
        layer.joins,
        layer.ignores_classes,
        layer.overlap,
        gains,
        offsets,
        ends,
    )
    return [
        Call(
            kernel,
            1,
            {"output": boxes, "counts": counts, "input": listed, "scratch": Scratch(count)},
        )
    ]


@dataclass(frozen=True)
class PostprocessKernel(Kernel):
    encodings: Anchored
    scores: Anchored
    anchors: int
    classes: int
    most_boxes: int
    most_of_a_class: int
    is_by_class: bool
    divisors: tuple[float, ...]
    overlap: float
    threshold: Value

    name = "postprocess"
    parameters = (
        *_written("output", "classes", "kept_scores", "total"),
        *map(takes.source, ("encodings", "scores")),
        takes.constant("anchors"),
        takes.scratch(),
    )

    @property
    def variant(self) -> str:
        return f"{self.name} {'stored, in ' if self.scores.operand.type != FLOAT32 else ''}float32"

    def work(self, rows: int) -> Terms:
        """Of a picture in which about as many boxes are found as there is room for."""
        boxes = min(self.most_boxes, self.anchors)
        return {
            "calls": 1,
            "scores": self.anchors * self.classes,
            "boxes": boxes,
            "searched": boxes * self.anchors,
        }


@calls.register
def _(layer: Postprocess) -> list[Call]:
    encodings, scores = layer.sources
    kernel = PostprocessKernel(
        Anchored.of(layer.encodings),
        Anchored.of(layer.scores),
        len(layer.anchors),
        layer.classes,
        layer.output.shape[1],
        layer.most_of_a_class or 0,
        layer.most_of_a_class is not None,
        layer.divisors,
        layer.overlap,
        Value.least_reaching(layer.threshold, scores),
    )
    arguments: Arguments = {
        **dict(zip(("output", "classes", "kept_scores", "total"), layer.outputs, strict=True)),
        "encodings": encodings,
        "scores": scores,
        "anchors": layer.anchors.ravel(),
        "scratch": Scratch(INT16.itemsize * len(layer.anchors)),
    }
    return [Call(kernel, 1, arguments)]


KERNELS = (CandidatesKernel, PostprocessKernel, SuppressKernel, TopKernel)
