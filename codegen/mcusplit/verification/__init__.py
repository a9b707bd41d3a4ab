"""Feeds inputs to the devices and compares what they return with the reference."""

from mcusplit.verification.answers import Answers
from mcusplit.verification.compare import Trial, run_trial
from mcusplit.verification.results import DeviceResult, Difference, Verification
from mcusplit.verification.tolerance import Tolerance

__all__ = [
    "Answers",
    "DeviceResult",
    "Difference",
    "Tolerance",
    "Trial",
    "Verification",
    "run_trial",
]
