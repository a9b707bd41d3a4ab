"""Which input values a step combines into each output value, as its kernel declares it.

A step that is put in a loop may get another kernel, or other axes. The replay compares the two forms by
this, since bytes that are all in their places can still be added up along the wrong axis.
"""

from collections.abc import Iterable

import numpy as np

from mcusplit.compiler.kernels import Kernel, Role, Step
from mcusplit.compiler.kernels.blocks import BlockKernel
from mcusplit.compiler.kernels.footprints import Walked
from mcusplit.compiler.kernels.walk import WalkKernel
from mcusplit.compiler.kernels.windows import WindowKernel
from mcusplit.ir.graph import Array


def combine_the_same_values(whole: Step, in_loop: Step) -> bool:
    kernel = whole.kernel
    if type(kernel) is type(in_loop.kernel):
        for table in in_loop.row_tables:
            kernel = kernel.with_rows_apart(table.parameter)
    if (kernel, whole.starts_bytes) == (in_loop.kernel, in_loop.starts_bytes):
        return True
    return np.array_equal(_signatures(whole), _signatures(in_loop))


def _signatures(step: Step) -> Array:
    """For each output value, the sum of the hashes of the input values that it is made from."""
    kernel: Kernel = step.kernel.conv if isinstance(step.kernel, BlockKernel) else step.kernel
    if isinstance(kernel, WindowKernel):
        return _windowed(kernel)
    assert isinstance(kernel, WalkKernel), f"{kernel.name} has no second form to be compared with"
    return _walked(step, kernel)


def _hashes(elements: Array, operand: int) -> Array:
    mixed = (elements.astype(np.uint64) + np.uint64(operand << 40)) * np.uint64(0x9E3779B97F4A7C15)
    return np.asarray((mixed ^ mixed >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9))


def _in_walking_order(axes: Iterable[tuple[int, int]]) -> Array:
    elements = np.zeros(1, np.int64)
    for size, stride in axes:
        elements = np.add.outer(elements, np.arange(size) * stride).ravel()
    return elements


def _walked(step: Step, kernel: WalkKernel) -> Array:
    written, sums, operand = np.zeros(0, np.int64), [], 0
    for parameter in (each for each in kernel.parameters if each.name in kernel.views):
        walk = step.footprint(parameter)
        assert isinstance(walk, Walked)
        start = (
            step.starts_bytes[parameter.name] // kernel.views[parameter.name].operand.type.itemsize
        )
        elements = start + _in_walking_order(zip(walk.sizes, walk.strides, strict=True))
        if parameter.role == Role.WRITES:
            written = elements
        else:
            operand += 1
            sums.append(
                _hashes(np.add.outer(elements, _in_walking_order(walk.further)), operand).sum(1)
            )
    signatures = np.zeros(step.outputs[0].elements, np.uint64)
    signatures[written] = np.sum(sums, 0)
    return signatures


def _windowed(kernel: WindowKernel) -> Array:
    images = kernel.window
    shape = images.sliding.input_shape(images.input_channels)
    sums = _hashes(np.arange(np.prod(shape)), 1).reshape(shape)
    if not kernel.pools:
        sums = sums.sum(3, keepdims=True)
    for index, axis in enumerate((images.rows, images.columns), 1):
        firsts = np.arange(axis.output_size) * axis.stride - axis.padding
        places, between = np.divmod(
            np.add.outer(firsts, np.arange(axis.taps) * axis.dilation), axis.spacing
        )
        is_inside = (places >= 0) & (places < axis.input_size) & (between == 0)
        with_padding = np.insert(sums, axis.input_size, 0, index)
        sums = with_padding.take(np.where(is_inside, places, axis.input_size), index).sum(index + 1)
    return np.broadcast_to(sums, (*sums.shape[:3], images.output_channels)).ravel()
