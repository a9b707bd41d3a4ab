"""Lists the uses of layers in a model, with nested models opened up, and describes each."""

import inspect
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from mcusplit.model.frontends.keras.loading import is_layer
from mcusplit.model.frontends.keras.outline import calls_of
from mcusplit.training.recording import RecordedLayer

# Settings that would make the bytes depend on what else the program has built, or on where it lies.
_UNRECORDED_CONFIG = ("name", "dtype", "seed", "module")
_SCALARS = (bool, int, float, str, type(None))


@dataclass(frozen=True)
class Slot:
    """Stands for a tensor among a call's arguments."""

    tensor: str


@dataclass(frozen=True, eq=False)
class Use:
    name: str
    operation: Any
    arguments: Mapping[str, Any]
    """By parameter, in the order of the signature, with slots somewhere inside."""
    positional: int
    """How many of them go without their names."""
    outputs: tuple[str, ...]
    training: bool = True
    place: tuple[int, ...] = ()
    """Sorts uses as `model.layers` lists them, which is not quite the order that Keras runs."""

    @property
    def slots(self) -> list[tuple[str, Slot]]:
        return [
            (parameter, leaf)
            for parameter, value in self.arguments.items()
            for leaf in tf.nest.flatten(value)
            if isinstance(leaf, Slot)
        ]

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(slot.tensor for _, slot in self.slots)

    @property
    def weights(self) -> dict[str, Any]:
        """Keras 2 puts the layer's name in a weight's, and Keras 3 numbers unnamed ones globally."""
        variables, names = getattr(self.operation, "weights", ()), Names()
        stems = (re.sub(r"^.*/|:\d+$|(?<=^variable)_\d+$", "", each.name) for each in variables)
        return dict(zip(map(names.unique, stems), variables, strict=True))


class Names:
    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)

    def unique(self, stem: str) -> str:
        name, count = stem, 0
        while name in self._taken:
            count += 1
            name = f"{stem}#{count}"
        self._taken.add(name)
        return name


def output_names(name: str, count: int) -> tuple[str, ...]:
    return tuple(name + (f":{index}" if index else "") for index in range(count))


def by_parameter(
    operation: Any, positional: Sequence[Any], keywords: Mapping[str, Any]
) -> dict[str, Any]:
    parameters = inspect.signature(operation.call).parameters.values()
    declared = [each.name for each in parameters if each.kind == each.POSITIONAL_OR_KEYWORD]
    arguments = {
        declared[index] if index < len(declared) else f"*{index}": value
        for index, value in enumerate(positional)
    }
    return arguments | {name: keywords[name] for name in (*declared, *keywords) if name in keywords}


def kind_of(operation: Any) -> str:
    name = type(operation).__name__
    if not type(operation).__module__.startswith(("keras.", "tf_keras.")):
        return f"custom.{name}"
    if name in ("TFOpLambda", "SlicingOpLambda"):
        return f"ops.{operation.symbol}"
    return name if is_layer(operation) else f"ops.{name}"


def uses_in(model: Any, inputs: Sequence[str], is_training: bool) -> tuple[list[Use], list[str]]:
    """In run order; and the names of the tensors that the model returns."""
    uses: list[Use] = []
    names = Names(inputs)

    def walk(model: Any, inputs: Sequence[str], outer: Use | None) -> list[str]:
        tensors = dict(zip(map(id, model.inputs), inputs, strict=True))

        prefix, training, place = (
            (f"{outer.name}/", outer.training, outer.place) if outer else ("", is_training, ())
        )
        listed = {id(layer): index for index, layer in enumerate(model.layers)}
        numbers: dict[int, int] = {}

        def as_slot(leaf: Any) -> Any:
            return Slot(tensors[id(leaf)]) if id(leaf) in tensors else leaf

        for call in calls_of(model):
            positional, keywords = tf.nest.map_structure(as_slot, call.arguments)
            arguments = by_parameter(call.operation, positional, keywords)
            mode = training if arguments.get("training") is None else bool(arguments["training"])
            name = names.unique(prefix + call.operation.name)
            outputs: Sequence[str] = output_names(name, len(call.outputs))
            # A later use of a shared layer, or a bare operator, goes with the last layer before it.
            number = max(
                [listed.get(id(call.operation), 0), *(numbers.get(id(s), 0) for s in call.inputs)]
            )
            numbers.update(dict.fromkeys(map(id, call.outputs), number))
            own_place = (*place, number, len(uses))
            use = Use(
                name, call.operation, arguments, len(positional), tuple(outputs), mode, own_place
            )
            if _can_be_opened(use):
                outputs = walk(call.operation, use.inputs, use)
            else:
                uses.append(use)
            tensors.update(zip(map(id, call.outputs), outputs, strict=True))
        return [tensors[id(symbol)] for symbol in model.outputs]

    return uses, walk(model, inputs, None)


def _can_be_opened(use: Use) -> bool:
    inner = use.operation
    return (
        kind_of(inner) in ("Functional", "Sequential")
        and bool(getattr(getattr(inner, "_functional", None) or inner, "_nodes_by_depth", None))
        and len(use.inputs) == len(inner.inputs)
        and not any(isinstance(value, Mapping) for value in use.arguments.values())
    )


def describe(uses: Sequence[Use]) -> tuple[RecordedLayer, ...]:
    users = Counter(id(variable) for use in uses for variable in use.weights.values())
    return tuple(
        RecordedLayer(
            use.name,
            kind_of(use.operation),
            _plain_config(use.operation),
            use.inputs,
            tuple(parameter for parameter, _ in use.slots),
            use.outputs,
            tuple(use.weights),
            shares_weights=any(users[id(variable)] > 1 for variable in use.weights.values()),
            is_regularized=_is_regularized(use),
        )
        for use in sorted(uses, key=lambda use: use.place)
    )


def _is_regularized(use: Use) -> bool:
    """Keras 3 keeps a regulariser on the weight, and Keras 2 on the layer."""
    parts = use.operation._flatten_layers() if use.weights else ()
    return any(getattr(part, "_callable_losses", None) for part in parts) or any(
        getattr(variable, "regularizer", None) or getattr(variable, "constraint", None)
        for variable in use.weights.values()
    )


def _plain_config(operation: Any) -> dict[str, Any]:
    if kind_of(operation).startswith(("custom.", "ops.", "Lambda")):
        return {}
    config: dict[str, Any] = {}
    for key, value in operation.get_config().items():
        if key in _UNRECORDED_CONFIG:
            continue
        if isinstance(value, np.ndarray | np.generic) and not value.ndim:
            config[key] = value.item()
        elif isinstance(value, _SCALARS):
            config[key] = value
        elif isinstance(value, list | tuple) and all(isinstance(each, _SCALARS) for each in value):
            config[key] = list(value)
    return config
