"""The C files of one device's model, which are the same in a project and in a library."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from mcusplit.compiler.backends import Device
from mcusplit.compiler.emit.network import chain_uarts, device_name, render_network
from mcusplit.compiler.emit.plans import describe
from mcusplit.compiler.kernels.walk import row_count
from mcusplit.compiler.partition import Placement
from mcusplit.compiler.rendering.c_syntax import c_identifier
from mcusplit.compiler.rendering.templates import render
from mcusplit.ir.graph import Graph, Tensor
from mcusplit.model.conversion import Converted
from mcusplit.target.board.description import Uart
from mcusplit.target.plan import DevicePlan, Plan

FINGERPRINT_BYTES = 8


@dataclass(frozen=True)
class Naming:
    prefix: str
    """Of the C symbols and their files."""
    class_labels: Sequence[str] = ()


def render_devices(
    placement: Placement, converted: Converted, name: str
) -> tuple[Plan, list[tuple[DevicePlan, dict[str, bytes]]]]:
    """The plan, and each device that has firmware with its sources."""
    uarts = chain_uarts(placement)
    rendered = [
        _render_model(device, index, uarts[index], converted, name)
        for index, device in placement.devices.items()
    ]
    plan = describe(placement, converted, name, [device for device, _ in rendered])
    rendered[0][1].update(render_network(plan))
    return plan, [(device, sources) for device, sources in rendered if not device.board.is_python]


def _render_model(
    device: Device,
    index: int,
    uarts: tuple[Uart | None, Uart | None],
    converted: Converted,
    name: str,
) -> tuple[DevicePlan, dict[str, bytes]]:
    sources = device.backend.sources(device, name, keeps_state=converted.state == "keep")
    # They hold every weight and shape, so any other model or cut has another fingerprint.
    role = f"{[uart is not None for uart in uarts]} {device.board.link.window_bytes}".encode()
    fingerprint = hashlib.sha256(b"".join([*sources.values(), role])).digest()[:FINGERPRINT_BYTES]
    plan = DevicePlan(
        device_name(index, device.board),
        index + 1,
        device.board,
        tuple(device.graphs),
        fingerprint.hex(),
        device.arena_bytes,
        device.arena_in_psram,
        device.twin,
        *uarts,
        device.hot_arena_bytes,
    )
    header = render(
        "model.h",
        name=name,
        graphs=device.graphs,
        fingerprint=fingerprint,
        index_names=_index_names,
        zip=zip,
        streamed_rows=row_count(device.graphs[0].inputs[0]) if device.streams_input else 0,
        arena_bytes=device.arena_bytes,
        device=plan,
        arena_alignment_bytes=device.arena_alignment_bytes,
    )
    return plan, sources | {f"{name}_model.h": header.encode()}


def _index_names(group: Graph, tensors: Sequence[Tensor]) -> list[str]:
    """A distinct word for each tensor, from the name that the user gave it."""
    words: dict[str, None] = {}
    for index, tensor in enumerate(tensors):
        word = c_identifier(group.aliases.get(tensor.name, tensor.name)).upper()
        while word in words:
            word += f"_{index}"
        words[word] = None
    return list(words)
