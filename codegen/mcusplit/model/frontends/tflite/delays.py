"""Turns TFLM's Signal operators that keep samples for later into state and plain layers."""

from collections.abc import Callable

import numpy as np

from mcusplit.ir.graph import FLOAT32, INT16, INT32, MAX_TENSOR_BYTES, Layer, Tensor
from mcusplit.ir.graph.sketch import Sketch
from mcusplit.ir.ops import Unsupported
from mcusplit.ir.ops.base import count_option, option, require, require_type

# Each frame of one inference takes layers of its own.
MOST_FRAMES = 64
_Writer = Callable[[Sketch, Layer, Tensor], list[Tensor]]


def _after_history(sketch: Sketch, samples: Tensor, count: int) -> Tensor:
    require(count * samples.size_bytes < MAX_TENSOR_BYTES * samples.shape[1], "keeps too much")
    return sketch.after_earlier(samples, 1, count) if count else samples


def _counted(sketch: Sketch, next_count: Callable[[Tensor], Tensor]) -> Tensor:
    """A number that starts at 0, as it was before this inference."""
    state, count = sketch.variable(sketch.tensor([1], INT32))
    sketch.assign(state, next_count(count))
    return count


def _delay(sketch: Sketch, layer: Layer, samples: Tensor) -> list[Tensor]:
    joined = _after_history(sketch, samples, count_option(layer, "delay_length"))
    return [sketch.part(joined, 1, 0, samples.shape[1])]


def _framer(sketch: Sketch, layer: Layer, samples: Tensor) -> list[Tensor]:
    """A frame that is not full yet holds zeros."""
    size, step = count_option(layer, "frame_size", 1), count_option(layer, "frame_step", 1)
    count, rest = divmod(samples.shape[1], step)
    require(step <= size and not rest and count <= MOST_FRAMES, "has an unsuitable step")
    is_prefilled = option(layer, "prefill", False)
    unfilled = 0 if is_prefilled else (size - 1) // step
    joined = _after_history(sketch, samples, size - step if is_prefilled else unfilled * step)
    frames = [sketch.part(joined, 1, index * step, size) for index in range(count)]
    seen = _counted(
        sketch, lambda x: sketch.apply("MINIMUM", sketch.apply("ADD", x, count), unfilled)
    )
    for index, frame in enumerate(frames[:unfilled]):
        is_full = sketch.compare("GREATER_EQUAL", seen, unfilled - index)
        frames[index] = sketch.select(is_full, frame, sketch.constant([0], INT16))
    return [sketch.join(frames, 1), sketch.compare("GREATER_EQUAL", seen, unfilled)]


def _stacker(sketch: Sketch, layer: Layer, frame: Tensor) -> list[Tensor]:
    """Its output stays as it was, from one valid stack to the next."""
    left, right = (count_option(layer, f"stacker_{side}_context") for side in ("left", "right"))
    step, count = count_option(layer, "stacker_step", 1), left + right + 1
    require(step <= count <= MOST_FRAMES, "has an unsuitable step, or too many frames")
    require(frame.shape == (1, count_option(layer, "num_channels")), "has another size of frame")

    def wrapping(seen: Tensor) -> Tensor:
        has_lapped = sketch.cast(sketch.compare("EQUAL", seen, right + step), INT32)
        return sketch.apply(
            "SUB", sketch.apply("ADD", seen, 1), sketch.apply("MUL", has_lapped, step)
        )

    seen = _counted(sketch, wrapping)
    state, earlier = sketch.variable(sketch.like(frame, (1, count * frame.elements)))
    earlier = sketch.select(
        sketch.compare("EQUAL", seen, 0), sketch.join([frame] * count, 1), earlier
    )
    stack = sketch.part(sketch.join([earlier, frame], 1), 1, frame.elements, state.elements)
    sketch.assign(state, stack)
    is_valid = sketch.apply(
        "LOGICAL_OR", *(sketch.compare("EQUAL", seen, right + x) for x in (0, step))
    )
    shown_state, shown = sketch.variable(stack)
    shown = sketch.select(is_valid, stack, shown)
    sketch.assign(shown_state, shown)
    return [shown, is_valid]


def _overlap_add(sketch: Sketch, layer: Layer, frames: Tensor) -> list[Tensor]:
    (source,) = layer.activations
    require(len(source.shape) > 1, "has no frames")
    (count, size), step = source.shape[-2:], count_option(layer, "frame_step", 1)
    require(step <= size and count <= MOST_FRAMES, "has an unsuitable step, or too many frames")
    frames = sketch.reshape(frames, (source.elements // (count * size), count * size))
    rows, results = frames.shape[0], []
    state, sums = sketch.variable(sketch.like(frames, (rows, size)))
    for index in range(count):
        terms = [sketch.part(frames, 1, index * size, size), sums]
        if frames.dtype == FLOAT32:
            sums = sketch.apply("ADD", *terms)
        else:
            wide = sketch.apply("ADD", *(sketch.cast(term, INT32) for term in terms))
            wide = sketch.apply("MINIMUM", sketch.apply("MAXIMUM", wide, -32768), 32767)
            sums = sketch.cast(wide, INT16)
        results.append(sketch.part(sums, 1, 0, step))
        zeros = sketch.constant(np.zeros((rows, step)), frames.dtype)
        sums = sketch.part(sketch.join([sums, zeros], 1), 1, step, size)
    sketch.assign(state, sums)
    return [sketch.join(results, 1)]


DELAYS: dict[str, _Writer] = {
    "SignalDelay": _delay,
    "SignalFramer": _framer,
    "SignalOverlapAdd": _overlap_add,
    "SignalStacker": _stacker,
}


def as_plain_layers(layer: Layer) -> list[Layer]:
    """The layer itself, if it cannot be."""
    try:
        require(
            len(layer.activations) == len(layer.inputs) == 1 and layer.outputs, "lacks a tensor"
        )
        (source,), sketch = layer.activations, Sketch(layer.outputs[0].name, layer.number)
        require_type(
            [source], (INT16, FLOAT32) if layer.operator == "SignalOverlapAdd" else (INT16,)
        )
        require(source.shape and source.elements, "has no samples")
        rows = source.elements // source.shape[-1]
        samples = sketch.rename(source, sketch.tensor((rows, source.shape[-1]), source.dtype))
        results = DELAYS[layer.operator](sketch, layer, samples)
        require(
            [(t.elements, t.dtype) for t in results]
            == [(t.elements, t.dtype) for t in layer.outputs],
            "has outputs of other sizes",
        )
    except Unsupported:
        return [layer]
    for result, output in zip(results, layer.outputs, strict=True):
        sketch.rename(result, output)
    return sketch.layers
