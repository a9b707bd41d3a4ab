"""plan.json: all that building and verifying need to know about a generated project."""

import hashlib
import json
import math
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Annotated

import msgspec
import numpy as np

from mcusplit.base.errors import InputError
from mcusplit.base.records import Record
from mcusplit.model.frontends import Model, load_model
from mcusplit.model.samples import SampleFormat
from mcusplit.options.choices import LibraryForm, State, Wiring
from mcusplit.target.board import Board
from mcusplit.target.board.description import Uart

PLAN_FILE = "plan.json"
REFERENCE_FILE = "reference.tflite"
SOURCE_FILE = "source.tflite"
FLOAT_FILE = "float.tflite"
WHOLE_FILE = "whole.tflite"
FORMAT_NAME = "mcusplit-plan"
FORMAT_VERSION = 1
TWIN_SUFFIX = "_twin"
RENODE_SCRIPT = "network.resc"
TWINS_FILE = "twins.ini"
TRACE_SUFFIX = "_trace"
TRACES_FILE = "traces.ini"
# What an emulated board gets beyond its limits, so that its trace build always fits.
TRACE_FLASH_BYTES = 64 << 10
TRACE_RAM_BYTES = 1 << 10
TRACE_STACK_BYTES = 384
"""What the link itself may have used when an inference starts."""


Identifier = Annotated[str, msgspec.Meta(pattern=r"\A[a-z][a-z0-9_]*\Z")]


class TensorPlan(Record, frozen=True):
    name: str
    shape: tuple[int, ...]
    type: str
    scale: float
    zero_point: int
    part_of: tuple[str, int, int] | None = None
    """Where a layer is split: the whole tensor, and the first and the end channel of this part."""

    @property
    def size_bytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.type).itemsize


class TracePoint(Record, frozen=True):
    """An output of a layer, which a trace build reports on."""

    layer: int
    operator: str
    name: str
    tensor: TensorPlan
    channels: tuple[int, ...] | None = None
    """Those that the device computes and reports, where the others are dead."""


class GroupPlan(Record, frozen=True):
    id: int
    name: str
    layers: tuple[int, ...]
    inputs: tuple[TensorPlan, ...]
    outputs: tuple[TensorPlan, ...]
    work: int
    """Multiply-accumulates plus values read and written; it scales the timeout."""
    has_state: bool
    trace_points: tuple[TracePoint, ...] = ()
    streams_input: bool = False
    """The device asks for its input as it runs."""

    @property
    def file(self) -> str:
        return f"{self.name.split('_')[0]}s/tflite/{self.name}.tflite"


class End(Record, frozen=True):
    address: int
    """0 for the caller, whose `index` is among the model's own inputs or outputs."""
    group: int
    index: int


class Route(Record, frozen=True):
    tensor: str
    size_bytes: int
    source: End
    target: End
    is_direct: bool
    """From board to board, and not through the host."""


class Wire(Record, frozen=True):
    source: str
    source_pin: str
    target: str
    target_pin: str
    warning: str


class DevicePlan(Record, frozen=True):
    name: Identifier
    """Also its PlatformIO environment and its folder in src/."""
    address: Annotated[int, msgspec.Meta(ge=1, le=254)]
    board: Board
    groups: tuple[int, ...]
    fingerprint: str
    arena_bytes: int
    arena_in_psram: bool = False
    twin: Board | None = None
    """Held to this device's limits."""
    back_uart: Uart | None = None
    """In a chain, the UART towards the host, if that is not the board's usual port."""
    onward_uart: Uart | None = None
    hot_arena_bytes: int = 0
    """The part of an arena in PSRAM that stays in internal RAM."""

    def emulated(self) -> "DevicePlan":
        """The device itself, or for a real board, its twin as an environment of its own."""
        if not self.board.is_real:
            return self
        if self.twin is None:
            raise InputError(
                f"{self.board.name} has no twin that runs the {self.board.backend} back end. "
                "Verify it on the board, or use another back end."
            )
        if self.onward_uart and not self.twin.uarts:
            raise InputError(
                f"{self.twin.name}, the twin of {self.board.name}, has one UART and can only end a "
                "chain. Emulate the same cuts with --link host."
            )
        return msgspec.structs.replace(
            self, name=self.name + TWIN_SUFFIX, board=self.twin, twin=None, arena_in_psram=False
        )

    def traced(self, point_count: int) -> "DevicePlan":
        """The environment of its trace build."""
        board = self.board
        if not board.is_real:
            board = msgspec.structs.replace(
                board,
                flash_bytes=board.flash_bytes + TRACE_FLASH_BYTES,
                ram_bytes=board.ram_bytes + TRACE_RAM_BYTES + 8 * point_count,
                stack_bytes=board.stack_bytes + (TRACE_STACK_BYTES if board.stack_bytes else 0),
            )
        return msgspec.structs.replace(self, name=self.name + TRACE_SUFFIX, board=board)


