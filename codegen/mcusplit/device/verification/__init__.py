"""Feeds inputs to the devices and compares what they return with the reference."""

from mcusplit.device.verification.cases import Cases
from mcusplit.device.verification.results import DeviceResult, Difference, Verification
from mcusplit.device.verification.tolerance import Tolerance
from mcusplit.device.verification.workload import Workload, run_workload

__all__ = [
    "Cases",
    "DeviceResult",
    "Difference",
    "Tolerance",
    "Verification",
    "Workload",
    "run_workload",
]
