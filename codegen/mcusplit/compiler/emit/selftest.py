"""Renders recorded tensors as a header that checks a device at boot."""

from collections.abc import Mapping, Sequence

import numpy as np

from mcusplit.base.errors import InputError
from mcusplit.compiler.rendering.templates import render
from mcusplit.ir.graph import Array
from mcusplit.target.plan import DevicePlan


def render_selftest(
    name: str,
    device: DevicePlan,
    recorded: Mapping[int, Sequence[Sequence[Array]]],
    rtol: float,
    atol: float,
) -> bytes:
    """`recorded` has, for each group and sample, the inputs and then the outputs."""
    contents = {id: [_joined(sample) for sample in samples] for id, samples in recorded.items()}
    largest_bytes = max(samples[0].size for samples in contents.values())
    if largest_bytes > (device.board.max_array_bytes or largest_bytes):
        raise InputError(
            f"One sample takes {largest_bytes:,} bytes, and {device.board.name}'s compiler allows an "
            f"array {device.board.max_array_bytes:,}. Check the board with `mcusplit verify` instead."
        )
    values = {"device": device, "recorded": contents, "rtol": float(rtol), "atol": float(atol)}
    return render("selftest.h", name=name, **values).encode()


def _joined(tensors: Sequence[Array]) -> Array:
    """An even length, since on AVR it lies among code, which must stay at even addresses."""
    content = b"".join(values.tobytes() for values in tensors)
    return np.frombuffer(content + bytes(len(content) % 2), np.uint8)
