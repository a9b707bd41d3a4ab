"""The packed kernels for Cortex-M0 and M0+, whose registers hold one channel at a time. Their loops are
in firmware/kernels/mcs_armv6m.h."""

from functools import partial

from mcusplit.compiler.kernels.families import packed, portable
from mcusplit.compiler.kernels.family import Family

FAMILY = Family("armv6m", packed.FAMILY.kernels, partial(packed.call, lanes=1), portable.FAMILY)
