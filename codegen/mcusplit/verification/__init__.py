"""Feeds inputs to the devices and compares what they return with the reference."""

from mcusplit.verification.compare import (
    DeviceResult,
    Difference,
    Tolerance,
    Verification,
    verify_project,
)

__all__ = ["DeviceResult", "Difference", "Tolerance", "Verification", "verify_project"]
