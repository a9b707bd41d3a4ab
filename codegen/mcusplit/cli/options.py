"""Arguments and options that several commands share."""

import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import click

from mcusplit.cli import values

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]
PATH = click.Path(path_type=Path, readable=False)


def combine(*decorators: Decorator) -> Decorator:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def given(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Without those that the user left at their defaults."""
    context = click.get_current_context()

    def is_given(name: str, value: Any) -> bool:
        if name == "preprocessing":
            return bool(value != type(value)())
        return context.get_parameter_source(name) != click.core.ParameterSource.DEFAULT

    return {name: value for name, value in arguments.items() if is_given(name, value)}


def _gathering_preprocessing(command: Command) -> Command:
    """Replaces the separate flags by the API's one argument."""

    @functools.wraps(command)
    def gather(*positional: Any, **arguments: Any) -> Any:
        from mcusplit.model.samples import Preprocessing

        flags = {name: arguments.pop(name) for name in Preprocessing.__struct_fields__}
        declared = Preprocessing(
            **{name: value for name, value in flags.items() if value is not None}
        )
        return command(*positional, **arguments, preprocessing=declared)

    return gather


_from_file = combine(
    click.option(
        "--project", "project_file", type=PATH, help="Read this in place of mcusplit.toml."
    ),
    click.option(
        "--no-project", "ignores_project", is_flag=True, help="Leave mcusplit.toml unread."
    ),
)
model = combine(click.argument("model", type=PATH, required=False), _from_file)
folder = combine(click.argument("folder", type=PATH, required=False), _from_file)
report = click.option("--report", type=PATH, help="Write an HTML page about it to this file.")
boards = click.option(
    "--board",
    "boards",
    multiple=True,
    metavar="NAME[:KEY=VALUE,...]",
    help="A board or a board file, once for each device. Keys: flash, ram, reserve-flash, "
    "reserve-ram, port, serial, backend, runtime, and those that `mcusplit boards` lists.",
)
model_options = combine(
    click.option(
        "--split-at",
        multiple=True,
        callback=values.layer_numbers,
        metavar="I,J",
        help="Cut after these layers. With no cuts, the planner chooses.",
    ),
    click.option("--auto", type=int, metavar="N", help="Cut at the N smallest single tensors."),
    click.option("--parts", type=int, metavar="N", help="Cut into N groups of balanced weights."),
    click.option("--config", type=PATH, help="Cut at the tensors that this JSON file names."),
    click.option(
        "--calibration",
        metavar="SAMPLES",
        help="Quantise to int8 with these inputs, or with `random` ones for sizing.",
    ),
    click.option(
        "--labels",
        type=PATH,
        help="Classes of the calibration samples, for accuracy; in `run`, of any --inputs; "
        "with --training, the targets.",
    ),
    click.option(
        "--input-shape",
        "input_shapes",
        multiple=True,
        callback=values.shapes,
        metavar="[NAME=]SIZES",
        help="Fix an input's open sizes.",
    ),
    click.option("--allow-code/--no-allow-code", help="Let code in a Keras file run."),
    click.option(
        "--custom-objects", type=PATH, help="A Python file with a Keras model's own classes."
    ),
    click.option(
        "--state",
        type=click.Choice(["keep", "reset"]),
        help="Whether state lasts between inferences.  [default: as in the source]",
    ),
    click.option(
        "--scale", callback=values.numbers, metavar="X", help="Samples become (raw - mean) * scale."
    ),
    click.option(
        "--mean", callback=values.numbers, metavar="X", help="One number, or one for each channel."
    ),
    click.option(
        "--channel-order", type=click.Choice(["rgb", "bgr"]), help="What the model expects."
    ),
    click.option("--resize/--no-resize", help="Resize images to the model's input."),
    click.option("--window", type=int, metavar="ROWS", help="Take samples from a log of readings."),
    click.option("--stride", type=int, metavar="ROWS", help="From one window to the next."),
    click.option(
        "--columns",
        multiple=True,
        callback=values.names,
        metavar="A,B",
        help="CSV columns, by heading or from 1.",
    ),
    _gathering_preprocessing,
)
planning = combine(
    boards,
    click.option(
        "--bits", type=int, metavar="N", help="Cluster weights to N bits, from 1 to 7. Lossy."
    ),
    click.option(
        "--fit/--no-fit", help="Cluster each tensor only as far as it takes to fit. Lossy."
    ),
    click.option(
        "--max-flash", callback=values.size_bytes, metavar="SIZE", help="What --fit must fit in."
    ),
    click.option(
        "--max-accuracy-drop", type=float, metavar="POINTS", help="Fail if clustering costs more."
    ),
    click.option(
        "--backend",
        type=click.Choice(["native", "tflm", "nnom"]),
        default="native",
        help="What runs the model, on boards with no backend= of their own.  [default: native]",
    ),
    click.option(
        "--optimize",
        type=click.Choice(["speed", "ram"]),
        default="speed",
        help="The fastest schedule that fits, or the smallest.  [default: speed]",
    ),
    click.option(
        "--stream-input/--no-stream-input",
        help="Pull the input row by row, and never hold all of it.",
    ),
    click.option(
        "--prune/--no-prune",
        default=True,
        help="Leave out channels that provably change no output.  [default: prune]",
    ),
    click.option(
        "--objective",
        type=click.Choice(["latency", "throughput", "balance"]),
        default="latency",
        help="What the planner aims for; balance is even use of flash.  [default: latency]",
    ),
    click.option(
        "--link",
        type=click.Choice(["host", "chain"]),
        default="host",
        help="The PC relays between boards, or they are wired UART to UART.  [default: host]",
    ),
    click.option("--baud", type=int, help="The link's rate; 0 plans as if it cost nothing."),
    click.option(
        "--library", "libraries", type=PATH, multiple=True, help="A local copy of TFLM or NNoM."
    ),
)
project = combine(
    model,
    planning,
    model_options,
    click.option(
        "-o", "--output", type=PATH, help="The project's folder.  [default: mcusplit-MODEL]"
    ),
    click.option("--name", help="Prefix of the C symbols.  [default: the model's file name]"),
    click.option("--class-labels", type=PATH, help="The classes' names, one on each line."),
)
tolerance = combine(
    click.option("--rtol", default=1e-4, show_default=True, help="Relative tolerance for floats."),
    click.option("--atol", default=1e-5, show_default=True, help="Absolute tolerance for floats."),
)
splitting = combine(
    click.argument("model", type=PATH, required=False),
    click.option("--model", "named_model", type=PATH, help="The same as MODEL."),
    model_options,
    click.option("--per-layer", is_flag=True, help="Make every layer a group, named layer_N."),
    click.option("--analyze", "only_analyze", is_flag=True, help="Only list the layers and cuts."),
    click.option(
        "-o",
        "--output",
        "--output-dir",
        type=PATH,
        help="The folder to write.  [default: the model's name, beside it]",
    ),
    click.option(
        "--verify/--no-verify",
        default=True,
        help="Run the written files against the model.  [default: verify]",
    ),
    click.option(
        "--inputs", "--input-npz", type=PATH, help="Samples for that, in place of seeded ones."
    ),
    click.option(
        "--providers",
        multiple=True,
        callback=values.names,
        metavar="A,B",
        help="onnxruntime's execution providers.",
    ),
    tolerance,
    click.option(
        "--log",
        metavar="LEVEL|FILE",
        help="DEBUG, INFO, WARNING or ERROR; or a file to copy notices to.",
    ),
)
ports = click.option(
    "--port",
    "ports",
    multiple=True,
    metavar="PORT",
    help="A serial port, a pyserial URL or serial:NUMBER, once for each device.",
)
emulate = click.option("--emulate/--no-emulate", help="Use the emulated twins of real boards.")
flash_command = click.option(
    "--flash-command",
    metavar="COMMAND",
    help="Flash with this. It may hold {elf}, {image}, {port}, {serial} and {device}.",
)
compressing = combine(
    click.argument("model", type=PATH, required=False),
    click.option("--input", "named_model", type=PATH, help="The same as MODEL."),
    click.option("-o", "--output", type=PATH, help="[default: MODEL.compressed.tflite]"),
    click.option("--spec", type=PATH, help="Compress the tensors in this YAML file, losslessly."),
    click.option(
        "--format",
        type=click.Choice(["decode", "metadata"]),
        default="decode",
        help="TFLM's current format, or its older one.  [default: decode]",
    ),
    click.option("--save-spec", type=PATH, help="Write the spec that was chosen."),
    click.option("--save-expanded", type=PATH, help="Write the same weights as a plain .tflite."),
    planning,
    model_options,
)
sampling = combine(
    click.option("--inputs", type=PATH, help="Samples: .npy, .npz, .csv, .json, .bin or images."),
    click.option(
        "--samples",
        type=click.IntRange(min=1),
        help="How many samples.  [default: 8, or all of --inputs]",
    ),
    click.option(
        "--seed", type=click.IntRange(min=0), default=0, help="Seed of the generated samples."
    ),
)
verification = combine(
    ports,
    emulate,
    click.option(
        "--require-hardware/--no-require-hardware", help="Fail unless every board is a real one."
    ),
    sampling,
    click.option("--golden", type=PATH, help="Take inputs and right answers from this recording."),
    click.option(
        "--repeat",
        type=click.IntRange(min=1),
        default=1,
        metavar="N",
        help="Run each sample N times, in an arena prefilled with different patterns.",
    ),
    click.option("--profile/--no-profile", help="Measure each layer's time, and the stack."),
    click.option(
        "--trace/--no-trace",
        default=True,
        help="Find the first layer that differs, with a trace build.  [default: trace]",
    ),
    click.option(
        "--max-latency",
        "max_latency_ms",
        callback=values.milliseconds,
        metavar="TIME",
        help="Fail if an inference takes longer: 20ms, 500us or 1.5s.",
    ),
    click.option(
        "--min-accuracy",
        callback=values.share,
        metavar="SHARE",
        help="Fail below this: 0.9 or 90%.",
    ),
    click.option(
        "--offload-after", type=int, metavar="LAYER", help="Let `python` take over at this cut."
    ),
    click.option("--save-outputs", type=PATH, help="Write what the devices returned to this .npz."),
    click.option("--junit", type=PATH, help="Write the results to this JUnit XML file."),
    tolerance,
    click.option(
        "--timeout",
        "timeout_seconds",
        type=click.FloatRange(min=0, min_open=True),
        help="Seconds to wait for a device, beyond what its work takes.  [default: 5]",
    ),
    flash_command,
)
