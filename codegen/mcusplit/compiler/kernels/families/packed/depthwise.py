"""Depthwise convolutions, with any window and multiplier."""

from dataclasses import dataclass

import numpy as np

from mcusplit.compiler.kernels import layout
from mcusplit.compiler.kernels.arguments import Scratch
from mcusplit.compiler.kernels.declaration import Terms
from mcusplit.compiler.kernels.families.packed.common import (
    PARAMETERS,
    POINTER_BYTES,
    fold,
    padding_bytes,
)
from mcusplit.compiler.kernels.folded import Folded
from mcusplit.compiler.kernels.step import Arguments, Call
from mcusplit.compiler.kernels.structs import plain_number
from mcusplit.compiler.kernels.windows import Counts, WindowKernel, images_of, window_call
from mcusplit.ir.ops.convolution import Convolution


@dataclass(frozen=True)
class DepthwisePacked(WindowKernel):
    finish: Folded
    lanes: int
    padding_offset: int = plain_number()

    name = "depthwise_packed"
    parameters = PARAMETERS

    def own_work(self, counts: Counts) -> Terms:
        tiles = counts.outputs / counts.inputs * -(-counts.inputs // self.lanes)
        return {
            **counts.pointing_work,
            **self.finish.work(counts.outputs),
            "products_looped" if counts.taps > 9 else "products": counts.outputs * counts.taps,
            "tile_taps": tiles * counts.taps,
        }


def depthwise_call(conv: Convolution, lanes: int) -> Call | None:
    finish, channels = fold(conv), conv.input_channels
    if finish is None:
        return None
    passes = np.arange(conv.output_channels).reshape(channels, -1).T
    filters = layout.filters_of(conv)
    weights = [
        filters[each[i : i + lanes]].T.ravel() for each in passes for i in range(0, channels, lanes)
    ]
    padding_offset = POINTER_BYTES * conv.window.taps
    kernel = DepthwisePacked(images_of(conv), finish.description, lanes, padding_offset)
    arguments: Arguments = {
        "weights": np.concatenate(weights).astype(np.int8),
        "constants": finish.constants[passes].ravel(),
        "scratch": Scratch(padding_offset + padding_bytes(conv, channels)),
    }
    return window_call(kernel, conv, arguments)
