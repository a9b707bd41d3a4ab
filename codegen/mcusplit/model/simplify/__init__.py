"""Rewrites of the graph that leave less to do at run time."""

from mcusplit.model.simplify.folding import fold_constants
from mcusplit.model.simplify.pruning import Origin, prune
from mcusplit.model.simplify.weights import widen_weights

__all__ = ["Origin", "fold_constants", "prune", "widen_weights"]
