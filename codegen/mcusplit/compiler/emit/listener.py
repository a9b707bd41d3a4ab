"""The files that take a signal as it comes, for a model with a front end."""

from collections.abc import Sequence

from msgspec.structs import replace

from mcusplit.base.progress import notice
from mcusplit.compiler.partition import Placement
from mcusplit.compiler.rendering.templates import render
from mcusplit.ir.graph import FLOAT32, INT16
from mcusplit.model.conversion import Converted
from mcusplit.model.samples.stream import Stream
from mcusplit.target.board import Board

# On the high side, for mcs_listener.h and the float arithmetic that it may bring in.
CODE_BYTES, RECORD_BYTES = 3072, 128


def _overlap_values(stream: Stream) -> int:
    return max(stream.span - stream.hop, 0) * stream.width


def with_listener(boards: Sequence[Board], converted: Converted) -> Sequence[Board]:
    """The first has less room, as the test firmware lacks what an application's would hold."""
    stream = converted.format.stream
    if not (boards and stream and stream.front_end):
        return boards
    scores = (
        stream.detection.smoothing * converted.model.graph.outputs[0].elements
        if stream.detection
        else 0
    )
    ram_bytes = _overlap_values(stream) * INT16.itemsize + scores * FLOAT32.itemsize + RECORD_BYTES
    first = replace(
        boards[0],
        firmware_ram_bytes=boards[0].firmware_ram_bytes + ram_bytes,
        firmware_flash_bytes=boards[0].firmware_flash_bytes + CODE_BYTES,
    )
    return [first, *boards[1:]]


def render_listener(
    placement: Placement, stream: Stream, name: str, labels: Sequence[str]
) -> dict[str, bytes]:
    if len(placement.groups) > 1:
        notice(
            f"There is no {name}_push_audio for a model in several groups. Give the first "
            f"{stream.span:,} samples at a time, every {stream.hop:,}."
        )
        return {}
    values = {
        "name": name,
        "stream": stream,
        "has_labels": bool(labels),
        "overlap_values": _overlap_values(stream),
        "classes": placement.graph.outputs[0].elements,
    }
    return {f"{name}_audio.{x}": render(f"audio.{x}", **values).encode() for x in "hc"}
