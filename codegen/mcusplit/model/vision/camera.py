"""Puts a camera's frame before a model."""

from dataclasses import replace

import numpy as np

from mcusplit.base.errors import InputError
from mcusplit.ir.graph import UINT8, Array, Graph, Tensor
from mcusplit.ir.graph.sketch import Sketch
from mcusplit.ir.ops.blending import INTERPOLATIONS
from mcusplit.ir.ops.colours import PIXEL_BYTES
from mcusplit.ir.ops.pixels import LEVELS, PIXELS
from mcusplit.ir.ops.registry import interpret_each
from mcusplit.model.samples import Preprocessing
from mcusplit.model.samples.given import to_stored
from mcusplit.model.samples.pictures import Camera, Framing
from mcusplit.model.simplify.joining import with_distinct_names

FRAME_NAME = "frame"


def level_table(tensor: Tensor, preprocessing: Preprocessing) -> tuple[Array, Array]:
    """[channel, level]: what an image input stores for it, and whether that is clipped."""
    channels, one = tensor.shape[-1], replace(tensor, shape=())
    real = preprocessing.apply(np.arange(LEVELS).repeat(channels), tensor.shape).T
    stored, clipped = zip(*(to_stored(one, value) for value in real.flat), strict=True)
    return np.reshape(stored, real.shape), np.reshape(clipped, real.shape) > 0


def behind_camera(graph: Graph, camera: Camera, preprocessing: Preprocessing) -> Graph:
    (source,), sketch = graph.inputs, Sketch("camera", graph.layers[0].number)
    frame = Tensor(FRAME_NAME, (1, *camera.size, PIXEL_BYTES[camera.format]), UINT8)
    framing = Framing.read(preprocessing.framing)
    down, across = framing.extents(camera.size, source.shape[1:3])
    sketch.add(
        PIXELS,
        [frame, sketch.constant(level_table(source, preprocessing)[0], source.dtype)],
        source,
        format=list(PIXEL_BYTES).index(camera.format),
        interpolation=INTERPOLATIONS.index(preprocessing.interpolation),
        height=down.scaled,
        width=across.scaled,
        top=down.offset,
        left=across.offset,
        fill=framing.fill,
        reverses_channels=preprocessing.channel_order == "bgr",
    )
    for problem in interpret_each(replace(graph, layers=tuple(sketch.layers)))[1].values():
        raise InputError(f"The conversion of the camera's frames {problem}. Check --camera.")
    return with_distinct_names(
        replace(graph, layers=(*sketch.layers, *graph.layers), inputs=(frame,))
    )
