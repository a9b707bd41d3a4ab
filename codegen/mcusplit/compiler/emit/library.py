"""Renders a device's model as a library that builds without mcusplit."""

from dataclasses import dataclass

from msgspec.structs import replace

from mcusplit.compiler.emit import firmware
from mcusplit.compiler.emit.helpers import render_helpers
from mcusplit.compiler.emit.model import Naming, render_devices
from mcusplit.compiler.emit.plans import Project, with_models
from mcusplit.compiler.partition import Placement
from mcusplit.compiler.rendering.groups import tflite_files
from mcusplit.compiler.rendering.templates import render
from mcusplit.model.conversion import Converted
from mcusplit.options.choices import LibraryForm
from mcusplit.target.board import runtime_of


@dataclass(frozen=True)
class _Layout:
    sources: str
    templates: dict[str, str]
    """By the path that each is written to; {} stands for the library's name."""


_LAYOUTS: dict[LibraryForm, _Layout] = {
    "arduino": _Layout(
        "src/",
        {
            "library.properties": "library.properties",
            "examples/{0}_example/{0}_example.ino": "example.ino",
        },
    ),
    "platformio": _Layout(
        "src/",
        {
            "library.json": "library.json",
            "examples/arduino/main.cpp": "example.ino",
            "examples/plain/main.c": "example.c",
        },
    ),
    "esp-idf": _Layout(
        "src/",
        {
            "CMakeLists.txt": "component.cmake",
            "idf_component.yml": "idf_component.yml",
            "example/CMakeLists.txt": "idf_project.cmake",
            "example/sdkconfig.defaults": "sdkconfig.defaults",
            "example/partitions.csv": "partitions.csv",
            "example/main/CMakeLists.txt": "idf_main.cmake",
            "example/main/main.c": "example.c",
        },
    ),
    "cmake": _Layout("src/", {"CMakeLists.txt": "library.cmake", "example/main.c": "example.c"}),
    "zephyr": _Layout(
        "src/",
        {
            "zephyr/module.yml": "zephyr_module.yml",
            "Kconfig": "zephyr_kconfig",
            "CMakeLists.txt": "zephyr.cmake",
            "example/CMakeLists.txt": "zephyr_example.cmake",
            "example/prj.conf": "zephyr_prj.conf",
            "example/main.c": "example.c",
        },
    ),
    "c": _Layout("", {"example/main.c": "example.c"}),
}


@dataclass(frozen=True)
class _Partitions:
    """ESP-IDF's partition table, with one application."""

    planned_bytes: int
    app_offset_bytes = 64 << 10
    """Also the step in which an application is mapped."""
    most_chip_bytes = 16 << 20

    @property
    def app_bytes(self) -> int:
        whole_steps = self.planned_bytes + -self.planned_bytes % self.app_offset_bytes
        return min(whole_steps, self.most_chip_bytes - self.app_offset_bytes)

    @property
    def chip_megabytes(self) -> int:
        end_bytes = self.app_offset_bytes + self.app_bytes
        return next(size for size in (2, 4, 8, 16) if size << 20 >= end_bytes)


def render_library(
    placement: Placement, converted: Converted, naming: Naming, form: LibraryForm
) -> Project:
    """With several devices, each has its library in a folder of its name."""
    name, layout, graph = naming.prefix, _LAYOUTS[form], placement.graph
    files: dict[str, bytes] = {}
    whole, rendered = render_devices(placement, converted, name)
    helpers = render_helpers(placement, converted.format, name)
    if whole.devices[-1].board.is_python:
        files |= tflite_files(placement.groups)
    for plan, sources in rendered:
        device = placement.devices[plan.address - 1]
        sources |= helpers
        sources |= firmware.link_sources(sources, name)
        sources[f"{name}_link.h"] = render("link.h", name=name, device=plan).encode()
        for_arduino = firmware.ARDUINO_HEADERS if form in ("arduino", "platformio") else ()
        sources |= firmware.headers_for(
            sources, [*firmware.USER_HEADERS, *for_arduino], [plan.board]
        )
        group_id, group = next(iter(device.graphs.items()))
        values = {
            "name": name,
            "form": form,
            "damage": whole.damage,
            "device": plan,
            "runtime": runtime_of(device.board) if device.board.runtime else None,
            "sources": sorted(path for path in sources if not path.endswith(".h")),
            "ram_bytes": device.arena_bytes + device.needs.static_bytes,
            "partitions": _Partitions(device.board.flash_bytes + device.board.reserved_flash_bytes),
            "group": group_id,
            "streams_input": device.streams_input,
            "has_input_helpers": f"{name}_input.h" in sources,
            "listens": f"{name}_audio.h" in sources,
            "has_labels": bool(naming.class_labels) and group.outputs[:1] == graph.outputs[:1],
            "results": converted.format.results if {*graph.outputs} <= {*group.outputs} else None,
            "camera": converted.format.camera if group_id == 0 else None,
        }
        own = {layout.sources + path: content for path, content in sources.items()}
        for path, template in {**layout.templates, "README.md": "README.md"}.items():
            own[path.format(name)] = render(f"library/{template}", **values).encode()
        folder = f"{plan.name}/" if len(rendered) > 1 else ""
        files |= {folder + path: content for path, content in own.items()}
    return with_models(replace(whole, library=form), converted, files)
