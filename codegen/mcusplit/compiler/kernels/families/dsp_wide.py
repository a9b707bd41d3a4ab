"""Kernels for Arm's DSP extension beyond int8 convolutions: int16 layers, LSTM and matrix products."""

from mcusplit.compiler.kernels.families import packed
from mcusplit.compiler.kernels.family import Family

FAMILY = Family("dsp_wide", (), lambda operation: None, packed.FAMILY)
