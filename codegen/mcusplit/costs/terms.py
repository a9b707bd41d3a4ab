"""The quantities that a kernel's size and work are fitted against."""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from mcusplit.native import Kernel, Routine, Step

Terms = dict[str, float]
# Numbers that become constants in the code, but do not change its shape.
_ONLY_VALUES = ("multiplier", "zero_point", "low", "high", "shift", "reach")


def _members(kernel: Kernel) -> dict[str, Any]:
    return defaultdict(
        int, {path.removeprefix("conv."): value for path, value in kernel.description.leaves()}
    )


def variant(kernel: Kernel) -> str:
    """Kernels of one variant differ only in their sizes."""
    members = _members(kernel)
    words = [str(value) for value in members.values() if isinstance(value, str | np.dtype)]
    words += [flag for flag in ("takes_maximum", "interpolates") if members[flag]]
    if members["groups"] > 1 and members["groups"] == members["window.input_channels"]:
        words.append("depthwise")
    return " ".join([kernel.name, *words])


def size_terms(kernel: Kernel) -> list[str]:
    """Facts that decide which loops and branches the compiler keeps."""
    facts = ["always", variant(kernel)]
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


def work_terms(step: Step) -> Terms:
    """How often each loop of the kernel runs."""
    members, rows = _members(step.kernel), step.rows
    terms: Terms = {"calls": 1, "rows": rows}
    if members["window.batches"]:
        return terms | _window_terms(step.kernel, members, rows)
    if members["sizes.5"]:
        sizes = [members[f"sizes.{axis}"] for axis in range(6)]
        inner = math.prod(max(members[f"reduced_sizes.{axis}"], 1) for axis in range(6))
        outputs = math.prod(sizes)
        products = outputs * inner * max(members["depth"], 1)
        return terms | {"runs": outputs / sizes[-1], "outputs": outputs, "products": products}
    outputs = sum(tensor.elements for tensor in step.outputs) or members["elements"]
    depth = members["depth"] + members["memory"] + members["units"] * (step.kernel.name == "lstm")
    has_products = step.kernel.name in ("lstm", "svdf")
    return terms | {
        "outputs": outputs,
        "products": outputs * depth * max(members["rank"], 1) * has_products,
    }


def _window_terms(kernel: Kernel, members: dict[str, Any], rows: int) -> Terms:
    def taps_inside(axis: str) -> float:
        """On average over the outputs."""
        size, count, taps, stride, dilation, padding, spacing = (
            members[f"window.{axis}.{name}"]
            for name in (
                "input_size",
                "output_size",
                "taps",
                "stride",
                "dilation",
                "padding",
                "spacing",
            )
        )
        places = np.add.outer(np.arange(count) * stride - padding, np.arange(taps) * dilation)
        return float(
            ((places >= 0) & (places < size * spacing) & (places % spacing == 0)).sum() / count
        )

    width, inputs = members["window.columns.output_size"], members["window.input_channels"]
    channels, pixels = members["window.output_channels"], rows * width
    taps = members["window.rows.taps"] * members["window.columns.taps"]
    inside = taps_inside("rows") * taps_inside("columns")
    outputs = pixels * channels
    terms: Terms = {"pixels": pixels, "outputs": outputs}
    if members["blocks"]:
        terms["expanded" if members["lut.bits"] == 4 else "expanded_slowly"] = (
            channels * taps * inputs
        )
    if kernel.name in ("conv", "conv_lut", "pool"):
        blocks = pixels * -(-channels // (members["block"] or 1))
        depth = inputs // (members["groups"] or inputs)
        # Bounds are checked only along an axis whose windows reach the padding.
        checks = "_checked" * (taps_inside("columns") < members["window.columns.taps"])
        is_looped = members["window.columns.taps"] > 3
        return terms | {
            "blocks": blocks,
            "tap_rows": blocks * members["window.rows.taps"] * (members["window.rows.taps"] > 1),
            f"taps{checks}{'_looped' * is_looped}": blocks * taps * (taps > 1),
            "taps_inside": blocks * inside,
            "steps": blocks * inside * depth * (depth > 1),
            "products": outputs * inside * depth,
        }
    if "dsp" not in kernel.name:
        return terms
    is_clamped = members["clamp.low"] > -128 or members["clamp.high"] < 127
    terms |= {"clamped": outputs * is_clamped, "taps": pixels * taps * (taps > 1)}
    if kernel.name == "depthwise_dsp":
        return terms | {"products": outputs * taps, "padding": rows * channels}
    calls = members["blocks"] or 1
    stagings = pixels * (calls if pixels > 2 else 1)
    terms |= {"pixels": pixels * calls, "taps": stagings * taps * (taps > 1)}
    terms["staged_words" if inputs % 4 == 0 else "staged_bytes"] = stagings * taps * inputs
    for routine in kernel.routines():
        settings = dict(routine.settings)
        count = (
            rows
            * (width // 2 if settings["pixels"] == 2 else 1)
            * calls
            * -(-settings["block"] // 2)
        )
        kind = f"{settings['pixels']}_pixels"
        terms[f"pairs_{kind}"] = count
        terms[f"products_{kind}_{'merged' if settings['merged'] else 'plain'}"] = (
            count * settings["depth"]
        )
    return terms
