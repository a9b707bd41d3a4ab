"""The one batch that every step trains on: the user's, or a seeded one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mcusplit.base.errors import InputError
from mcusplit.base.progress import notice
from mcusplit.ir.graph import Array, Graph, Tensor
from mcusplit.model.samples import Data, Preprocessing, SampleFormat, load_samples
from mcusplit.model.samples.files import read_arrays
from mcusplit.options.choices import InputKind, Loss

DEFAULT_BATCH = 4
WHOLE_NUMBERS = 10


@dataclass(frozen=True)
class Feeding:
    batch: int | None
    inputs: Data | None
    input_kind: InputKind
    labels: Data | None
    preprocessing: Preprocessing


def seeded_input(
    tensor: Tensor, kind: InputKind, vocabulary: int | None, random: np.random.Generator
) -> Array:
    """An embedding's indices, and types other than floats, are whole numbers whatever the kind."""
    if kind == "float" and not vocabulary and tensor.dtype.kind == "f":
        return random.uniform(-1, 1, tensor.shape).astype(tensor.dtype)
    limit = vocabulary or WHOLE_NUMBERS
    if tensor.dtype.kind != "f":
        limit = min(limit, 2 if tensor.dtype.kind == "b" else np.iinfo(tensor.dtype).max + 1)
    return random.integers(0, limit, tensor.shape).astype(tensor.dtype)


def with_batch(tensor: Tensor, batch: int) -> Tensor:
    return replace(tensor, shape=(batch, *tensor.shape[1:]))


def given_inputs(
    model: Graph, data: Data, batch: int | None, preprocessing: Preprocessing
) -> dict[str, Array]:
    singles = tuple(with_batch(tensor, 1) for tensor in model.inputs)
    graph = Graph(model.name, (), singles, ())
    preprocessing.check(graph)
    samples = load_samples(graph, data, SampleFormat(preprocessing), used=batch or DEFAULT_BATCH)
    batch = batch or min(samples.count, DEFAULT_BATCH)
    if samples.count < batch:
        raise InputError(
            f"The inputs have {samples.count} samples, and a batch takes {batch}. Give more of them, "
            "or a smaller --batch."
        )
    if samples.count > batch:
        notice(f"Every step trains on the first {batch} of the {samples.count} samples.")
    chosen = list(samples.first(batch))
    return {t.name: np.concatenate([sample[t] for sample in chosen]) for t in singles}


def seeded_label(shape: tuple[int, ...], loss: Loss, random: np.random.Generator) -> Array:
    if loss == "cross_softmax":
        return _one_hot(random.integers(0, shape[-1], shape[:-1]), shape[-1])
    values = random.integers(0, 2, shape) if loss == "cross_sigmoid" else random.random(shape)
    return values.astype(np.float32)


def given_labels(
    shapes: Mapping[str, tuple[int, ...]], aliases: Mapping[str, str], data: Data, loss: Loss
) -> dict[str, Array]:
    read = data if isinstance(data, np.ndarray | Mapping) else read_arrays(Path(data))
    named = read if isinstance(read, Mapping) else {"": read}
    if len(shapes) == len(named) == 1:
        named = dict(zip(shapes, named.values(), strict=True))
    named = {name: named[alias] for name, alias in aliases.items() if alias in named} | dict(named)
    if not set(shapes) <= set(named):
        raise InputError(
            f"The model's outputs are {list(shapes)}, and each needs labels. Use an .npz with "
            "those keys."
        )
    return {
        name: _label(name, shape, np.asarray(named[name]), loss) for name, shape in shapes.items()
    }


def _one_hot(classes: Array, count: int) -> Array:
    return np.asarray(classes[..., None] == np.arange(count), np.float32)


def _label(name: str, shape: tuple[int, ...], given: Array, loss: Loss) -> Array:
    values = np.atleast_1d(given)[: shape[0]]
    if values.dtype.kind not in "biuf" or not np.isfinite(values).all():
        raise InputError(f"The labels for {name!r} are not all finite numbers. Correct them.")
    if loss == "cross_softmax" and values.shape in (shape[:-1], (*shape[:-1], 1)):
        if not np.isin(values, np.arange(shape[-1])).all():
            raise InputError(
                f"{name!r} has {shape[-1]} classes. Give labels from 0 to {shape[-1] - 1}."
            )
        return _one_hot(values.reshape(shape[:-1]), shape[-1])
    if shape not in (values.shape, (*values.shape, 1)):
        others = ", or class numbers" if loss == "cross_softmax" else ""
        raise InputError(
            f"The labels for {name!r} have the shape {given.shape}, and a batch of that output has "
            f"{shape}. Give labels of that shape{others}."
        )
    if loss != "mse" and (values.min() < 0 or values.max() > 1):
        raise InputError(f"{loss} needs probabilities. Give {name!r} labels from 0 to 1.")
    if loss == "cross_softmax" and not np.allclose(values.sum(-1), 1, atol=1e-3):
        raise InputError(
            f"cross_softmax needs rows that sum to 1. Give {name!r} one-hot labels or class numbers."
        )
    return values.reshape(shape).astype(np.float32)
