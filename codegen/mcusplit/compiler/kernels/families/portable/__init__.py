"""The kernels that run on every core, for every operator."""

from mcusplit.compiler.kernels.families.portable import (
    camera,
    elementwise,
    logic,
    movement,
    pooling,
    products,
    recurrent,
    reduction,
    results,
    signal,
    spectra,
    standardizing,
)
from mcusplit.compiler.kernels.families.portable.dispatch import calls
from mcusplit.compiler.kernels.family import Family

__all__ = ["FAMILY", "calls"]

_MODULES = (
    camera,
    elementwise,
    logic,
    movement,
    pooling,
    products,
    recurrent,
    reduction,
    results,
    signal,
    spectra,
    standardizing,
)

FAMILY = Family(
    "portable",
    tuple(kernel for module in _MODULES for kernel in module.KERNELS),
    lambda operation: None,  # Some operations take several calls, so `calls` is asked in its place.
    fallback=None,
    compressed_call=products.compressed_call,
    is_plain_c=True,
)
