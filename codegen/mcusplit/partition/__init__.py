"""Decides which layers run on which board, and whether they fit."""

from mcusplit.partition.device import Device
from mcusplit.partition.placement import Placement, place

__all__ = ["Device", "Placement", "place"]
