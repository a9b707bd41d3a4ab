"""Feeds inputs to the devices and compares what they return with the reference."""

from mcusplit.verification.compare import DeviceResult, Difference, Verification, verify_project
from mcusplit.verification.samples import Samples, load_samples, seeded_samples

__all__ = [
    "DeviceResult",
    "Difference",
    "Samples",
    "Verification",
    "load_samples",
    "seeded_samples",
    "verify_project",
]
