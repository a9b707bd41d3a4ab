"""The quantities that a kernel's instructions are fitted against: how often each of its loops runs."""

import math
from collections.abc import Callable

import numpy as np

from mcusplit.compiler.costs.terms import Terms, members_of, straight_values, window_of
from mcusplit.compiler.kernels import Step
from mcusplit.ir.graph import Array
from mcusplit.ir.ops.window import Axis


def work_terms(step: Step) -> Terms:
    members, rows = members_of(step.kernel), step.rows
    terms: Terms = {"calls": 1, "rows": rows}
    if members["window.batches"]:
        layer = _Windowed(step)
        terms |= {"pixels": layer.pixels, "outputs": layer.outputs}
        if members["blocks"]:
            name = "expanded" if members["lut.bits"] == 4 else "expanded_slowly"
            terms[name] = layer.channels * layer.taps * layer.inputs
        return terms | _WINDOW_TERMS.get(step.kernel.name, lambda _: {})(layer)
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


class _Windowed:
    def __init__(self, step: Step) -> None:
        self.members, self.rows = members_of(step.kernel), step.rows
        self.routines = [dict(routine.settings) for routine in step.kernel.routines()]
        self.window = window_of(self.members)
        self.width, self.taps = self.window.columns.output_size, self.window.taps
        self.inputs: int = self.members["window.input_channels"]
        self.channels: int = self.members["window.output_channels"]
        self.pixels = self.rows * self.width
        self.outputs = self.pixels * self.channels
        rows, columns = _taps_inside(self.window.rows), _taps_inside(self.window.columns)
        self.taps_inside = float(rows.mean() * columns.mean())
        self.inner_share = float(
            (rows == self.window.rows.taps).mean() * (columns == self.window.columns.taps).mean()
        )
        """Of the pixels, whose windows have no padding."""
        self.border_pixels = self.pixels * (1 - self.inner_share)


def _taps_inside(axis: Axis) -> Array:
    """For each output."""
    starts = np.arange(axis.output_size) * axis.stride - axis.padding
    places = np.add.outer(starts, np.arange(axis.taps) * axis.dilation)
    is_inside = (places >= 0) & (places < axis.input_size * axis.spacing)
    return np.asarray((is_inside & (places % axis.spacing == 0)).sum(1))


