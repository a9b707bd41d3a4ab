"""Decides which layers run on which board, and whether they fit."""

from mcusplit.compiler.partition.goal import Goal
from mcusplit.compiler.partition.placement import Placement
from mcusplit.compiler.partition.placing import place

__all__ = ["Goal", "Placement", "place"]
