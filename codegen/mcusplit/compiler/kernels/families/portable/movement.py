"""Kernels that move values, or ask for them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from mcusplit.compiler.kernels import arguments as takes
from mcusplit.compiler.kernels.arguments import WORD_BYTES, Argument, Constant
from mcusplit.compiler.kernels.declaration import Kernel, Terms
from mcusplit.compiler.kernels.families.portable.dispatch import calls
from mcusplit.compiler.kernels.footprints import Footprint, Listed, OwnRow
from mcusplit.compiler.kernels.step import Call, Step
from mcusplit.compiler.kernels.structs import (
    Operand,
    Strided,
)
from mcusplit.compiler.kernels.walk import WalkKernel, plan_walk, row_count
from mcusplit.ir.graph import FLOAT32, Array, Layer, Tensor
from mcusplit.ir.ops import movement, resize
from mcusplit.ir.ops.repeating import Update
from mcusplit.ir.ops.view import View


@dataclass(frozen=True)
class CopyKernel(WalkKernel):
    sizes: tuple[int, ...]
    input: Strided
    output: Strided
    run_words: int = 0
    """Set where each run starts at a word and goes on through whole ones."""

    name = "copy"
    parameters = (takes.output(), takes.source())
    takes_views = True

    def variant_words(self) -> list[str]:
        return ["words"] if self.run_words else []

    def work(self, rows: int) -> Terms:
        terms = super().work(rows)
        if self.run_words:
            terms["outputs"] = terms["products"] = terms["runs"] * self.run_words
        return terms


def move_call(move: movement.Move) -> Call:
    walk = plan_walk(move.source, move.target)
    source, target = walk.views
    kernel = CopyKernel(walk.sizes, source, target)
    return Call(kernel, kernel.rows, {"output": move.target, "input": move.source})


def whole_move_call(move: movement.Move) -> Call:
    """For tensors that lie together, which start at a word."""
    walk, item_bytes = plan_walk(move.source, move.target), move.target.tensor.dtype.itemsize
    outer_strides = (stride for view in walk.views for stride in view.strides[:-1])
    counts = (walk.sizes[-1], move.source.start, move.target.start, *outer_strides)
    in_words = (
        item_bytes < WORD_BYTES
        and all(view.strides[-1] == 1 for view in walk.views)
        and not any(count * item_bytes % WORD_BYTES for count in counts)
    )
    run_words = walk.sizes[-1] * item_bytes // WORD_BYTES if in_words else 0
    return replace(
        move_call(move), kernel=CopyKernel(walk.sizes, walk.views[0], walk.views[1], run_words)
    )


@calls.register
def _(copy: movement.Copy) -> list[Call]:
    return [whole_move_call(move) for move in copy.moves]


@dataclass(frozen=True)
class GatherKernel(Kernel):
    table: Operand
    indices: Operand
    output: Operand
    outer: int
    choices: int
    picks: int
    inner: int

    name = "gather"
    parameters = (takes.output(), takes.source("table"), takes.source("indices"))

    def work(self, rows: int) -> Terms:
        return {"calls": 1, "rows": rows, "outputs": rows * self.picks * self.inner}


@calls.register
def _(gather: movement.Gather) -> list[Call]:
    (table, indices), output = gather.sources, gather.output
    batches, outer, choices, inner = gather.table_shape
    picks = indices.elements // batches
    kernel = GatherKernel(
        Operand.of(table), Operand.of(indices), Operand.of(output), outer, choices, picks, inner
    )
    return [Call(kernel, batches * outer, {"output": output, "table": table, "indices": indices})]


@dataclass(frozen=True)
class UpdateKernel(Kernel):
    whole: Operand
    part: Operand
    starts: Operand
    rank: int
    sizes: tuple[int, ...]
    whole_sizes: tuple[int, ...]
    strides: tuple[int, ...]
    elements: int
    whole_elements: int

    name = "update"
    parameters = (takes.output(), *map(takes.source, ("whole", "part", "starts")))

    def work(self, rows: int) -> Terms:
        return {"calls": 1, "outputs": self.whole_elements, "places": self.elements * self.rank}


@calls.register
def _(update: Update) -> list[Call]:
    (whole, part, starts), target = update.sources, View.of(update.output)
    kernel = UpdateKernel(
        Operand.of(whole),
        Operand.of(part),
        Operand.of(starts),
        len(part.shape),
        part.shape,
        target.shape,
        target.strides,
        part.elements,
        whole.elements,
    )
    return [
        Call(kernel, 1, {"output": update.output, "whole": whole, "part": part, "starts": starts})
    ]


@dataclass(frozen=True)
class ResizeKernel(Kernel):
    input: Operand
    output: Operand
    input_height: int
    input_width: int
    output_height: int
    output_width: int
    channels: int
    interpolates: bool

    name = "resize"
    parameters = (takes.output(), takes.source(), takes.constant("taps"))

    def footprint(self, parameter: str, arguments: Mapping[str, Argument]) -> Footprint | None:
        if parameter == "output":
            return OwnRow()
        taps = arguments["taps"]
        assert isinstance(taps, Constant)
        rows = taps.values.reshape(-1, 3)[: self.output_height].tolist()
        pairs = tuple((first, second) for first, second, _ in rows)
        return Listed(pairs, self.input_height, Fraction(self.input_height, self.output_height))

    def work(self, rows: int) -> Terms:
        return {"calls": 1, "rows": rows, "outputs": rows * self.output_width * self.channels}

    def variant_words(self) -> list[str]:
        return ["interpolates"] if self.interpolates else []


@calls.register
def _(layer: resize.Resize) -> list[Call]:
    def words(taps: resize.Taps) -> Array:
        share = taps.share.view(np.int32) if taps.share.dtype == FLOAT32 else taps.share
        return np.stack([taps.first, taps.second, share], 1).astype(np.int32)

    source, output = layer.sources[0], layer.output
    batches, height, width, channels = output.shape
    kernel = ResizeKernel(
        Operand.of(source),
        Operand.of(output),
        source.shape[1],
        source.shape[2],
        height,
        width,
        channels,
        layer.interpolates,
    )
    taps = np.vstack([words(layer.rows), words(layer.columns)])
    return [Call(kernel, batches * height, {"output": output, "input": source, "taps": taps})]


@dataclass(frozen=True)
class Pull(Kernel):
    output: Operand
    depth: int

    name = "pull"
    parameters = (takes.output(),)
    pulls_input = True

    def footprint(self, parameter: str, arguments: Mapping[str, Argument]) -> Footprint | None:
        return OwnRow()

    def work(self, rows: int) -> Terms:
        return {}  # The time is the application's.


def pull_step(tensor: Tensor, reader: Layer) -> Step:
    """Fills a streamed input."""
    rows = row_count(tensor)
    kernel = Pull(Operand.of(tensor), tensor.elements // rows)
    return Call(kernel, rows, {"output": tensor}).for_layer(reader)


KERNELS = (CopyKernel, GatherKernel, Pull, ResizeKernel, UpdateKernel)
