"""Arguments and options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]
PATH = click.Path(path_type=Path, readable=False)


def combine(*decorators: Decorator) -> Decorator:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _layer_numbers(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> list[int]:
    try:
        return [int(number) for text in texts for number in text.split(",")]
    except ValueError:
        raise click.BadParameter(
            "give layer numbers with commas between them, such as 3,7"
        ) from None


def boards(*, required: bool) -> Decorator:
    return click.option(
        "--board",
        "boards",
        multiple=True,
        required=required,
        metavar="NAME[:flash=N,ram=N]",
        help="A board or a board file, once for each device.",
    )


model = click.argument("model", type=PATH)
folder = click.argument("folder", type=PATH)
cuts = click.option(
    "--split-at",
    multiple=True,
    callback=_layer_numbers,
    metavar="I,J",
    help="Cut after these layers. Without it, each board is filled in turn.",
)
output = click.option(
    "-o", "--output", type=PATH, help="The folder to write.  [default: mcusplit-MODEL]"
)
project = combine(
    model,
    boards(required=True),
    cuts,
    output,
    click.option("--name", help="Prefix of the C symbols.  [default: the model's file name]"),
    click.option(
        "--state",
        type=click.Choice(["keep", "reset"]),
        help="Whether LSTM, SVDF and variable state lasts between inferences.  [default: keep]",
    ),
)
verification = combine(
    click.option(
        "--port",
        "ports",
        multiple=True,
        metavar="URL",
        help="A serial port or pyserial URL, once for each device.",
    ),
    click.option(
        "--emulate", is_flag=True, help="Run the firmware in emulators, as without --port."
    ),
    click.option(
        "--inputs", type=PATH, help=".npy, or .npz by input name; samples on the first axis."
    ),
    click.option(
        "--samples",
        type=click.IntRange(min=1),
        help="How many samples.  [default: 8, or all of --inputs]",
    ),
    click.option(
        "--seed", type=click.IntRange(min=0), default=0, help="Seed of the generated samples."
    ),
    click.option("--save-outputs", type=PATH, help="Write what the devices returned to this .npz."),
    click.option("--rtol", default=1e-4, show_default=True, help="Relative tolerance for floats."),
    click.option("--atol", default=1e-5, show_default=True, help="Absolute tolerance for floats."),
    click.option(
        "--timeout",
        "timeout_seconds",
        type=click.FloatRange(min=0, min_open=True),
        help="Seconds to wait for a device, beyond what its work takes.  [default: 5]",
    ),
)
