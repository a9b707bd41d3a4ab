"""The native back end's choice of kernel for each layer, and the layout of its constants."""

from mcusplit.native.lowering import Action, Lowering, reset_steps
from mcusplit.native.rows import Access, RowForm, pull_step
from mcusplit.native.step import Alias, Constant, Fields, Kernel, Routine, Scratch, Step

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
