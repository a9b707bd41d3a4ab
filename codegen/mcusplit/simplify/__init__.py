"""Rewrites of the graph that leave less to do at run time."""

from mcusplit.simplify.folding import fold_constants
from mcusplit.simplify.weights import widen_weights

__all__ = ["fold_constants", "widen_weights"]
