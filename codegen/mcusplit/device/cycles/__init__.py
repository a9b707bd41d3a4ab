"""Estimates Cortex-M0+ and M4 cycles from what QEMU executes. See docs/speed.md."""

from mcusplit.device.cycles.counter import CycleCounter, start_counter
from mcusplit.device.cycles.laps import Cycles, Estimate

__all__ = ["CycleCounter", "Cycles", "Estimate", "start_counter"]
