"""Predicts the code size and the instructions of native kernels. scripts/fit_costs.py fits it."""

from mcusplit.compiler.costs.model import CostModel, Item, Ledger, load_costs

__all__ = ["CostModel", "Item", "Ledger", "load_costs"]
