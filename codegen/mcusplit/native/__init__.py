"""The native back end's choice of kernel for each layer, and the layout of its constants."""

from mcusplit.native.lowering import lower
from mcusplit.native.step import Constant, Fields, Kernel, Routine, Scratch, Step

__all__ = ["Constant", "Fields", "Kernel", "Routine", "Scratch", "Step", "lower"]
