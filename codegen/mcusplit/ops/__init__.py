"""What each operator means: its checks, its cost and its exact arithmetic."""

from mcusplit.ops.base import Operation, Unsupported
from mcusplit.ops.reference import Reference
from mcusplit.ops.registry import OPERATORS, interpret, interpret_all

__all__ = ["OPERATORS", "Operation", "Reference", "Unsupported", "interpret", "interpret_all"]
