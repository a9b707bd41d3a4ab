"""Operators that add or remove borders."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from mcusplit.ir.graph import Layer, Tensor
from mcusplit.ir.ops.base import (
    constant,
    integers,
    operands,
    option,
    optional_input,
    require,
    require_shape,
)
from mcusplit.ir.ops.movement import Copy, checked_moves, copy, require_same_scale
from mcusplit.ir.ops.view import View

MAX_BLOCK_ELEMENTS = 4096
MAX_MIRRORED_AXES = 5
Borders = list[tuple[int, int]]


@dataclass(frozen=True, eq=False)
class Pad(Copy):
    source: Tensor
    borders: Borders
    value: float


def _borders(sizes: Tensor, axes: int) -> Borders:
    flat = integers(sizes, "paddings", 2 * axes)
    require(min(flat, default=0) >= 0, "has negative padding")
    return list(zip(flat[::2], flat[1::2], strict=True))


def _grown(shape: tuple[int, ...], borders: Borders) -> list[int]:
    return [size + sum(border) for size, border in zip(shape, borders, strict=True)]


def _fill(output: Tensor, value: float) -> tuple[View, View]:
    filler = Tensor("padding", (), output.dtype, data=np.array(value, output.dtype))
    return View.of(filler).broadcast(output.shape), View.of(output)


def pad(layer: Layer) -> Pad:
    source, sizes, output = operands(layer, 2, optional=1)
    borders = _borders(sizes, len(source.shape))
    require_shape(output, _grown(source.shape, borders))
    value: float = output.zero_point
    if given := optional_input(layer, 2):
        require(
            given.elements == 1 and given.dtype == output.dtype,
            "needs one value of its own type to pad with",
        )
        require_same_scale([given, output])
        value = constant(given, "padding values").item()
    inside = [
        range(before, before + size)
        for size, (before, _) in zip(source.shape, borders, strict=True)
    ]
    sources, moves = checked_moves(
        [_fill(output, value), (View.of(source), View.of(output).take_each(inside))]
    )
    return Pad(sources, (output,), moves, source, borders, value)


def mirror_pad(layer: Layer) -> Copy:
    source, sizes, output = operands(layer, 2)
    borders = _borders(sizes, len(source.shape))
    require_shape(output, _grown(source.shape, borders))
    require(option(layer, "mode", 0) in (0, 1), "has an unknown mode")
    require(sum(map(any, borders)) <= MAX_MIRRORED_AXES, f"pads more than {MAX_MIRRORED_AXES} axes")
    edge = 1 - option(layer, "mode", 0)  # REFLECT leaves the edge itself out; SYMMETRIC repeats it.
    stretches = []
    for size, (before, after) in zip(source.shape, borders, strict=True):
        require(max(before, after) <= size - edge, "pads by more than its input has to mirror")
        reads = (
            range(before - 1 + edge, edge - 1, -1),
            range(size),
            range(size - 1 - edge, size - 1 - edge - after, -1),
        )
        writes = (
            range(before),
            range(before, before + size),
            range(before + size, before + size + after),
        )
        stretches.append([pair for pair in zip(reads, writes, strict=True) if pair[0]])
    return copy(
        layer,
        (
            (
                View.of(source).take_each([r for r, _ in region]),
                View.of(output).take_each([w for _, w in region]),
            )
            for region in itertools.product(*stretches)
        ),
    )


def _blocks(layer: Layer) -> tuple[Tensor, list[int], Borders, Tensor]:
    source, block_shape, sizes, output = operands(layer, 3)
    require(len(source.shape) in (3, 4), f"needs a 3-D or 4-D input, not {source.shape}")
    blocks = integers(block_shape, "block sizes", len(source.shape) - 2)
    require(
        min(blocks) >= 1 and math.prod(blocks) <= MAX_BLOCK_ELEMENTS,
        "has a block size out of range",
    )
    return source, blocks, _borders(sizes, len(blocks)), output


def _phases(
    space: Tensor, batched: Tensor, blocks: list[int], borders: Borders
) -> list[tuple[View, View]]:
    """For each place within a block: those pixels of the image, and their batch."""
    pairs, batches = [], space.shape[0]
    for number, offsets in enumerate(itertools.product(*map(range, blocks))):
        pixels, places = [range(batches)], [range(number * batches, (number + 1) * batches)]
        for size, block, offset, (before, _) in zip(
            space.shape[1:-1], blocks, offsets, borders, strict=True
        ):
            pixels.append(range((offset - before) % block, size, block))
            first = (pixels[-1].start + before) // block
            places.append(range(first, first + len(pixels[-1])))
        pairs.append((View.of(space).take_each(pixels), View.of(batched).take_each(places)))
    return pairs


def space_to_batch(layer: Layer) -> Copy:
    source, blocks, borders, output = _blocks(layer)
    divided = [
        divmod(size, block)
        for size, block in zip(_grown(source.shape[1:-1], borders), blocks, strict=True)
    ]
    require(not any(rest for _, rest in divided), "has a block size that does not divide its input")
    require_shape(
        output, (source.shape[0] * math.prod(blocks), *(n for n, _ in divided), source.shape[-1])
    )
    filling = [_fill(output, output.zero_point)] if any(map(any, borders)) else []
    return copy(layer, filling + _phases(source, output, blocks, borders))


def batch_to_space(layer: Layer) -> Copy:
    source, blocks, crops, output = _blocks(layer)
    batches, rest = divmod(source.shape[0], math.prod(blocks))
    require(not rest, "has a block size that does not divide its batch")
    sizes = [
        n * block - sum(crop)
        for n, block, crop in zip(source.shape[1:-1], blocks, crops, strict=True)
    ]
    require_shape(output, (batches, *sizes, source.shape[-1]))
    return copy(
        layer, [(batch, pixels) for pixels, batch in _phases(output, source, blocks, crops)]
    )
