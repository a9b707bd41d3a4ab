"""The quantities that a kernel's size is fitted against."""

from collections import defaultdict
from dataclasses import fields
from typing import Any

import numpy as np

from mcusplit.compiler.kernels import Kernel, Routine
from mcusplit.ir.ops.window import Axis, Window

Terms = dict[str, float]
# Numbers that become constants in the code, but do not change its shape.
_ONLY_VALUES = (
    "multiplier",
    "zero_point",
    "low",
    "high",
    "shift",
    "reach",
    "offset",
    "linear.left",
    "linear.right",
)


def members_of(kernel: Kernel) -> dict[str, Any]:
    """A compressed kernel's are named as those of the kernel that it wraps."""
    leaves = kernel.description.leaves()
    return defaultdict(int, {path.removeprefix("conv."): value for path, value in leaves})


def variant(kernel: Kernel) -> str:
    """Kernels of one variant differ only in their sizes."""
    members = members_of(kernel)
    words = [str(value) for value in members.values() if isinstance(value, str | np.dtype)]
    words += [flag for flag in ("takes_maximum", "interpolates") if members[flag]]
    if members["groups"] > 1 and members["groups"] == members["window.input_channels"]:
        words.append("depthwise")
    if kernel.name == "conv_packed" and members["window.columns.output_size"] == 1:
        words.append("single")
    return " ".join([kernel.name, *words])


def size_terms(kernel: Kernel) -> list[str]:
    """Facts that decide which loops and branches the compiler keeps."""
    facts = ["always", variant(kernel)]
    facts += _window_facts(members_of(kernel))
    for path, value in kernel.description.leaves():
        if isinstance(value, bool | Routine):
            facts.append(path)
        elif isinstance(value, int) and value and path.endswith(_ONLY_VALUES):
            facts.append(f"{path} {'extreme' if value in (-128, 127) else 'set'}")
        elif isinstance(value, int):
            facts += [f"{path}>{bound}" for bound in (0, 1, 2, 3, 4, 8, 16) if value > bound]
            facts += [f"{path}%4={value % 4}"] * (value > 4)
            facts += [f"{path} power"] * (value > 4 and value & (value - 1) == 0)
    return facts


def _window_facts(members: dict[str, Any]) -> list[str]:
    """Those that depend on several members."""
    if not members["window.batches"]:
        return []
    window = window_of(members)
    facts = [f"{name} padded" for name in ("rows", "columns") if getattr(window, name).is_padded]
    facts += [f"taps>{bound}" for bound in (1, 3, 6, 9, 15) if window.taps > bound]
    channels, block = members["window.output_channels"], members["block"]
    facts += ["blocks", f"blocks even {channels % block == 0}"] if 0 < block < channels else []
    line_bytes = window.columns.taps * members["window.input_channels"]
    if members["staged_bytes"]:
        facts += [
            f"staged width>{bound}" for bound in (1, 2, 3) if window.columns.output_size > bound
        ]
        facts += [
            f"staged {name} padded"
            for name in ("rows", "columns")
            if getattr(window, name).is_padded
        ]
        facts += ["staged taller"] * (window.rows.input_size > window.rows.taps)
        facts += [f"line>{bound}" for bound in (16, 32, 48, 64, 96) if line_bytes > bound]
    if values := straight_values(members):
        facts += [f"straight>{bound}" for bound in (0, 10, 20, 40, 70) if values > bound]
    return facts


def window_of(members: dict[str, Any]) -> Window:
    rows, columns = (
        Axis(*(members[f"window.{axis}.{each.name}"] for each in fields(Axis)))
        for axis in ("rows", "columns")
    )
    return Window(members["window.batches"], rows, columns)


def straight_values(members: dict[str, Any]) -> int:
    """How many mcs_dsp_stage_inside is unrolled for."""
    channels, lines = members["window.input_channels"], members["window.rows.taps"]
    run = channels * members["window.columns.taps"]
    routine = members["two_pixels"] or members["one_pixel"]
    is_dsp = routine and routine.template == "dsp_dot"
    return (
        int(lines * run)
        if is_dsp and channels % 4 and run <= 32 and lines <= 12 and lines * run <= 100
        else 0
    )
