"""The native back end's choice of kernel for each layer, and the layout of its constants."""

from mcusplit.native.lowering import Action, Lowering, reset_steps
from mcusplit.native.step import Alias, Constant, Fields, Kernel, Routine, Scratch, Step

__all__ = [
    "Action",
    "Alias",
    "Constant",
    "Fields",
    "Kernel",
    "Lowering",
    "Routine",
    "Scratch",
    "Step",
    "reset_steps",
]
