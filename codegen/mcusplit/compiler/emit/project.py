"""Renders every file of the PlatformIO project in memory."""

import json
from collections.abc import Mapping, Sequence

from mcusplit.base import resources
from mcusplit.compiler.emit import firmware
from mcusplit.compiler.emit.helpers import render_helpers
from mcusplit.compiler.emit.model import Naming, render_devices
from mcusplit.compiler.emit.plans import Project, with_models
from mcusplit.compiler.partition import Placement
from mcusplit.compiler.rendering.groups import tflite_files
from mcusplit.compiler.rendering.templates import render
from mcusplit.model.conversion import Converted
from mcusplit.target.board import Board, Renode, runtime_of
from mcusplit.target.board.runtimes import known_runtimes
from mcusplit.target.plan import (
    RENODE_SCRIPT,
    TRACE_STACK_BYTES,
    TRACES_FILE,
    TWINS_FILE,
    DevicePlan,
    Plan,
)

DOCUMENTED_HEADERS = (*firmware.USER_HEADERS, *firmware.ARDUINO_HEADERS, "mcs_port.h")
MOST_PAINTED_BYTES = 4096


def render_project(
    placement: Placement, converted: Converted, naming: Naming, source_files: Mapping[str, bytes]
) -> Project:
    name = naming.prefix
    files = tflite_files(placement.groups) | dict(source_files)
    files[".gitignore"] = b".pio/\n"
    helpers = render_helpers(placement, converted.format, name)
    listener = {path: helpers.pop(path) for path in [*helpers] if path.startswith(f"{name}_audio.")}
    files |= {f"include/{path}": content for path, content in helpers.items()}
    plan, rendered = render_devices(placement, converted, name)
    devices = [device for device, _ in rendered]
    twins = {
        d.name: d.emulated() for d in devices if d.twin and (d.twin.uarts or not d.onward_uart)
    }
    for device, sources in rendered:
        sources |= listener
        # A twin that runs a sketch at all runs the board's own.
        for each in filter(None, (twins.get(device.name), device)):
            main = "sketch.cpp" if each.board.uses_arduino else "main.c"
            sources[main] = render(f"project/{main}", name=name, device=each).encode()
        files |= {f"src/{device.name}/{path}": content for path, content in sources.items()}
    files |= _renode_files(plan, devices)
    for board in (device.board for device in devices if device.board.runtime):
        files |= _runtime_dependency(board)
    boards = [device.board for device in (*devices, *twins.values())]
    files |= {f"src/link/{path}": text for path, text in firmware.link_sources(files, name).items()}
    for board in (board for board in boards if board.build):
        files |= _local_platform(board)
    headers = firmware.headers_for(files, DOCUMENTED_HEADERS, boards)
    files |= {f"include/{path}": text for path, text in headers.items()}
    own = [(device.name, device) for device in devices if not device.board.is_bare]
    traces = [(folder, plan.traced(device)) for folder, device in (*own, *twins.items())]
    configurations = {"platformio.ini": own, TWINS_FILE: list(twins.items()), TRACES_FILE: traces}
    for path, environments in configurations.items():
        files |= {
            f"boards/{d.name}.json": _board_manifest(d) for _, d in environments if d.board.build
        }
        if environments:
            files[path] = render(
                "project/platformio.ini",
                environments=environments,
                runtimes=known_runtimes(),
                painted_bytes=_painted_bytes if path == TRACES_FILE else None,
            ).encode()
    return with_models(plan, converted, files)


def _painted_bytes(board: Board) -> int:
    """The stack that a trace build can paint. The PC's has no stated limit."""
    return (
        min(max(board.stack_bytes - TRACE_STACK_BYTES, 1), MOST_PAINTED_BYTES)
        if board.stack_bytes
        else MOST_PAINTED_BYTES
    )


def _renode_files(plan: Plan, devices: Sequence[DevicePlan]) -> dict[str, bytes]:
    files, machines = {}, []
    for device in devices:
        if isinstance(emulator := device.board.emulator, Renode):
            machines.append(device)
            files[f"renode/{emulator.platform}"] = (
                resources.FIRMWARE / "emulators" / emulator.platform
            ).read_bytes()
    if machines:
        script = render("project/network.resc", devices=machines, is_chain=plan.link == "chain")
        files[RENODE_SCRIPT] = script.encode()
    return files


def _runtime_dependency(board: Board) -> dict[str, bytes]:
    """A manifest that builds a local copy where it lies, and what the runtime asks of a platform."""
    runtime, files = runtime_of(board), {}
    for path in sorted((resources.FIRMWARE / runtime.backend).iterdir()):
        files[f"{'include' if path.suffix == '.h' else 'src/ports'}/{path.name}"] = (
            path.read_bytes()
        )
    if board.library:
        build = {
            "srcDir": board.library,
            "srcFilter": runtime.sources,
            "libLDFMode": "off",
        }
        manifest = {"name": f"local-{runtime.name}", "version": "0.0.0", "build": build}
        files[f"lib/local-{runtime.name}/library.json"] = json.dumps(manifest, indent=2).encode()
    return files


def _local_platform(board: Board) -> dict[str, bytes]:
    """What builds the board with a compiler on PATH."""
    assert board.build is not None
    platform = ["platform/platform.json", "platform/builder/main.py"]
    platform += ["tool-scons/package.json", "tool-scons/scons.py"]
    if board.uses_arduino:
        platform += ["platform/builder/arduino.py", "platform/no_model.cpp"]
        ports = [board.build.linker_script]
    else:
        platform += ["platform/no_model.c"]
        ports = ["serve.c", *board.build.port_sources, board.build.linker_script]
    files = {path: firmware.read(f"platformio/{path}") for path in platform}
    return files | {f"src/ports/{name}": firmware.read(f"ports/{name}") for name in ports if name}


def _board_manifest(device: DevicePlan) -> bytes:
    board, build = device.board, device.board.build
    assert build is not None
    settings: dict[str, object] = {
        "compiler": build.compiler,
        "cpu_flags": build.cpu_flags,
        "link_flags": build.link_flags,
        "uses_cxx": board.uses_cxx,
        "f_cpu": f"{board.clock_hz}L",
    }
    if build.linker_script:
        settings["ldscript"] = f"ports/{build.linker_script}"
        settings["memory"] = board.linker_symbols
    elif board.uses_arduino:  # The names in the AVR linker's own script.
        settings["memory"] = {
            "__TEXT_REGION_LENGTH__": board.flash_bytes,
            "__DATA_REGION_LENGTH__": max(0, board.ram_bytes - board.stack_bytes),
        }
    manifest = {
        "name": device.name,
        "vendor": "mcusplit",
        "url": "",
        "frameworks": (["arduino"] if board.uses_arduino else []),
        "build": settings,
        "upload": {"maximum_size": board.flash_bytes, "maximum_ram_size": board.ram_bytes},
    }
    return json.dumps(manifest, indent=2).encode() + b"\n"
