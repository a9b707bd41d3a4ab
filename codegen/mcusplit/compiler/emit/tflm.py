"""Renders the glue between the C interface and TFLM's interpreter, for one device."""

import numpy as np

from mcusplit.compiler.backends import TflmDevice
from mcusplit.compiler.backends.device import STATE_ALIGNMENT_BYTES
from mcusplit.compiler.emit.templates import render
from mcusplit.target.board import runtime_of


def render_tflm(name: str, device: TflmDevice, *, keeps_state: bool) -> dict[str, str]:
    variables = [state for group in device.groups.values() for state in group.variables]
    values = {
        "name": name,
        "runtime": runtime_of(device.board),
        "graphs": device.graphs,
        "groups": device.groups,
        "contents": {id: np.frombuffer(g.content, np.uint8) for id, g in device.groups.items()},
        "states": {state: f"mcs_state_{index}" for index, state in enumerate(variables)},
        "state_alignment_bytes": STATE_ALIGNMENT_BYTES,
        "keeps_state": keeps_state,
        "streamed": None,
        "bytes_of": lambda array: np.frombuffer(array.tobytes(), np.uint8),
        "place": lambda id, side, index: f"mcs_interpreter_{id}->{side}({index})->data.raw",
    }
    return {
        f"{name}_model.cpp": render("tflm/model.cpp", **values),
        f"{name}_groups.h": render("tflm/groups.h", **values),
        f"{name}_groups.c": render("tflm/arrays.c", **values),
    }
