"""Ends a model with the layers that give its classes or boxes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

import numpy as np

from mcusplit.base.errors import InputError
from mcusplit.ir.graph import FLOAT32, INT32, Array, Graph, Layer, Tensor
from mcusplit.ir.graph.sketch import Sketch
from mcusplit.ir.ops.blending import Extent
from mcusplit.ir.ops.boxes import BOX_VALUES, MOST_BOXES
from mcusplit.ir.ops.candidates import CANDIDATES, BoxCoding, ScoreCoding
from mcusplit.ir.ops.postprocess import POSTPROCESS, Postprocess
from mcusplit.ir.ops.registry import interpret_each
from mcusplit.ir.ops.suppression import SUPPRESSION
from mcusplit.model.samples import Data
from mcusplit.model.samples.class_labels import Classes
from mcusplit.model.samples.files import read_numbers
from mcusplit.model.samples.format import is_image
from mcusplit.model.samples.pictures import Results
from mcusplit.model.simplify import fold_constants
from mcusplit.model.simplify.joining import with_distinct_names
from mcusplit.model.vision.decoder import Decoder, read_decoder
from mcusplit.model.vision.heads import Head, HeadFinder

USUAL_TOP = 5
# Several anchors see each thing.
CANDIDATES_FOR_A_BOX = 4


@dataclass(frozen=True)
class Decoding:
    decode: str | None = None
    anchors: Data | None = None
    threshold: float | None = None

    def classes_of(self, graph: Graph) -> Classes:
        """It also refuses what `decoded` would."""
        if not self.decode and self.anchors is not None:
            raise InputError("--anchors goes with --decode, which names the kind of detector.")
        if own := _own_postprocess(graph):
            if self.decode:
                raise InputError(f"{graph.name} ends with {POSTPROCESS}, and needs no --decode.")
            return Classes(own.classes, own.scores.start > 0)
        if not self.decode or self._decoder.kind == "top":
            return Classes((graph.outputs[0].shape or (1,))[-1])
        head = self._heads(graph)[0]
        return Classes(head.classes, head.has_background)

    def decoded(self, graph: Graph, extents: Sequence[Extent]) -> tuple[Graph, Results | None]:
        """`extents` say how the device's input lies in the model's: across, and then down."""
        if own := _own_postprocess(graph):
            (x, left), (y, top) = (extent.back for extent in extents)
            places = tuple(map(graph.outputs.index, own.outputs))
            gains = x * extents[0].size, y * extents[1].size
            return graph, Results("postprocess", places, own.classes, gains, (left, top))
        if not self.decode:
            return graph, None
        decoder, classes = self._decoder, self.classes_of(graph).count
        if decoder.kind == "top":
            return _checked(_with_top(graph, decoder)), Results("top", (0, 1), classes)
        ended = _checked(_with_boxes(graph, decoder, self._heads(graph), extents))
        return ended, Results("centroids" if decoder.kind == "fomo" else "boxes", (0, 1), classes)

    @property
    def _decoder(self) -> Decoder:
        return read_decoder(self.decode or "", self.threshold)

    def _heads(self, graph: Graph) -> list[Head]:
        if len(graph.inputs) != 1 or not is_image(graph.inputs[0].shape):
            raise InputError(
                f"A detector takes one image, with channels last, unlike {graph.name}."
            )
        given = self.anchors
        anchors = (
            None
            if given is None
            else given
            if isinstance(given, np.ndarray)
            else read_numbers(Path(str(given)))
        )
        if anchors is not None and not np.isfinite(anchors).all():
            raise InputError("--anchors holds NaN or infinity. Save the anchors again.")
        return HeadFinder(graph, self._decoder, anchors).heads()


def _own_postprocess(graph: Graph) -> Postprocess | None:
    """One whose results are all among the outputs, in a model that sees."""
    ending = (
        x for x in graph.layers if x.operator == POSTPROCESS and {*x.outputs} <= {*graph.outputs}
    )
    found = interpret_each(replace(graph, layers=tuple(ending)))[0].values()
    sees = len(graph.inputs) == 1 and is_image(graph.inputs[0].shape)
    return next((each for each in found if sees and isinstance(each, Postprocess)), None)


def _checked(graph: Graph) -> Graph:
    own = tuple(x for x in graph.layers if x.operator in (CANDIDATES, SUPPRESSION, "TOPK_V2"))
    for layer, problem in interpret_each(replace(graph, layers=own))[1].items():
        raise InputError(
            f"--decode cannot read {graph.name}'s outputs: its {layer.operator} {problem}."
        )
    return with_distinct_names(fold_constants(graph))


def _with_top(graph: Graph, decoder: Decoder) -> Graph:
    scores, sketch = graph.outputs[0], Sketch("top", graph.layers[-1].number)
    if not 1 < scores.elements == scores.shape[-1] or (decoder.k or 0) > scores.elements:
        raise InputError(
            f"--decode top needs a first output of at least {max(decoder.k or 0, 2)} scores, and that of "
            f"{graph.name} has the shape {scores.shape}."
        )
    shape = (*scores.shape[:-1], decoder.k or min(USUAL_TOP, scores.elements))
    outputs = [replace(sketch.like(scores, shape), name="scores"), Tensor("classes", shape, INT32)]
    sketch.add_several("TOPK_V2", [scores, sketch.constant(shape[-1])], outputs)
    return replace(
        graph, layers=(*graph.layers, *sketch.layers), outputs=(*outputs, *graph.outputs[1:])
    )


def _with_boxes(
    graph: Graph, decoder: Decoder, heads: Sequence[Head], extents: Sequence[Extent]
) -> Graph:
    layers, lists = list(graph.layers), []
    for index, head in enumerate(heads):
        # Straight after its head, which then need not be kept.
        read = (head.boxes.tensor, head.scores.tensor)
        place = max(i for i, layer in enumerate(layers) if any(t in read for t in layer.outputs))
        layers.insert(
            place + 1, listing := _candidates(head, decoder, f"head_{index}", layers[place].number)
        )
        lists.append(listing.outputs[0])
    sketch, joins = Sketch("boxes", layers[-1].number), heads[0].box_coding == "cells"
    gains, offsets = np.transpose([extent.back for extent in extents])
    if joins:
        gains = gains * [x.size for x in extents] / [heads[0].columns, heads[0].rows]
    mapping: Array = np.array([gains, offsets, [extent.source for extent in extents]])
    outputs = [Tensor("boxes", (decoder.max, BOX_VALUES), FLOAT32), Tensor("counts", (2,), INT32)]
    sketch.add_several(
        SUPPRESSION,
        [sketch.join(lists, 0), sketch.constant(mapping, FLOAT32)],
        outputs,
        joins=joins,
        ignores_classes=decoder.agnostic == "yes",
        overlap=decoder.iou,
    )
    return replace(graph, layers=(*layers, *sketch.layers), outputs=tuple(outputs))


def _candidates(head: Head, decoder: Decoder, stem: str, number: int) -> Layer:
    sketch = Sketch(stem, number)
    room = min(decoder.candidates or CANDIDATES_FOR_A_BOX * decoder.max, head.anchors, MOST_BOXES)
    views = {
        f"{name}_{key}": value
        for name, view in (("box", head.boxes), ("score", head.scores))
        for key, value in (
            ("start", view.start),
            ("step", view.anchor_stride),
            ("stride", view.stride),
        )
    }
    sketch.add(
        CANDIDATES,
        [head.boxes.tensor, head.scores.tensor, sketch.constant(head.shapes, FLOAT32)],
        sketch.tensor((room + 1, BOX_VALUES), FLOAT32),
        box_coding=get_args(BoxCoding).index(head.box_coding),
        score_coding=get_args(ScoreCoding).index(head.score_coding),
        rows=head.rows,
        columns=head.columns,
        classes=1 if head.score_coding == "numbered" else head.classes,
        cell_width=float(head.cell[0]),
        cell_height=float(head.cell[1]),
        threshold=decoder.threshold,
        **views,
        **{"bins": 1, "centre_gain": 1.0, "size_gain": 1.0, **head.settings},
    )
    return sketch.layers[0]
