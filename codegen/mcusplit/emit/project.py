"""Renders every file of the project in memory."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass

from mcusplit import resources
from mcusplit.emit.c_syntax import c_identifier
from mcusplit.emit.native import render_native
from mcusplit.emit.templates import render
from mcusplit.frontends.tflite import write_tflite
from mcusplit.graph import Graph, Tensor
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
from mcusplit.schedule import ARENA_ALIGNMENT_BYTES

FINGERPRINT_BYTES = 8


@dataclass(frozen=True)
class Project:
    plan: Plan
    files: dict[str, bytes]
    """By path in the project; plan.json is not among them."""


def render_project(placement: Placement, name: str, reference: bytes) -> Project:
    files = _runtime_files() | {REFERENCE_FILE: reference}
    devices, groups = [], []
    for index, device in enumerate(placement.devices):
        device_plan, device_files = _render_device(device, index, name)
        devices.append(device_plan)
        files |= {path: text.encode() for path, text in device_files.items()}
        for id, schedule in device.groups.items():
            groups.append(_group_plan(id, schedule.graph, placement))
            files[f"groups/tflite/{schedule.graph.name}.tflite"] = write_tflite(schedule.graph)
    files["platformio.ini"] = render("project/platformio.ini", devices=devices).encode()
    files[".gitignore"] = b".pio/\n"
    plan = Plan(
        FORMAT_NAME,
        FORMAT_VERSION,
        name,
        _tensor_plans(placement.graph.inputs),
        _tensor_plans(placement.graph.outputs),
        placement.split_at,
        tuple(groups),
        tuple(devices),
        {path: hashlib.sha256(files[path]).hexdigest() for path in sorted(files)},
    )
    return Project(plan, files)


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


def _render_device(device: Device, index: int, name: str) -> tuple[DevicePlan, dict[str, str]]:
    source = render_native(name, device)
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


def _group_plan(id: int, group: Graph, placement: Placement) -> GroupPlan:
    operations = [placement.operations[layer] for layer in group.layers]
    return GroupPlan(
        id,
        group.name,
        tuple(layer.number for layer in group.layers),
        _tensor_plans(group.inputs),
        _tensor_plans(group.outputs),
        sum(
            each.macs + sum(t.elements for t in (*each.sources, *each.outputs))
            for each in operations
        ),
    )
