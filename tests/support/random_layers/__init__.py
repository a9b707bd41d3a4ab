"""For each operator, a way to add it to a graph with seeded settings.

Each function takes the builder and a source tensor, and adds nothing if the source does not suit.
"""

from support.random_layers import (
    control,
    elementwise,
    logic,
    movement,
    reductions,
    repeating,
    stateful,
    windows,
)
from support.random_layers.registry import GENERATORS, add_layer

__all__ = [
    "GENERATORS",
    "add_layer",
    "control",
    "elementwise",
    "logic",
    "movement",
    "reductions",
    "repeating",
    "stateful",
    "windows",
]
