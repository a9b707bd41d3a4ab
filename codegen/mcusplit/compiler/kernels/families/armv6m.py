"""The packed kernels for Cortex-M0 and M0+, whose registers hold one channel at a time. Their loops are
in firmware/kernels/mcs_armv6m.h."""

from mcusplit.compiler.kernels.families import packed

FAMILY = packed.family_with("armv6m", 1, is_plain_c=False)
