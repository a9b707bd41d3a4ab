"""Rewrites of the graph that leave less to do at run time."""

from mcusplit.simplify.folding import fold_constants
from mcusplit.simplify.pruning import Origin, prune
from mcusplit.simplify.weights import widen_weights

__all__ = ["Origin", "fold_constants", "prune", "widen_weights"]
