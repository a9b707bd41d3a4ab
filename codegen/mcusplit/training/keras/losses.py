"""The loss of one output. Cross-entropy goes by logits, so saturated outputs keep their gradient."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from mcusplit.base.errors import InputError
from mcusplit.options.choices import Loss
from mcusplit.training.keras.forward import Pass, activation_name, mask_of
from mcusplit.training.keras.uses import kind_of

_MOVING_VALUES = ("Concatenate", "Dropout", "Flatten", "Identity", "Permute", "Reshape")
_SQUASHING = ("sigmoid", "softmax")


def loss_value(keras: Any, loss: Loss, label: Any, scores: Any) -> Any:
    if loss == "mse":
        return keras.losses.MeanSquaredError()(label, scores)
    classes = {"cross_sigmoid": "BinaryCrossentropy", "cross_softmax": "CategoricalCrossentropy"}
    return getattr(keras.losses, classes[loss])(from_logits=True)(label, scores)


def scores_of(name: str, output: Any, producers: Mapping[str, Pass], loss: Loss) -> Any:
    """What the loss compares with the labels: the output, or what its last activation read."""
    if mask_of(output) is not None:
        raise InputError(
            f"The output {name!r} is masked, and a recording's loss counts every value. "
            "Build the model without the mask."
        )
    if output.dtype != tf.float32 or not output.shape.rank:
        raise InputError(
            f"The output {name!r} is {output.dtype.name} of shape {output.shape}, and a loss needs "
            "a batch of float32. Leave it out of the model."
        )
    if loss == "mse":
        return output
    if loss == "cross_softmax" and (output.shape.rank < 2 or output.shape[-1] < 2):
        raise InputError(f"The output {name!r} has one class. Use --loss cross_sigmoid.")
    last = producers.get(name)
    found = _squashing(last.use.operation) if last else None
    if found and f"cross_{found}" != loss:
        raise InputError(
            f"The output {name!r} ends in a {found}, which {loss} would squash a second time. "
            f"Use --loss cross_{found} or mse."
        )
    if last and found and (logits := _logits(last, found)) is not None:
        return logits
    if (
        hasattr(output, "_keras_logits")
        or _hides_squashing(name, producers)
        or (loss == "cross_softmax" and _is_distribution(output))
    ):
        raise InputError(
            f"The output {name!r} holds probabilities whose logits {loss} cannot reach. End the "
            "model in its logits, or in an Activation layer over the last axis."
        )
    return output


def _squashing(operation: Any) -> str | None:
    if kind_of(operation) == "TimeDistributed":
        return _squashing(operation.layer)
    names = (kind_of(operation).rsplit(".")[-1].lower(), activation_name(operation))
    return next((name for name in names if name in _SQUASHING), None)


def _logits(last: Pass, squashing: str) -> Any | None:
    if last.pre_activation is not None:
        return last.pre_activation
    kind = kind_of(last.use.operation)
    if len(last.inputs) != 1 or not (kind in ("Activation", "Softmax") or kind.startswith("ops.")):
        return None
    # A softmax may have been given a mask or another axis, in many ways.
    plain = getattr(tf.nn, squashing)(last.inputs[0])
    return last.inputs[0] if np.allclose(plain, last.outputs[0], equal_nan=True) else None


def _hides_squashing(name: str, producers: Mapping[str, Pass]) -> bool:
    if name not in producers:
        return False
    use = producers[name].use
    return _squashing(use.operation) is not None or (
        kind_of(use.operation).rsplit(".")[-1].capitalize() in _MOVING_VALUES
        and any(_hides_squashing(each, producers) for each in use.inputs)
    )


def _is_distribution(output: Any) -> bool:
    values = output.numpy()
    return bool(values.min() >= 0 and np.allclose(values.sum(-1), 1, atol=1e-6, rtol=1e-5))
