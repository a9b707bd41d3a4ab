"""Renders every file of the project in memory."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from mcusplit import resources
from mcusplit.conversion import Converted, Grouping, State
from mcusplit.emit.c_syntax import c_identifier
from mcusplit.emit.groups import tflite_files
from mcusplit.emit.native import render_native
from mcusplit.emit.templates import render
from mcusplit.graph import INT32, INT64, Graph, Layer, Tensor
from mcusplit.ops import Operation
from mcusplit.partition import Device, Placement
from mcusplit.plan import (
    FORMAT_NAME,
    FORMAT_VERSION,
    REFERENCE_FILE,
    DevicePlan,
    GroupPlan,
    Plan,
    TensorPlan,
)
from mcusplit.samples import Preprocessing, SampleFormat
from mcusplit.samples.format import is_image
from mcusplit.schedule import ARENA_ALIGNMENT_BYTES

FINGERPRINT_BYTES = 8


@dataclass(frozen=True)
class Project:
    plan: Plan
    files: dict[str, bytes]
    """By path in the project; plan.json is not among them."""


def render_project(
    placement: Placement, converted: Converted, name: str, source_files: Mapping[str, bytes]
) -> Project:
    files = _runtime_files() | tflite_files(placement.groups) | dict(source_files)
    files |= {REFERENCE_FILE: converted.model.content, ".gitignore": b".pio/\n"}
    devices = []
    for index, device in enumerate(placement.devices):
        device_plan, device_files = _render_device(device, index, name, converted.state)
        devices.append(device_plan)
        files |= {path: text.encode() for path, text in device_files.items()}
    files["platformio.ini"] = render("project/platformio.ini", devices=devices).encode()
    if helpers := _input_helpers(name, placement.graph, converted.format.preprocessing):
        files[f"include/{name}_input.h"] = helpers.encode()
    plan = _plan(
        placement.graph, placement.groups, placement.split_at, placement.operations, converted
    )
    return _with_files(replace(plan, name=name, devices=tuple(devices)), files)


def render_groups(
    outline: Graph, grouping: Grouping, files: dict[str, bytes], converted: Converted | None
) -> Project:
    """A folder with no firmware. Its plan speaks of the source's own layers and tensors."""
    return _with_files(_plan(outline, grouping.groups, grouping.split_at, {}, converted), files)


def _plan(
    graph: Graph,
    groups: Sequence[Graph],
    split_at: Sequence[int],
    operations: Mapping[Layer, Operation],
    converted: Converted | None,
) -> Plan:
    return Plan(
        FORMAT_NAME,
        FORMAT_VERSION,
        c_identifier(graph.name),
        _tensor_plans(graph.inputs),
        _tensor_plans(graph.outputs),
        tuple(split_at),
        converted.state if converted else "keep",
        converted.format if converted else SampleFormat(),
        tuple(_group_plan(id, group, operations) for id, group in enumerate(groups)),
        (),
        {},
    )


def _input_helpers(name: str, graph: Graph, preprocessing: Preprocessing) -> str | None:
    if not preprocessing.is_declared or graph.inputs[0].dtype in (INT32, INT64):
        return None
    tensor = graph.inputs[0]
    channels = preprocessing.channels(tensor.shape)
    means, scales = (
        np.broadcast_to(np.array(each, np.float32), channels)
        for each in (preprocessing.mean, preprocessing.scale)
    )
    return render(
        "input.h",
        name=name,
        NAME=name.upper(),
        means=means,
        scales=scales,
        readings=tensor.elements // channels,
        reverses_channels=preprocessing.channel_order == "bgr",
        is_image=is_image(tensor.shape) and not preprocessing.window,
        stride=preprocessing.stride or preprocessing.window,
    )


def _with_files(plan: Plan, files: dict[str, bytes]) -> Project:
    digests = {path: hashlib.sha256(files[path]).hexdigest() for path in sorted(files)}
    return Project(replace(plan, files=digests), files)


