"""What a verification returns. docs/commands.md lists the same keys for --json."""

from dataclasses import dataclass, field
from pathlib import Path

from mcusplit.device.verification.accuracy import Accuracy
from mcusplit.device.verification.drift import Drift
from mcusplit.device.verification.events import Event
from mcusplit.device.verification.precision import Precision
from mcusplit.device.verification.predictions import Prediction
from mcusplit.device.verification.tolerance import Mismatch
from mcusplit.ir.graph import Array
from mcusplit.model.compression import CompressionReport
from mcusplit.model.quantization import QuantizationReport

AGREEMENT = "agreement"
"""The name of the limit that --min-agreement sets."""


@dataclass(frozen=True)
class LayerMismatch(Mismatch):
    number: int
    operator: str
    name: str


@dataclass(frozen=True)
class Difference(Mismatch):
    """The first tensor that a device got wrong."""

    sample: int
    repeat: int
    """How many times the sample had been run before, and rightly."""
    group: str
    layer: LayerMismatch | None = None
    """The first layer of the group that differs."""
    untraced: str | None = None
    """Why that is not known."""
    reproducer: Path | None = None


@dataclass(frozen=True)
class LayerTime:
    group: str
    number: int | None
    """None for a whole group, where the back end does not show its layers."""
    operator: str
    name: str
    time: int
    instructions: int | None = None
    """Where the time is in cycles, as is the next."""
    flash_wait_cycles: int | None = None


@dataclass(frozen=True)
class Profile:
    unit: str
    """Estimated `cycles`, `instructions`, `microseconds`, or `ticks` of a counter of unknown rate."""
    layers: list[LayerTime]
    stack_bytes: int
    stack_is_lower_bound: bool
    """All the stack that was painted was used."""


@dataclass(frozen=True)
class Identity:
    """What answered, and how well the link held."""

    name: str
    board: str
    emulated: bool
    """False only for a real board behind a port, whose firmware was not built for an emulator."""
    twin: str | None
    """The emulated board that stood in for a real one; the image and its sizes are then the twin's."""
    port: str | None
    build_hash: str
    """As the device reported it."""
    retries: int
    resets: int


@dataclass(frozen=True)
class DeviceResult(Identity):
    backend: str
    groups: list[str]
    elf: Path | None
    flash_bytes: int | None
    ram_bytes: int | None
    model_flash_bytes: int | None
    arena_bytes: int
    instructions: int | None
    """Of the first sample, as are the next two."""
    twin_instructions: int | None
    """Kept apart, as they are not the real board's speed."""
    microseconds: int | None
    """By the firmware's own clock."""
    samples_checked: int
    """Those that reached the device with the right inputs."""
    bit_exact: bool
    """False if any value differs at all, even a float within the tolerance."""
    difference: Difference | None
    unstable_sample: int | None
    """The first whose bytes changed from one repeat to another."""
    profile: Profile | None = None
    cycles: int | None = None
    """Estimated for the first sample, by the board's [timing]. On a twin that is the real board's."""
    flash_wait_cycles: int | None = None
    """The part of them that waits for flash; None where the board states no wait states."""


@dataclass(frozen=True)
class Limit:
    """A bound that the user set on the run."""

    name: str
    ok: bool
    message: str


@dataclass(frozen=True)
class Verification:
    ok: bool
    samples: int
    """Those that were finished."""
    repeat: int
    reference: str
    devices: list[DeviceResult]
    latency_ms: float
    """Of the slowest sample: its groups' times added up, without the link."""
    latency_is_estimate: bool
    outputs: dict[str, Array] = field(repr=False)
    """What the devices returned for each model output, with samples on the first axis."""
    accuracy: Accuracy | None = None
    limits: list[Limit] = field(default_factory=list)
    error: str | None = None
    """What ended the run early."""
    quantization: QuantizationReport | None = None
    compression: CompressionReport | None = None
    source_error: Drift | None = None
    """For NNoM, whose right answers are not the source model's."""
    damage: str | None = None
    """From the plan. Right bytes are then no promise about the user's model."""
    events: list[Event] | None = None
    """For a model that listens."""
    predictions: list[Prediction] | None = None
    """For given samples, where the outputs are classes or boxes."""
    precision: Precision | None = None
    """For a detector with labels."""
    float_precision: Precision | None = None
    """The same before quantising, where mcusplit did that."""
