"""Predicts the code size and the time of native kernels. scripts/fit_costs.py fits it."""

from mcusplit.compiler.costs.model import CostModel, Item, Ledger, load_costs
from mcusplit.compiler.costs.speed import Duration, load_speed

__all__ = ["CostModel", "Duration", "Item", "Ledger", "load_costs", "load_speed"]
