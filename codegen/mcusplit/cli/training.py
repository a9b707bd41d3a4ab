"""`record --training`: its options, and which of the command's others go with them."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import mcusplit as api
from mcusplit.base.errors import InputError
from mcusplit.cli.options import combine, of
from mcusplit.options.declaration import declared
from mcusplit.options.verbs import TrainingOptions, TrainingStepOptions

if TYPE_CHECKING:
    from mcusplit.cli.terminal import Terminal

_OWN = declared(TrainingStepOptions)

training_options = combine(
    click.option(
        "--training",
        "is_training",
        is_flag=True,
        help="Record a Keras model's training steps instead. The options below need this.",
    ),
    of(TrainingStepOptions),
)


def _flags(names: Collection[str]) -> str:
    parameters = click.get_current_context().command.params
    return ", ".join(each.opts[-1] for each in parameters if each.name in names)


def refuse_training_options(given: Collection[str]) -> None:
    if own := [name for name in given if name in _OWN]:
        raise InputError(f"Only a training recording takes {_flags(own)}. Add --training.")


def record_training(
    terminal: "Terminal", model: Path, output: Path | None, given: Mapping[str, Any]
) -> int:
    from mcusplit.training.listing import listing

    if "samples" in given:
        raise InputError("Every step of --training takes one batch. Give --batch, not --samples.")
    if others := given.keys() - declared(TrainingOptions).keys():
        raise InputError(
            f"--training records the float Keras model, whole and on no board. Leave out "
            f"{_flags(others)}."
        )
    suffix = "info" if given.get("format") == "nntrainer" else "training.npz"
    output = output or Path(f"{model.resolve().stem}.{suffix}")
    # The terminal prints the values, so that they stay out of the way of --json.
    arguments = {name: value for name, value in given.items() if name != "show"}
    recording = api.record_training(model, output, **arguments, progress=terminal.progress)
    losses = [step.loss for step in recording.steps]
    layers = [layer.name for layer in recording.layers]
    terminal.show(
        {
            "ok": True,
            "output": output,
            "format": recording.settings.format,
            "layers": layers,
            "losses": losses,
        },
        *listing(recording, given.get("show", ())),
        f"Wrote {output}: {len(layers):,} layer(s) over {len(losses):,} step(s). The loss is "
        f"{losses[0]:.6g}"
        + (f" at first and {losses[-1]:.6g} at last" if len(losses) > 1 else "")
        + ".",
    )
    return 0
