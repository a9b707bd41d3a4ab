"""What each verb takes beyond the options that it shares."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, TypedDict, get_args

from mcusplit.options.choices import (
    InputKind,
    LibraryForm,
    Loss,
    LutFormat,
    Optimizer,
    TrainingFormat,
    ValueKind,
)
from mcusplit.options.declaration import Option, PathName
from mcusplit.options.devices import (
    SampleOptions,
    SeedOptions,
    ToleranceOptions,
    UploadOptions,
    VerifyOptions,
)
from mcusplit.options.models import (
    ModelOptions,
    PlanOptions,
    ProjectOptions,
    SourceOptions,
    StreamOptions,
)

if TYPE_CHECKING:
    from mcusplit.model.samples import Data


class BoardsOption(TypedDict, total=False):
    """Most functions take it by position."""

    boards: Annotated[
        Sequence[str],
        Option(
            "A board, a bare core, a PlatformIO id or a board file, once for each device. Keys: "
            "flash, ram, clock, reserve-flash, reserve-ram, port, serial, backend, runtime, kernels, "
            "cores, and those that `mcusplit boards` lists.",
            (),
            flags=("--board",),
            metavar="NAME[:KEY=VALUE,...]",
        ),
    ]


class ReportOptions(TypedDict, total=False):
    report: Annotated[PathName | None, Option("Write an HTML page about it to this file.")]


class AnalyzeOptions(StreamOptions, PlanOptions, ReportOptions):
    pass


class SplitOptions(ModelOptions, ToleranceOptions, total=False):
    verify: Annotated[bool, Option("Run the written files against the model.", True)]
    inputs: Annotated[
        "Data | None",
        Option(
            "Samples for that, in place of seeded ones.",
            flags=("--inputs", "--input-npz"),
            is_read=True,
        ),
    ]


class CompressOptions(BoardsOption, PlanOptions, total=False):
    spec: Annotated[
        PathName | None,
        Option("Compress the tensors in this YAML file, losslessly.", is_read=True),
    ]
    format: Annotated[LutFormat, Option("TFLM's current format, or its older one.", "decode")]
    save_spec: Annotated[PathName | None, Option("Write the spec that was chosen.")]
    save_expanded: Annotated[PathName | None, Option("Write the same weights as a plain .tflite.")]


class GenerateOptions(ProjectOptions, total=False):
    form: Annotated[
        LibraryForm | None,
        Option("Write a library for your own firmware instead.", flags=("--as",)),
    ]
    verify: Annotated[
        bool | None,
        Option(
            "First run the generated model against the reference.", shown_default="for a library"
        ),
    ]


class FlashOptions(UploadOptions, total=False):
    devices: Annotated[
        Sequence[int], Option("Only this device, from 0.", (), flags=("--device",), metavar="N")
    ]


class RunOptions(ProjectOptions, VerifyOptions, ReportOptions, total=False):
    calibration_labels: Annotated[
        "Data | None",
        Option("For --calibration. --labels is for --inputs, if there are any.", is_read=True),
    ]


class RecordOptions(SampleOptions, ProjectOptions):
    pass


class SelftestOptions(ToleranceOptions, total=False):
    device: Annotated[
        int | None, Option("Which device, from 0, if there are several.", metavar="N")
    ]
    samples: Annotated[int, Option("How many of the recording's samples.", 1, least=1)]


class ServeOptions(TypedDict, total=False):
    host: Annotated[str, Option("0.0.0.0 lets other machines in.", "127.0.0.1")]
    port: Annotated[int, Option("The TCP port; 0 picks a free one.", 7353)]
    max_connections: Annotated[int, Option("How many devices are served at once.", 8)]


class TrainingStepOptions(TypedDict, total=False):
    """Those that `record` takes only with --training."""

    loss: Annotated[Loss, Option("What training lowers.", "mse")]
    optimizer: Annotated[Optimizer, Option("What updates the weights.", "sgd")]
    learning_rate: Annotated[
        float | None, Option("The optimizer's.", shown_default="0.01, or 0.001 for adam")
    ]
    iterations: Annotated[int, Option("Steps of training.", 1, metavar="N")]
    batch: Annotated[
        int | None, Option("Samples in a step.", shown_default="the model's, or 4", metavar="N")
    ]
    input_kind: Annotated[
        InputKind, Option("Seeded inputs are from -1 to 1, or whole numbers from 0 to 9.", "float")
    ]
    format: Annotated[TrainingFormat, Option("The file's layout.", "npz")]
    show: Annotated[
        Sequence[ValueKind],
        Option(
            f"Print these, once for each: {', '.join(get_args(ValueKind))}.", (), metavar="VALUES"
        ),
    ]


class TrainingOptions(TrainingStepOptions, SeedOptions, SourceOptions, total=False):
    labels: Annotated["Data | None", Option("The targets.", is_read=True)]
    call_arguments: Annotated[
        Mapping[str, Any] | None, Option("For the model's call: only `training`.", commands=())
    ]