class Plan(Record, frozen=True):
    format: str
    version: int
    name: Identifier
    """The prefix of the C symbols."""
    inputs: tuple[TensorPlan, ...]
    outputs: tuple[TensorPlan, ...]
    split_at: tuple[int, ...]
    state: State
    """Whether state lasts from one inference to the next."""
    samples: SampleFormat
    groups: tuple[GroupPlan, ...]
    """In run order."""
    devices: tuple[DevicePlan, ...]
    """Empty in a folder that holds only groups."""
    files: dict[str, str]
    """SHA-256 of each generated file, by its path in the project."""
    library: LibraryForm | None = None
    """Set where the folder is a library for the user's own firmware."""
    link: Wiring = "host"
    routes: tuple[Route, ...] = ()
    wires: tuple[Wire, ...] = ()
    board_count: int = 0
    """How many boards were named; the planner may have left some out."""
    damage: str | None = None
    """How quantising or clustering damaged the model, if it did."""

    def __post_init__(self) -> None:
        placed = sorted(id for device in self.devices for id in device.groups)
        ids = [group.id for group in self.groups]
        if ids != list(range(len(ids))) or (self.devices and placed != ids):
            raise ValueError("each group must be on exactly one device")
        for name in self.files:  # These are deleted when the project is generated again.
            if any(
                p.anchor or ".." in p.parts for p in (PurePosixPath(name), PureWindowsPath(name))
            ):
                raise ValueError(f"the file {name!r} is outside the project")

    @property
    def boards(self) -> list[DevicePlan]:
        """The devices that have firmware."""
        return [device for device in self.devices if not device.board.is_python]

    @property
    def reached(self) -> list[DevicePlan]:
        """Those that the host has a port to."""
        return self.boards[:1] if self.link == "chain" else self.boards

    def behind(self, entry: DevicePlan) -> list[DevicePlan]:
        """All on that device's port, nearest first."""
        return self.boards if self.link == "chain" else [entry]

    def keeps_state(self, group: GroupPlan) -> bool:
        return group.has_state and self.state == "keep"

    def traced(self, device: DevicePlan) -> DevicePlan:
        return device.traced(sum(len(self.groups[id].trace_points) for id in device.groups))

    def to_json(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"


def read_plan(folder: Path) -> Plan:
    path = folder / PLAN_FILE
    advice = "Write the project with `mcusplit generate`."
    try:
        values = json.loads(path.read_bytes())
        if not isinstance(values, dict) or values.get("format") != FORMAT_NAME:
            raise InputError(f"{path} was not written by mcusplit. {advice}")
        if values.get("version") != FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {values.get('version')}, and this release reads "
                f"{FORMAT_VERSION}. Upgrade mcusplit."
            )
        return msgspec.convert(values, Plan)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. {advice}") from error
    except (ValueError, msgspec.ValidationError) as error:
        raise InputError(
            f"{path} is damaged: {error}. Generate the project in a new folder."
        ) from error


def read_firmware_plan(folder: Path) -> Plan:
    plan = read_plan(folder)
    if not plan.devices:
        raise InputError(
            f"{folder} holds groups but no firmware. Write that with `mcusplit generate`."
        )
    return plan


def load_stored_model(folder: Path, name: str, digest: str | None) -> Model:
    model = load_model(folder / name)
    if hashlib.sha256(model.content).hexdigest() != digest:
        raise InputError(
            f"{folder / name} is not the model of this plan. Run `mcusplit generate` again."
        )
    return model


def load_reference(folder: Path, plan: Plan, name: str = REFERENCE_FILE) -> Model:
    return load_stored_model(folder, name, plan.files.get(name))


def elf_path(folder: Path, device: DevicePlan) -> Path:
    return folder / ".pio" / "build" / device.name / "firmware.elf"


def load_whole(folder: Path, plan: Plan) -> Model | None:
    """What an incremental model's outputs must equal."""
    return load_reference(folder, plan, WHOLE_FILE) if WHOLE_FILE in plan.files else None
