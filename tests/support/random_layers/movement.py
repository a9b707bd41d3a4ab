"""Operators that only move values."""

import numpy as np

from mcusplit.ir.graph import INT32
from support.random_layers.registry import any_axis, generates, resized
from support.random_layers.windows import convolution, depthwise, transposed


@generates("PAD", "PADV2", "MIRROR_PAD")
def pad(net, x, operator):
    mode = net.pick(0, 1)
    most = [size - 1 + mode if operator == "MIRROR_PAD" else 2 for size in x.shape]
    borders = np.array(
        [net.random.integers(0, min(limit, 2) + 1, 2) * net.pick(0, 1, 1) for limit in most]
    )
    is_image = len(x.shape) == 4 and net.pick(True, False)
    if is_image:
        borders[[0, 3]] = 0
    inputs, output = [x, net.constant(borders)], net.like(x, x.shape + borders.sum(1))
    if operator == "MIRROR_PAD":
        net.layer(operator, inputs, output, "MirrorPadOptions", mode=mode)
    else:
        fill = net.random_constant((), x)
        net.layer(operator, [*inputs, fill] if operator == "PADV2" else inputs, output)
    if is_image:
        net.pick(convolution, depthwise, transposed)(net, output, "TRANSPOSE_CONV")


@generates("CONCATENATION")
def concatenation(net, x, operator):
    axis = any_axis(net, len(x.shape))
    shape = resized(x.shape, axis, net.pick(1, 3))
    other = net.like(x, shape)
    net.inputs.append(other)
    parts = net.pick([x, other], [other, x, net.random_constant(shape, x), x])
    output = net.like(x, resized(x.shape, axis, sum(part.shape[axis] for part in parts)))
    net.layer(operator, parts, output, "ConcatenationOptions", axis=axis)


@generates("PACK", ranks=[1, 2, 3])
def pack(net, x, operator):
    axis, parts = (
        any_axis(net, len(x.shape) + 1),
        [x, net.random_constant(x.shape, x), x][: net.pick(1, 2, 3)],
    )
    output = net.like(x, np.stack([np.zeros(x.shape)] * len(parts), axis).shape)
    net.layer(operator, parts, output, "PackOptions", axis=axis, values_count=len(parts))