def _portable(layer: _Windowed, lanes: int = 0) -> Terms:
    members, rows, columns = layer.members, layer.window.rows, layer.window.columns
    blocks = layer.pixels * -(-layer.channels // (lanes or members["block"] or 1))
    depth = layer.inputs // (members["groups"] or layer.inputs)
    # Bounds are checked only along an axis whose windows reach the padding.
    kind = "_checked" * columns.is_padded + "_looped" * (columns.taps > 3)
    return {
        "blocks": blocks,
        "tap_rows": blocks * rows.taps * (rows.taps > 1),
        f"taps{kind}": blocks * layer.taps * (layer.taps > 1),
        "taps_inside": blocks * layer.taps_inside,
        "steps": blocks * layer.taps_inside * depth * (depth > 1),
        "products": layer.outputs * layer.taps_inside * depth,
    }


def _clamped(layer: _Windowed) -> Terms:
    is_clamped = layer.members["clamp.low"] > -128 or layer.members["clamp.high"] < 127
    return {"clamped": layer.outputs * is_clamped}


def _depthwise_dsp(layer: _Windowed) -> Terms:
    taps, padding = layer.pixels * layer.taps, layer.rows * layer.channels
    return _clamped(layer) | {
        "taps": taps,
        "products": layer.outputs * layer.taps,
        "padding": padding,
    }


def _conv_dsp(layer: _Windowed) -> Terms:
    calls, taps = layer.members["blocks"] or 1, layer.taps
    stagings = layer.pixels * (calls if layer.pixels > 2 else 1)
    paired_share = 1 if layer.width == 1 else 1 - layer.width % 2 / layer.width
    straight = stagings * layer.inner_share * paired_share * bool(straight_values(layer.members))
    terms = _clamped(layer) | {
        "pixels": layer.pixels * calls,
        "taps": (stagings - straight) * taps * (taps > 1),
        "staged_straight": straight * taps * layer.inputs,
        "staged_bytes" if layer.inputs % 4 else "staged_words": (stagings - straight)
        * taps
        * layer.inputs,
    }
    for settings in layer.routines:
        count = layer.rows * (layer.width // 2 if settings["pixels"] == 2 else 1)
        count *= calls * -(-settings["block"] // 2)
        kind = f"{settings['pixels']}_pixels"
        terms[f"pairs_{kind}"] = count
        terms[f"products_{kind}_{'merged' if settings['merged'] else 'plain'}"] = (
            count * settings["depth"]
        )
    return terms


def _folded(layer: _Windowed, outputs: float) -> Terms:
    signed = "_signed" * layer.members["finish.is_signed"]
    return {
        "outputs": 0,
        f"outputs{signed}": outputs,
        "scalings": outputs * layer.members["finish.per_channel"],
    }


def _conv_packed(layer: _Windowed) -> Terms:
    members, sets = layer.members, layer.rows * -(-layer.width // 3)
    groups, chunks, lanes = (
        members["groups"],
        members["chunks"],
        4 if layer.width == 1 else members["lanes"],
    )
    per_group = layer.channels // groups
    blocks = sets * groups * -(-per_group // members["block"])
    runs = (blocks if chunks > 1 else sets * groups) * chunks * members["chunk_runs"]
    singles = per_group % lanes if layer.width > 1 else 0
    filters = sets * groups * chunks * (per_group - singles + -(per_group - singles) % lanes)
    return _folded(layer, sets * layer.channels * min(layer.width, 3)) | {
        "pixels": sets,
        "chunks": blocks * chunks,
        "runs_padded" if layer.window.is_padded else "runs": runs,
        "staged": runs * members["run"],
        "filters": filters,
        "products": filters * members["chunk_depth"],
        "products_single": sets * groups * chunks * singles * members["chunk_depth"],
    }


def _pointed(layer: _Windowed) -> Terms:
    """For kernels on mcs_point_taps, which points afresh for each pixel on a border."""
    pointings = layer.border_pixels + layer.rows
    return {
        "pointings": pointings,
        "taps": pointings * layer.taps,
        "padding": layer.rows * layer.inputs,
    }


def _depthwise_packed(layer: _Windowed) -> Terms:
    products = {"products" + "_looped" * (layer.taps > 9): layer.outputs * layer.taps}
    tiles = layer.outputs / layer.inputs * -(-layer.inputs // layer.members["lanes"])
    return (
        _pointed(layer)
        | _folded(layer, layer.outputs)
        | products
        | {"tile_taps": tiles * layer.taps}
    )


def _depthwise_helium(layer: _Windowed) -> Terms:
    (settings,) = layer.routines
    vectors: float = layer.pixels * -(-layer.inputs // 16)
    if settings["flat"]:
        vectors = (
            layer.border_pixels
            + layer.rows / 2
            + (layer.pixels - layer.border_pixels) * layer.inputs / 16
        )
    vectors *= settings["multiplier"]
    return _pointed(layer) | {"vectors": vectors, "products": vectors * layer.taps}


def _conv_helium(layer: _Windowed) -> Terms:
    groups, lines = layer.members["groups"], layer.window.rows.taps
    staged = groups * bool(layer.members["staged_bytes"])
    inner = layer.pixels - layer.border_pixels
    line_vectors = -(-layer.window.columns.taps * layer.inputs // 16)
    terms: Terms = {
        "stagings": staged * layer.pixels,
        "lines": staged * inner * lines,
        "vectors": staged * inner * lines * line_vectors,
        "border_lines": staged * layer.border_pixels * lines,
        "border_taps": staged * layer.border_pixels * layer.taps * (line_vectors > 1),
        "border_vectors": staged * layer.border_pixels * lines * line_vectors,
    }
    for settings in layer.routines:
        count = layer.rows * groups * (layer.width // 2 if settings["pixels"] == 2 else 1)
        kind = f"{settings['pixels']}_by_{settings['lanes']}"
        terms[f"tiles_{kind}"] = tiles = count * -(-settings["block"] // settings["lanes"])
        terms[f"steps_{kind}"] = tiles * -(-settings["depth"] // 16)
    return terms


_WINDOW_TERMS: dict[str, Callable[[_Windowed], Terms]] = {
    "conv": _portable,
    "conv_lut": _portable,
    "pool": _portable,
    "pool_helium": lambda layer: _portable(layer, 16 if layer.members["takes_maximum"] else 8),
    "conv_dsp": _conv_dsp,
    "conv_dsp_lut": _conv_dsp,
    "depthwise_dsp": _depthwise_dsp,
    "conv_packed": _conv_packed,
    "depthwise_packed": _depthwise_packed,
    "conv_helium": _conv_helium,
    "depthwise_helium": _depthwise_helium,
}
