"""Runs a generated model once against the reference, before it is handed over."""

import contextlib
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np
import serial

from mcusplit.api.cases import cases_for, group_values, selftest_header
from mcusplit.base.errors import BuildError, ConversionError, DeviceError, InputError
from mcusplit.base.tools import find_program
from mcusplit.compiler.backends.native.portable import with_portable_kernels
from mcusplit.compiler.backends.scheduled import ScheduledDevice
from mcusplit.compiler.emit import Naming, Project, render_library
from mcusplit.compiler.kernels import family_named
from mcusplit.compiler.partition import Placement
from mcusplit.compiler.rendering.templates import render
from mcusplit.device.building.direct import compile_directly
from mcusplit.device.link.emulators import emulate
from mcusplit.device.verification import Tolerance
from mcusplit.ir.graph import Array, Tensor
from mcusplit.model.conversion import Converted
from mcusplit.target.board import Board, Qemu, known_boards, load_board
from mcusplit.target.plan import DevicePlan

SAMPLE_COUNT = 3
START_SECONDS = 30
# Of the emulated board's memory; the rest is for the recorded samples and the estimate's error.
USABLE_SHARE = 0.5
_FAILURES = {
    b"N": "differs from the reference",
    b"E": "returned an error",
    b"F": "crashed",
    b"": "gave no answer",
}


@dataclass(frozen=True)
class LibraryRun:
    device: str
    board: str | None = None
    """The emulated board, or `host`, that it ran on."""
    has_own_kernels: bool = False
    """False where portable kernels stood in, in the same schedule."""
    samples: int = 0
    reference: str | None = None
    not_run: str | None = None
    """Why, if so."""


def run_generated(
    placement: Placement, converted: Converted, naming: Naming, project: Project
) -> list[LibraryRun]:
    """Raises unless every model that can run here is right."""
    with tempfile.TemporaryDirectory(prefix="mcusplit-") as scratch:
        runner = _LibraryRunner(placement, converted, naming, project, Path(scratch))
        return [runner.run(device) for device in project.plan.boards]