@generates("SPLIT", "SPLIT_V", "UNPACK", ranks=[2, 3, 4])
def split(net, x, operator):
    axis = any_axis(net, len(x.shape))
    size = x.shape[axis]
    if operator == "UNPACK" and size <= 8:
        outputs = [net.like(x, resized(x.shape, axis)) for _ in range(size)]
        net.layer(operator, [x], outputs, "UnpackOptions", axis=axis, num=size)
    elif operator == "SPLIT":
        count = net.pick(*(n for n in (1, 2, 3, 4) if size % n == 0))
        outputs = [net.like(x, resized(x.shape, axis, size // count)) for _ in range(count)]
        net.layer(operator, [net.constant(axis), x], outputs, "SplitOptions", num_splits=count)
    elif operator == "SPLIT_V" and size > 1:
        first = int(net.random.integers(1, size))
        outputs = [net.like(x, resized(x.shape, axis, n)) for n in (first, size - first)]
        inputs = [x, net.constant([first, net.pick(-1, size - first)]), net.constant(axis)]
        net.layer(operator, inputs, outputs, "SplitVOptions", num_splits=2)


@generates("SLICE")
def slice_(net, x, operator):
    starts = net.random.integers(0, x.shape)
    sizes = net.random.integers(1, x.shape - starts + 1)
    written = np.where(starts + sizes == x.shape, net.pick(-1, sizes), sizes)
    net.layer(operator, [x, net.constant(starts), net.constant(written)], net.like(x, sizes))


@generates("STRIDED_SLICE")
def strided_slice(net, x, operator):
    starts, ends, steps, shape, masks = (
        [],
        [],
        [],
        [],
        {"begin_mask": 0, "end_mask": 0, "shrink_axis_mask": 0},
    )
    for axis, size in enumerate(x.shape):
        start, end, step = (
            int(net.random.integers(-size, size)),
            int(net.random.integers(-size - 2, size + 2)),
            net.pick(1, 1, 2, -1, -2),
        )
        if axis and net.pick(True, False, False, False):
            masks["shrink_axis_mask"] |= 1 << axis
            end, step = start + 1, 1
        else:
            from_start = net.pick(True, False)
            to_end = not range(size)[None if from_start else start : end : step]
            masks["begin_mask"] |= from_start << axis
            masks["end_mask"] |= to_end << axis
            shape.append(
                len(range(size)[None if from_start else start : None if to_end else end : step])
            )
        starts.append(start), ends.append(end), steps.append(step)
    inputs = [x, *map(net.constant, (starts, ends, steps))]
    net.layer(operator, inputs, net.like(x, shape), "StridedSliceOptions", **masks)


@generates("GATHER")
def gather(net, x, operator):
    axis = any_axis(net, len(x.shape)) % len(x.shape)
    batch_axes = net.pick(0, min(axis, 1))
    own = net.pick((), (3,), (2, 2)) if len(x.shape) < 4 else (3,)
    indices = net.constant(net.random.integers(0, x.shape[axis], x.shape[:batch_axes] + own))
    if net.pick(True, False):
        indices = net.tensor(indices.shape, INT32)
        net.inputs.append(indices)
    net.layer(
        operator,
        [x, indices],
        net.like(x, resized(x.shape, axis, *own)),
        "GatherOptions",
        axis=axis,
        batch_dims=batch_axes,
    )


@generates("TRANSPOSE")
def transpose(net, x, operator, order=None):
    order = np.array(order) if order else net.random.permutation(len(x.shape))
    net.layer(operator, [x, net.constant(order)], net.like(x, np.array(x.shape)[order]))


@generates("RESHAPE")
def reshape(net, x, _):
    net.reshape(
        x,
        *net.pick(
            (1, x.elements),
            (
                1,
                x.shape[0],
                x.elements // x.shape[0] // x.shape[-1] or 1,
                x.shape[-1] if len(x.shape) > 1 else 1,
            ),
        ),
    )


@generates("EXPAND_DIMS", "SQUEEZE", ranks=[1, 2, 3])
def add_and_drop_an_axis(net, x, operator):
    axis = any_axis(net, len(x.shape) + 1)
    grown = net.layer(
        "EXPAND_DIMS",
        [x, net.constant(axis)],
        net.like(x, np.expand_dims(np.zeros(x.shape), axis).shape),
    )
    if operator == "SQUEEZE":
        net.layer(
            operator,
            [grown],
            net.like(x, x.shape),
            "SqueezeOptions",
            squeeze_dims=np.array([axis], np.int32),
        )


@generates("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", ranks=[4])
def resize(net, x, operator):
    sizes = [net.pick(1, 2 * size, int(net.random.integers(1, 13))) for size in x.shape[1:3]]
    aligns, centres = net.pick((False, False), (True, False), (False, True))
    table = "ResizeBilinearOptions" if "BILINEAR" in operator else "ResizeNearestNeighborOptions"
    output = net.like(x, (x.shape[0], *sizes, x.shape[3]))
    net.layer(
        operator,
        [x, net.constant(sizes)],
        output,
        table,
        align_corners=aligns,
        half_pixel_centers=centres,
    )


@generates("SPACE_TO_DEPTH", "DEPTH_TO_SPACE", ranks=[4])
def space_and_depth(net, x, operator):
    n, h, w, c = x.shape
    if operator == "SPACE_TO_DEPTH":
        block = max(b for b in (1, 2, 3) if h % b == w % b == 0)
        shape = (n, h // block, w // block, c * block**2)
    else:
        block = max(b for b in (1, 2, 3) if c % b**2 == 0)
        shape = (n, h * block, w * block, c // block**2)
    net.layer(
        operator,
        [x],
        net.like(x, shape),
        operator.title().replace("_", "") + "Options",
        block_size=block,
    )


@generates("SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND", ranks=[3, 4])
def space_and_batch(net, x, operator):
    sizes = np.array(x.shape[1:-1])
    blocks, before = net.random.integers(1, 4, sizes.size), net.random.integers(0, 4, sizes.size)
    if not net.allows_other_judges:
        blocks, before = np.gcd(blocks, sizes), 0 * before
    borders = np.stack([before, -(sizes + before) % blocks], 1)
    shape = (x.shape[0] * blocks.prod(), *(sizes + borders.sum(1)) // blocks, x.shape[-1])
    batched = net.layer(
        "SPACE_TO_BATCH_ND", [x, net.constant(blocks), net.constant(borders)], net.like(x, shape)
    )
    if operator == "BATCH_TO_SPACE_ND":
        crops = net.pick(borders, borders[:, ::-1], 0 * borders)
        output = net.like(x, (x.shape[0], *sizes + (borders - crops).sum(1), x.shape[-1]))
        net.layer(operator, [batched, net.constant(blocks), net.constant(crops)], output)
