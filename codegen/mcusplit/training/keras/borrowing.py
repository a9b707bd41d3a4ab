"""Trains the user's own object and puts everything back.

A clone would be simpler, but it unties weights that nested models share, and it needs every custom
layer to have a faithful `get_config`.
"""

import contextlib
import importlib
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from mcusplit.base.errors import InputError
from mcusplit.model.frontends.keras.loading import keras_module, major_version_of
from mcusplit.model.frontends.keras.recurrent import is_stateful
from mcusplit.training.recording import TrainingSettings

_SEED_LIMIT = 2**31 - 2**20  # Keras counts up from a seed, in 32 bits.
_ABSENT = object()


@contextlib.contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    """Goes round `__setattr__`, where Keras would track the value for good."""
    attributes = vars(owner)
    earlier = attributes.get(name, _ABSENT)
    attributes[name] = value
    try:
        yield
    finally:
        if earlier is _ABSENT:
            del attributes[name]
        else:
            attributes[name] = earlier


@contextlib.contextmanager
def seeded_globally(major_version: int, seed: int) -> Iterator[None]:
    """For initialisers and custom layers. The program's own random numbers go on afterwards."""
    first = int(np.random.default_rng(seed).integers(_SEED_LIMIT))
    with contextlib.ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        context = importlib.import_module("tensorflow.python.eager.context").context()
        held = [(context, "_seed"), (context, "_rng")]
        if major_version == 2:
            backend = importlib.import_module("tf_keras.src.backend")
            held.append((backend._SEED_GENERATOR, "generator"))
        else:
            state = importlib.import_module("keras.src.backend.common.global_state")
            names = ("global_seed_generator", "global_random_seed")
            held += [(state.GLOBAL_STATE_TRACKER, name) for name in names]
        for owner, name in held:
            stack.enter_context(replaced(owner, name, None))
        keras_module(major_version).utils.set_random_seed(first)
        yield


@contextlib.contextmanager
def borrowed(root: Any, settings: TrainingSettings) -> Iterator[None]:
    """Inside, what a model or layer draws depends on the seed alone, and not on its past."""
    seeds = np.random.default_rng([settings.seed, 1])
    with contextlib.ExitStack() as stack:
        for variable in root.variables:
            stack.callback(variable.assign, np.array(variable.numpy()))
        stack.enter_context(seeded_globally(major_version_of(root), settings.seed))
        for layer in root._flatten_layers():
            for generator in getattr(layer, "_seed_generators", ()):
                state = np.array([seeds.integers(_SEED_LIMIT), 0], generator.state.dtype)
                generator.state.assign(state)
            if generator := vars(layer).get("_random_generator"):
                fresh = type(generator)(int(seeds.integers(_SEED_LIMIT)), rng_type="stateful")
                stack.enter_context(replaced(layer, "_random_generator", fresh))
            # Keras 2's fused BatchNorm moves the variance by n / (n - 1) more than nntrainer does.
            if settings.format == "nntrainer" and vars(layer).get("fused"):
                stack.enter_context(replaced(layer, "fused", False))
        yield


def require_recordable(root: Any) -> None:
    if major_version_of(root) == 3 and (name := keras_module(3).backend.backend()) != "tensorflow":
        raise InputError(
            f"Keras is running on {name}, and gradients are recorded with TensorFlow. "
            "Set KERAS_BACKEND=tensorflow."
        )
    if is_stateful(root):
        raise InputError(
            f"{root.name} carries recurrent state from batch to batch, which a recording does not "
            "hold. Build it with stateful=False."
        )
    for layer in root._flatten_layers():
        dtype = tf.as_dtype(layer.compute_dtype or "float32")
        if dtype.is_floating and dtype != tf.float32:
            raise InputError(
                f"{layer.name} computes in {dtype.name}, and recordings are computed in float32. "
                "Build it with that type."
            )
