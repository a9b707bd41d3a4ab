"""Which input values a step combines into each output value, as its kernel's description has it.

A step that is put in a loop may get another kernel, or other axes. The replay compares the two forms by
this, since bytes that are all in their places can still be added up along the wrong axis.
"""

from typing import Any

import numpy as np

from mcusplit.compiler.kernels import Step
from mcusplit.ir.graph import Array

WALK_AXES = 6
_KEEPS_CHANNELS_APART = ("accumulate", "pool", "pool_helium")


def combine_the_same_values(whole: Step, in_loop: Step) -> bool:
    if _without_places(whole) == _without_places(in_loop):
        return True
    return np.array_equal(_signatures(whole), _signatures(in_loop))


def _without_places(step: Step) -> tuple[object, ...]:
    leaves = step.kernel.description.leaves()
    own = {path: value for path, value in leaves if not path.endswith(".is_by_row")}
    return step.kernel.name, step.rows, step.starts_bytes, own


def _signatures(step: Step) -> Array:
    """For each output value, the sum of the hashes of the input values that it is made from."""
    members = step.kernel.description.members()
    return _walked(step, members) if "sizes.0" in members else _windowed(step, members)


def _hashes(elements: Array, operand: int) -> Array:
    mixed = (elements.astype(np.uint64) + np.uint64(operand << 40)) * np.uint64(0x9E3779B97F4A7C15)
    return np.asarray((mixed ^ mixed >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9))


def walked_elements(members: dict[str, Any], sizes: str, operand: str) -> Array:
    """In the order of the walk, counted from its start."""
    elements = np.zeros(1, np.int64)
    for axis in range(WALK_AXES):
        steps = np.arange(members[f"{sizes}.{axis}"] or 1) * members[f"{operand}.strides.{axis}"]
        elements = np.add.outer(elements, steps).ravel()
    return elements


def _walked(step: Step, members: dict[str, Any]) -> Array:
    (output,), reduced = step.outputs, walked_elements(members, "reduced_sizes", "reduced")
    written, *read = (
        walked_elements(members, "sizes", name) + start // members[f"{name}.operand.type"].itemsize
        for (_, name), start in zip(step.kernel.parameters, step.starts_bytes, strict=True)
        if f"{name}.operand.type" in members
    )
    signatures = np.zeros(output.elements, np.uint64)
    for operand, elements in enumerate(read, 1):
        signatures[written] += _hashes(np.add.outer(elements, reduced), operand).sum(1)
    return signatures


def _windowed(step: Step, members: dict[str, Any]) -> Array:
    window = next(path.removesuffix("batches") for path in members if path.endswith(".batches"))
    shape = [
        members[window + name]
        for name in ("batches", "rows.input_size", "columns.input_size", "input_channels")
    ]
    sums = _hashes(np.arange(np.prod(shape)), 1).reshape(shape)
    if step.kernel.name not in _KEEPS_CHANNELS_APART:
        sums = sums.sum(3, keepdims=True)
    for axis, name in ((1, "rows"), (2, "columns")):
        size, outputs, taps, stride, dilation, padding, spacing = (
            members[f"{window}{name}.{each}"]
            for each in (
                "input_size",
                "output_size",
                "taps",
                "stride",
                "dilation",
                "padding",
                "spacing",
            )
        )
        places = np.add.outer(np.arange(outputs) * stride - padding, np.arange(taps) * dilation)
        is_inside = (places >= 0) & (places < size * spacing) & (places % spacing == 0)
        with_padding = np.insert(sums, size, 0, axis)
        sums = with_padding.take(np.where(is_inside, places // spacing, size), axis).sum(axis + 1)
    return np.broadcast_to(sums, (*sums.shape[:3], members[window + "output_channels"])).ravel()