@dataclass
class _LibraryRunner:
    placement: Placement
    converted: Converted
    naming: Naming
    project: Project
    scratch: Path
    _answers: tuple[list[dict[Tensor, Array]], str] | None = None

    def run(self, planned: DevicePlan) -> LibraryRun:
        device = self.placement.devices[planned.address - 1]
        if not isinstance(device, ScheduledDevice) or device.board.runtime:
            return LibraryRun(planned.name, not_run=f"that needs a build of {device.board.runtime}")
        for board in _places_to_run(device):
            values, reference = self._right_answers()
            if not values:
                return LibraryRun(planned.name, not_run="seeded samples give it no right answer")
            has_own_kernels = device.board.kernels == board.kernels or _is_plain_c(device)
            try:
                failure = self._failure(planned, board, has_own_kernels, values)
            except (BuildError, DeviceError) as error:
                if not self._works_at_all(board):
                    continue
                failure = f"could not be built or started ({error})"
            if failure:
                raise ConversionError(
                    f"The model that was generated for {planned.name} {failure} on {board.name}, so "
                    "nothing was written. This is a fault in mcusplit: please report it. `mcusplit run "
                    "--emulate` names the layer, another --optimize may avoid it, and --no-verify "
                    "writes the code all the same."
                )
            return LibraryRun(planned.name, board.name, has_own_kernels, len(values), reference)
        return LibraryRun(planned.name, not_run="there is no working C compiler here")

    def _right_answers(self) -> tuple[list[dict[Tensor, Array]], str]:
        """Up to the first sample that leads to NaN, which matches nothing."""
        if self._answers is None:
            plan, self._answers = self.project.plan, ([], "")
            with contextlib.suppress(InputError), contextlib.ExitStack() as stack:
                cases = cases_for(
                    self.converted.model,
                    plan,
                    {"samples": SAMPLE_COUNT},
                    stack,
                    self.converted.whole,
                )
                values, reference = group_values(plan, cases)
                has_nan = [any(np.isnan(x).any() for x in each.values()) for each in values]
                self._answers = values[: [*has_nan, True].index(True)], reference
        return self._answers

    def _failure(
        self,
        planned: DevicePlan,
        board: Board,
        has_own_kernels: bool,
        values: list[dict[Tensor, Array]],
    ) -> str | None:
        library, name = self._library(planned, has_own_kernels), self.naming.prefix
        planned = next(each for each in library.plan.boards if each.name == planned.name)
        own = f"{planned.name}/" if len(library.plan.boards) > 1 else ""
        source = next(
            x for x in library.files if x in (f"{own}{name}_model.c", f"{own}src/{name}_model.c")
        )
        folder = self.scratch / f"{planned.name}_{board.name}"
        folder.mkdir()
        for path, content in library.files.items():
            if Path(path).parent == Path(source).parent:
                (folder / Path(path).name).write_bytes(content)
        header = selftest_header(library.plan, planned, self.converted.model, values, Tolerance())
        (folder / "selftest.h").write_bytes(header)
        work = len(values) * sum(library.plan.groups[id].work for id in planned.groups)
        letter = _answer(board, folder, name, START_SECONDS + work / board.slowest_macs_per_second)
        return None if letter == b"Y" else _FAILURES.get(letter, "crashed")

    def _library(self, planned: DevicePlan, has_own_kernels: bool) -> Project:
        """The very files that are handed over, where they can run here."""
        index = planned.address - 1
        device = self.placement.devices[index]
        assert isinstance(device, ScheduledDevice)
        if has_own_kernels and self.project.plan.library and not device.board.max_array_bytes:
            return self.project
        # Only AVR's linker keeps the pieces of a long array together.
        device = replace(device, board=msgspec.structs.replace(device.board, max_array_bytes=None))
        device = device if has_own_kernels else with_portable_kernels(device)
        placement = replace(self.placement, devices={**self.placement.devices, index: device})
        return render_library(placement, self.converted, self.naming, "c")

    def _works_at_all(self, board: Board) -> bool:
        with contextlib.suppress(BuildError, DeviceError):
            return _answer(board, self.scratch, None, START_SECONDS) == b"Y"
        return False


def _is_plain_c(device: ScheduledDevice) -> bool:
    return family_named(device.board.kernels).is_plain_c


def _places_to_run(device: ScheduledDevice) -> Iterator[Board]:
    """An emulated core for kernels that need one, and then the PC."""
    own = device.board
    cores = [
        board
        for board in (() if _is_plain_c(device) else known_boards())
        if isinstance(board.emulator, Qemu)
        and board.kernels == own.kernels
        and device.flash_bytes < USABLE_SHARE * board.flash_bytes
        and device.arena_bytes + device.needs.static_bytes < USABLE_SHARE * board.ram_bytes
    ]
    cores.sort(key=lambda board: board.name not in (own.name, own.twin and own.twin.board))
    for board in (*cores[:1], load_board("host")):
        if all(map(find_program, (*board.build_tools, *board.emulator_tools))):
            yield board


def _answer(board: Board, folder: Path, name: str | None, seconds: float) -> bytes:
    main, elf = folder / "run_once.c", folder / "run_once.elf"
    main.write_text(render("library/run_once.c", name=name or ""))
    compile_directly(board, [main, *([folder / f"{name}_model.c"] if name else [])], [folder], elf)
    deadline, letter = time.monotonic() + seconds, b""
    with emulate(board, elf) as emulation:
        try:
            with serial.serial_for_url(emulation.url, timeout=1) as port:
                while not letter and time.monotonic() < deadline:
                    port.write(b"?")
                    letter = port.read(1)
        except serial.SerialException:
            return b"F"
    return letter
