"""The headers that fill the whole model's input, and read its results."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcusplit.base.progress import notice
from mcusplit.compiler.emit.listener import render_listener
from mcusplit.compiler.partition import Placement
from mcusplit.compiler.rendering.templates import render
from mcusplit.ir.graph import INT32, INT64, UINT8, Array, Tensor
from mcusplit.ir.ops.pixels import LEVELS, level_offset
from mcusplit.model.samples import Preprocessing, SampleFormat
from mcusplit.model.samples.format import is_image
from mcusplit.model.samples.pictures import Framing
from mcusplit.model.vision.camera import level_table


@dataclass(frozen=True)
class _Imaging:
    """For mcs_imaging_t."""

    interpolation: str
    framing: Framing
    covered: tuple[int, int]
    table: Array | None
    value_bytes: int
    table_step: int
    offset: int
    may_clip: bool
    first_unclipped: Sequence[int]
    unclipped: Sequence[int]


def render_helpers(placement: Placement, format: SampleFormat, name: str) -> dict[str, bytes]:
    graph, stream, labels, files = placement.graph, format.stream, format.class_labels, {}
    if labels:
        files[f"{name}_labels.h"] = render("labels.h", name=name, labels=labels).encode()
    if format.results:
        files[f"{name}_results.h"] = _results_header(placement, format, name)
    if stream and stream.front_end:
        return files | render_listener(placement, stream, name, labels)
    if len(graph.inputs) == 1 and graph.inputs[0].dtype not in (INT32, INT64) and not format.camera:
        files[f"{name}_input.h"] = _input_header(placement, format, name)
    return files


def _input_header(placement: Placement, format: SampleFormat, name: str) -> bytes:
    (tensor,), preprocessing = placement.graph.inputs, format.preprocessing
    channels, is_streamed = (
        preprocessing.channels(tensor.shape or (1,)),
        placement.goal.stream_input,
    )
    means, scales = np.broadcast_arrays(
        *(np.array(each, np.float32) for each in (preprocessing.mean, preprocessing.scale))
    )
    readings, sees = (
        tensor.elements // channels,
        is_image(tensor.shape) and not preprocessing.window,
    )
    return render(
        "input.h",
        name=name,
        means=means,
        scales=scales,
        channels=channels,
        readings=readings,
        is_streamed=is_streamed,
        stream=format.stream,
        reverses_channels=preprocessing.channel_order == "bgr",
        imaging=_imaging(tensor, preprocessing, name, is_streamed=is_streamed) if sees else None,
        stride=preprocessing.stride or readings,
    ).encode()


def _imaging(
    tensor: Tensor, preprocessing: Preprocessing, name: str, *, is_streamed: bool
) -> _Imaging:
    interpolation, framing = preprocessing.interpolation, Framing.read(preprocessing.framing)
    if is_streamed and (interpolation, framing) != ("nearest", Framing()):
        notice(
            f"With --stream-input, {name}_put_pixels sees one row, so it only stretches that by the "
            "nearest pixel. Give --camera for the board to apply --interpolation and --framing."
        )
        interpolation, framing = "nearest", Framing()
    table, is_clipped = level_table(tensor, preprocessing)
    offset = level_offset(table) if table.itemsize == 1 else None
    table = table[:1] if (table == table[0]).all() else table
    return _Imaging(
        interpolation,
        framing,
        framing.covered(tensor.shape[1:3]),
        np.frombuffer(table.tobytes(), UINT8) if offset is None else None,
        table.itemsize,
        LEVELS if len(table) > 1 else 0,
        (offset or 0) % LEVELS,
        bool(is_clipped.any()),
        is_clipped.argmin(1).tolist(),
        (~is_clipped).sum(1).tolist(),
    )


def _results_header(placement: Placement, format: SampleFormat, name: str) -> bytes:
    assert format.results
    tensors = [placement.graph.outputs[place] for place in format.results.outputs]
    id, group = next(x for x in enumerate(placement.groups) if tensors[0] in x[1].outputs)
    return render(
        "results.h",
        name=name,
        results=format.results,
        group=id,
        outputs=[group.outputs.index(tensor) for tensor in tensors],
        room=tensors[0].shape[-1 if format.results.kind == "top" else -2],
        size=placement.graph.inputs[0].shape[1:3],
        has_camera=bool(format.camera),
        has_labels=bool(format.class_labels),
    ).encode()
