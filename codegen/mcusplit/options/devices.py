"""The options that say which devices run a project, on which samples, and what must hold."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, TypedDict

from mcusplit.options.declaration import Option, PathName

if TYPE_CHECKING:
    from mcusplit.model.samples import Data


class BuildOptions(TypedDict, total=False):
    emulate: Annotated[bool, Option("Use the emulated twins of real boards.", False)]


class PortOptions(TypedDict, total=False):
    ports: Annotated[
        Sequence[str],
        Option(
            "A serial port, a pyserial URL or serial:NUMBER, once for each device.",
            (),
            flags=("--port",),
            metavar="PORT",
        ),
    ]


class UploadOptions(PortOptions, total=False):
    flash_command: Annotated[
        str | None,
        Option(
            "Flash with this. It may hold {elf}, {image}, {port}, {serial} and {device}.",
            metavar="COMMAND",
        ),
    ]


class RigOptions(PortOptions, BuildOptions, total=False):
    require_hardware: Annotated[bool, Option("Fail unless every board is a real one.", False)]
    timeout_seconds: Annotated[
        float | None,
        Option(
            "Seconds to wait for a device, beyond what its work takes.",
            shown_default="5",
            flags=("--timeout",),
            is_positive=True,
        ),
    ]
    offload_after: Annotated[
        int | None, Option("Let `python` take over at this cut.", metavar="LAYER")
    ]


class SeedOptions(TypedDict, total=False):
    inputs: Annotated[
        "Data | None",
        Option("Samples: .npy, .npz, .csv, .json, .bin, WAV or images.", is_read=True),
    ]
    seed: Annotated[int, Option("Seed of the generated samples.", 0, least=0)]


class SampleOptions(SeedOptions, total=False):
    samples: Annotated[
        int | None, Option("How many samples.", shown_default="8, or all of --inputs", least=1)
    ]
    golden: Annotated[
        PathName | None,
        Option(
            "Take inputs and right answers from this recording.",
            is_read=True,
            commands=("verify", "run"),
        ),
    ]


class ToleranceOptions(TypedDict, total=False):
    rtol: Annotated[float, Option("Relative tolerance for floats.", 1e-4)]
    atol: Annotated[float, Option("Absolute tolerance for floats.", 1e-5)]


class VerifyOptions(RigOptions, SampleOptions, ToleranceOptions, UploadOptions, total=False):
    labels: Annotated[
        "Data | None",
        Option(
            "Classes of the samples, or a folder of their boxes in YOLO's format.", is_read=True
        ),
    ]
    repeat: Annotated[
        int,
        Option(
            "Run each sample N times, in an arena prefilled with different patterns.",
            1,
            metavar="N",
            least=1,
        ),
    ]
    profile: Annotated[bool, Option("Measure each layer's time, and the stack.", False)]
    trace: Annotated[bool, Option("Find the first layer that differs, with a trace build.", True)]
    reflash: Annotated[
        bool,
        Option(
            "Let a trace build be flashed, and then the normal one.", False, commands=("verify",)
        ),
    ]
    max_latency_ms: Annotated[
        float | None,
        Option(
            "Fail if an inference takes longer: 20ms, 500us or 1.5s.",
            flags=("--max-latency",),
            metavar="TIME",
            syntax="milliseconds",
        ),
    ]
    min_accuracy: Annotated[
        float | None, Option("Fail below this: 0.9 or 90%.", metavar="SHARE", syntax="share")
    ]
    save_outputs: Annotated[
        PathName | None, Option("Write what the devices returned to this .npz.")
    ]
    save_pictures: Annotated[
        PathName | None, Option("Draw the results on the pictures, in this folder.", metavar="DIR")
    ]
    junit: Annotated[PathName | None, Option("Write the results to this JUnit XML file.")]
