"""What each operator means: its checks, its cost and its exact arithmetic."""

from mcusplit.ir.ops.base import Operation, Unsupported
from mcusplit.ir.ops.reference import Reference
from mcusplit.ir.ops.registry import OPERATORS, interpret, interpret_all

__all__ = ["OPERATORS", "Operation", "Reference", "Unsupported", "interpret", "interpret_all"]
