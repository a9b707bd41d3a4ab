"""Decides which layers run on which board, and whether they fit."""

from mcusplit.partition.goal import Goal, Objective, Wiring
from mcusplit.partition.placement import Placement
from mcusplit.partition.placing import place

__all__ = ["Goal", "Objective", "Placement", "Wiring", "place"]
