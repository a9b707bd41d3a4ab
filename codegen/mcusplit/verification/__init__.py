"""Feeds inputs to the devices and compares what they return with the reference."""

from mcusplit.verification.compare import (
    DeviceResult,
    Difference,
    Tolerance,
    Verification,
    verify_project,
)
from mcusplit.verification.samples import Samples, load_samples
from mcusplit.verification.seeded import seeded_samples

__all__ = [
    "DeviceResult",
    "Difference",
    "Samples",
    "Tolerance",
    "Verification",
    "load_samples",
    "seeded_samples",
    "verify_project",
]
