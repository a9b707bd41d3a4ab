"""Pointwise convolutions for an imagined core that takes 16 aligned bytes at a time."""

from dataclasses import dataclass

import numpy as np

from mcusplit.compiler.kernels import arguments as takes
from mcusplit.compiler.kernels import layout
from mcusplit.compiler.kernels.families import portable
from mcusplit.compiler.kernels.family import Family
from mcusplit.compiler.kernels.folded import Folded, Sums, fold_for_c
from mcusplit.compiler.kernels.windows import WindowKernel, images_of, window_call

LANES = 16
ALIGNMENT_BYTES = 16


@dataclass(frozen=True)
class Toy(WindowKernel):
    finish: Folded

    name = "toy"
    parameters = (
        takes.output(ALIGNMENT_BYTES),
        takes.source("input", ALIGNMENT_BYTES),
        takes.constant("weights", ALIGNMENT_BYTES),
        takes.constant("constants", ALIGNMENT_BYTES),
        takes.scratch(ALIGNMENT_BYTES),
    )

    def own_work(self, counts):
        return {"vectors": counts.outputs * counts.inputs / LANES}


def call(conv):
    if not layout.is_int8_convolution(conv) or conv.window.taps > 1 or conv.groups > 1:
        return None
    folded = fold_for_c(conv.finish, Sums.of(conv))
    if folded is None or conv.input_channels % LANES or conv.output_channels % LANES:
        return None
    finish, constants = folded
    arguments = {
        "weights": layout.filters_of(conv).astype(np.int8),
        "constants": constants.astype(np.int32),
        "scratch": takes.Scratch(conv.input_channels),
    }
    return window_call(Toy(images_of(conv), finish), conv, arguments)


FAMILY = Family("toy", (Toy,), call, portable.FAMILY, channel_step=LANES, is_plain_c=True)
