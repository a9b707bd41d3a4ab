"""The options that say how a model is read, cut, converted and placed."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, TypedDict

from mcusplit.options.choices import (
    BackendName,
    ChannelOrder,
    Interpolation,
    Objective,
    Optimize,
    Quantize,
    State,
    Wiring,
)
from mcusplit.options.declaration import Option, PathName

if TYPE_CHECKING:
    from mcusplit.model.samples import Data, Preprocessing


class PreprocessingOptions(TypedDict, total=False):
    scale: Annotated[
        tuple[float, ...],
        Option("Samples become (raw - mean) * scale.", metavar="X", syntax="numbers"),
    ]
    mean: Annotated[
        tuple[float, ...],
        Option("One number, or one for each channel.", metavar="X", syntax="numbers"),
    ]
    channel_order: Annotated[ChannelOrder, Option("What the model expects.")]
    resize: Annotated[bool, Option("Resize images to the model's input.", False)]
    interpolation: Annotated[
        Interpolation,
        Option(
            "How images are resized: bilinear as in OpenCV and TensorFlow, antialias as in Pillow."
        ),
    ]
    framing: Annotated[
        str,
        Option(
            "How an image of another shape fits: stretch, crop[:SHARE] or letterbox[:LEVEL].",
            shown_default="stretch",
            metavar="HOW",
        ),
    ]
    camera: Annotated[
        str | None,
        Option(
            "The board takes this camera's frames, such as 320x240:rgb565.", metavar="WxH:FORMAT"
        ),
    ]
    window: Annotated[int | None, Option("Take samples from a log of readings.", metavar="ROWS")]
    stride: Annotated[int | None, Option("From one window to the next.", metavar="ROWS")]
    front_end: Annotated[
        str | None,
        Option(
            "Make the model's features on the board, from sound or a sensor: micro, tf-mfcc, "
            "librosa-logmel and others.",
            metavar="PRESET[:KEY=VALUE,...]",
        ),
    ]
    columns: Annotated[
        Sequence[str], Option("CSV columns, by heading or from 1.", metavar="A,B", syntax="names")
    ]


class SourceOptions(TypedDict, total=False):
    input_shapes: Annotated[
        Mapping[str, Sequence[int]] | None,
        Option(
            "Fix an input's open sizes.",
            flags=("--input-shape",),
            metavar="[NAME=]SIZES",
            syntax="shapes",
        ),
    ]
    allow_code: Annotated[bool, Option("Let code in a Keras file run.", False)]
    custom_objects: Annotated[
        PathName | None, Option("A Python file with a Keras model's own classes.", is_read=True)
    ]
    preprocessing: Annotated[
        "Preprocessing | None",
        Option("How raw data becomes the model's input.", parts=PreprocessingOptions),
    ]


class ConversionOptions(TypedDict, total=False):
    split_at: Annotated[
        Sequence[int],
        Option(
            "Cut after these layers. With no cuts, the planner chooses.",
            (),
            metavar="I,J",
            syntax="layer_numbers",
        ),
    ]
    auto: Annotated[int | None, Option("Cut at the N smallest single tensors.", metavar="N")]
    parts: Annotated[int | None, Option("Cut into N groups of balanced weights.", metavar="N")]
    config: Annotated[
        PathName | None, Option("Cut at the tensors that this JSON file names.", is_read=True)
    ]
    per_layer: Annotated[
        bool, Option("Make every layer a group, named layer_N.", False, commands=("split",))
    ]
    calibration: Annotated[
        "Data | None",
        Option(
            "Quantise to int8 with these inputs, or with `random` ones for sizing.",
            metavar="SAMPLES",
            syntax="text",
            is_read=True,
        ),
    ]
    labels: Annotated[
        "Data | None",
        Option(
            "Classes of the calibration samples, for accuracy; with --training, the targets.",
            is_read=True,
        ),
    ]
    quantize: Annotated[
        Quantize,
        Option(
            "best repairs what int8 damages; it and int16 may change the inputs and outputs.",
            "int8",
        ),
    ]
    min_agreement: Annotated[
        float | None,
        Option(
            "Fail if the model agrees less with its source: 0.9 or 90%.",
            metavar="SHARE",
            syntax="share",
        ),
    ]
    state: Annotated[
        State | None,
        Option("Whether state lasts between inferences.", shown_default="as in the source"),
    ]
    providers: Annotated[
        Sequence[str],
        Option(
            "onnxruntime's execution providers.",
            (),
            metavar="A,B",
            syntax="names",
            commands=("split",),
        ),
    ]


class ModelOptions(ConversionOptions, SourceOptions):
    pass


class CompressionOptions(TypedDict, total=False):
    bits: Annotated[
        int | None, Option("Cluster weights to N bits, from 1 to 7. Lossy.", metavar="N")
    ]
    fit: Annotated[
        bool, Option("Cluster each tensor only as far as it takes to fit. Lossy.", False)
    ]
    max_flash: Annotated[
        int | None, Option("What --fit must fit in.", metavar="SIZE", syntax="size_bytes")
    ]
    max_accuracy_drop: Annotated[
        float | None, Option("Fail if clustering costs more.", metavar="POINTS")
    ]


class BoardOptions(TypedDict, total=False):
    """These do nothing without a board."""

    backend: Annotated[
        BackendName,
        Option("What runs the model, on boards with no backend= of their own.", "native"),
    ]
    optimize: Annotated[
        Optimize,
        Option(
            "The fastest schedule that fits, or the smallest; fastest also spends flash on speed.",
            "speed",
        ),
    ]
    stream_input: Annotated[
        bool, Option("Pull the input row by row, and never hold all of it.", False)
    ]
    prune: Annotated[bool, Option("Leave out channels that provably change no output.", True)]
    objective: Annotated[
        Objective, Option("What the planner aims for; balance is even use of flash.", "latency")
    ]
    link: Annotated[
        Wiring, Option("The PC relays between boards, or they are wired UART to UART.", "host")
    ]
    baud: Annotated[
        int | None,
        Option(
            "The link's one rate; 0 plans as if it cost nothing.",
            shown_default="the highest that holds",
        ),
    ]


class PlanOptions(CompressionOptions, BoardOptions, ModelOptions, total=False):
    libraries: Annotated[
        Sequence[PathName], Option("A local copy of TFLM or NNoM.", (), flags=("--library",))
    ]


class StreamOptions(TypedDict, total=False):
    incremental: Annotated[
        bool,
        Option("Keep what stays valid from one window to the next, at a hop of --stride.", False),
    ]
    threshold: Annotated[
        float | None,
        Option(
            "The score that makes an event or a box.",
            shown_default="0.8, or the decoder's",
            metavar="SCORE",
            syntax="number",
        ),
    ]
    smoothing: Annotated[
        int | None,
        Option(
            "Scores are the mean of so many inferences.",
            shown_default="0.2 s",
            metavar="N",
            least=1,
        ),
    ]
    pause_ms: Annotated[
        float | None,
        Option(
            "No event follows another within this time.",
            shown_default="1s",
            flags=("--pause",),
            metavar="TIME",
            syntax="milliseconds",
        ),
    ]
    background: Annotated[
        Sequence[str],
        Option(
            "Classes that make no event.",
            (),
            shown_default="silence, unknown and the like",
            metavar="A,B",
            syntax="names",
        ),
    ]
    decode: Annotated[
        str | None,
        Option(
            "The board returns classes or boxes: top, fomo, yolov5, yolov8, ssd, blazeface and others.",
            metavar="PRESET[:KEY=VALUE,...]",
        ),
    ]
    anchors: Annotated[
        "Data | None",
        Option("A detector's anchors, as text or .npy.", metavar="FILE", is_read=True),
    ]
    class_labels: Annotated[
        PathName | Sequence[str] | None,
        Option("The classes' names, one on each line.", is_read=True),
    ]


class ProjectOptions(StreamOptions, PlanOptions, total=False):
    name: Annotated[
        str | None,
        Option(
            "Prefix of the C symbols.",
            shown_default="the model's file name",
            commands=("generate", "run"),
        ),
    ]
