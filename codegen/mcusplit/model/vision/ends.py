"""Gives a model the camera and the decoder that were asked for."""

import msgspec

from mcusplit.base.progress import notice
from mcusplit.ir.graph import Graph
from mcusplit.ir.ops.blending import Extent
from mcusplit.model.samples import Preprocessing, SampleFormat
from mcusplit.model.samples.format import is_image
from mcusplit.model.samples.pictures import Camera, Framing
from mcusplit.model.vision.camera import behind_camera, level_table
from mcusplit.model.vision.decoding import Decoding

# A quantised range often ends a level or two short.
NOTICED_LEVELS = 8


def with_ends(graph: Graph, format: SampleFormat, decoding: Decoding) -> tuple[Graph, SampleFormat]:
    preprocessing, shape = format.preprocessing, graph.inputs[0].shape if graph.inputs else ()
    camera = Camera.read(preprocessing.camera) if preprocessing.camera else None
    extents: tuple[Extent, ...] = ()
    if is_image(shape):
        own = camera.size if camera else shape[1:3]
        framing = Framing.read(preprocessing.framing) if camera else Framing()
        extents = framing.extents(own, shape[1:3])[::-1]
    ended, results = decoding.decoded(graph, extents)
    if camera:
        ended = behind_camera(ended, camera, preprocessing)
        preprocessing = Preprocessing(framing=preprocessing.framing)
    names = {tensor.name for tensor in (*ended.inputs, *ended.outputs)}
    axes = {name: order for name, order in format.axes.items() if ended is graph or name in names}
    return ended, msgspec.structs.replace(
        format, preprocessing=preprocessing, axes=axes, camera=camera, results=results
    )


def float_detector(graph: Graph, format: SampleFormat, decoding: Decoding) -> Graph | None:
    """With its ends, and with --mean and --scale within it even where there is no camera."""
    ended, own = with_ends(graph, format, decoding)
    if not own.results or own.results.kind == "top":
        return None
    if own.camera:
        return ended
    _, height, width, channels = graph.inputs[0].shape
    whole = msgspec.structs.replace(
        format.preprocessing, framing="stretch", interpolation="nearest"
    )
    return behind_camera(
        ended, Camera(width, height, "GREY8" if channels == 1 else "RGB888"), whole
    )


def note_clipped_levels(graph: Graph, preprocessing: Preprocessing) -> None:
    clipped = (
        level_table(graph.inputs[0], preprocessing)[1].sum(1).max() if preprocessing.camera else 0
    )
    if clipped > NOTICED_LEVELS:
        notice(
            f"{clipped} of the camera's 256 levels are outside the range of {graph.name}'s input, "
            "and are clipped. Check --scale and --mean, and any calibration data."
        )