def _runtime_files() -> dict[str, bytes]:
    files = {}
    for path in sorted(resources.FIRMWARE.rglob("*.*")):
        top, *rest = path.relative_to(resources.FIRMWARE).parts
        if path.suffix not in (".c", ".h", ".ld", ".json", ".py"):
            continue
        if top == "platformio":
            files["/".join(rest)] = path.read_bytes()
        elif path.suffix == ".h":
            files[f"include/{path.name}"] = path.read_bytes()
        else:
            files[f"src/{top}/{path.name}"] = path.read_bytes()
    return files


def _render_device(
    device: Device, index: int, name: str, state: State
) -> tuple[DevicePlan, dict[str, str]]:
    source = render_native(name, device, keeps_state=state == "keep")
    # The source holds every weight and shape, so any other model or cut has another fingerprint.
    fingerprint = hashlib.sha256(source.encode()).digest()[:FINGERPRINT_BYTES]
    plan = DevicePlan(
        c_identifier(f"device{index}_{device.board.name}"),
        index + 1,
        device.board,
        tuple(device.groups),
        fingerprint.hex(),
        device.arena_bytes,
    )
    header = render(
        "model.h",
        name=name,
        NAME=name.upper(),
        groups=device.groups,
        fingerprint=fingerprint,
        index_names=_index_names,
        zip=zip,
        arena_bytes=device.arena_bytes,
        arena_alignment_bytes=ARENA_ALIGNMENT_BYTES,
    )
    return plan, {
        f"src/{plan.name}/{name}_model.c": source,
        f"src/{plan.name}/{name}_model.h": header,
        f"src/{plan.name}/main.c": render("project/main.c", name=name, address=plan.address),
        f"platform/boards/{plan.name}.json": _board_manifest(plan),
    }


def _board_manifest(device: DevicePlan) -> str:
    board, build = device.board, device.board.build
    settings: dict[str, object] = {
        "compiler": build.compiler,
        "cpu_flags": build.cpu_flags,
        "link_flags": build.link_flags,
    }
    if build.linker_script:
        settings["ldscript"] = f"ports/{build.linker_script}"
        settings["memory"] = {
            "MCS_FLASH_ORIGIN": build.flash_origin,
            "MCS_FLASH_BYTES": board.flash_bytes,
            "MCS_RAM_ORIGIN": build.ram_origin,
            "MCS_RAM_BYTES": board.ram_bytes,
            "MCS_STACK_BYTES": build.stack_bytes,
        }
    manifest = {
        "name": device.name,
        "vendor": "mcusplit",
        "url": "",
        "build": settings,
        "upload": {"maximum_size": board.flash_bytes, "maximum_ram_size": board.ram_bytes},
    }
    return json.dumps(manifest, indent=2) + "\n"


def _tensor_plans(tensors: Iterable[Tensor]) -> tuple[TensorPlan, ...]:
    return tuple(TensorPlan(t.name, t.shape, t.dtype.name, t.scale, t.zero_point) for t in tensors)


def _group_plan(id: int, group: Graph, operations: Mapping[Layer, Operation]) -> GroupPlan:
    tensors = (t for layer in group.layers for t in (*layer.activations, *layer.outputs))
    macs = sum(operations[layer].macs for layer in group.layers if layer in operations)
    return GroupPlan(
        id,
        group.name,
        tuple(layer.number for layer in group.layers),
        _tensor_plans(group.inputs),
        _tensor_plans(group.outputs),
        macs + sum(tensor.elements for tensor in tensors),
        bool(group.states()),
    )


def _index_names(group: Graph, tensors: Sequence[Tensor]) -> list[str]:
    """A distinct word for each tensor, from the name that the user gave it."""
    words: dict[str, None] = {}
    for index, tensor in enumerate(tensors):
        word = c_identifier(group.aliases.get(tensor.name, tensor.name)).upper()
        while word in words:
            word += f"_{index}"
        words[word] = None
    return list(words)
