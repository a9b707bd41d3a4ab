"""The native back end's choice of kernel for each layer, and the layout of its constants."""

from mcusplit.compiler.kernels.lowering import Action, Lowering, reset_steps
from mcusplit.compiler.kernels.rows import Access, RowForm, pull_step
from mcusplit.compiler.kernels.step import Alias, Constant, Fields, Kernel, Routine, Scratch, Step

__all__ = [
    "Access",
    "Action",
    "Alias",
    "Constant",
    "Fields",
    "Kernel",
    "Lowering",
    "Routine",
    "RowForm",
    "Scratch",
    "Step",
    "pull_step",
    "reset_steps",
]
