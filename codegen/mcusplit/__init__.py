"""Splits a neural network over microcontrollers and proves that they return the right bytes."""

import importlib
from typing import TYPE_CHECKING

from mcusplit.base.errors import (
    BuildError,
    ConversionError,
    DeviceError,
    DeviceFaultError,
    DeviceHangError,
    DeviceResetError,
    DoesNotFitError,
    FlashError,
    InputError,
    McusplitError,
    MissingToolError,
    StaleFirmwareError,
    UnsupportedError,
)

if TYPE_CHECKING:
    from mcusplit.api import (
        Partition,
        Preprocessing,
        Segment,
        analyze,
        boards,
        build,
        compress,
        connect,
        doctor,
        flash,
        generate,
        hook,
        init,
        read_nnlayergolden,
        read_nntrainer,
        read_training,
        record,
        record_layer,
        record_training,
        run,
        segment,
        selftest,
        serve,
        split,
        verify,
    )

__all__ = [
    "BuildError",
    "ConversionError",
    "DeviceError",
    "DeviceFaultError",
    "DeviceHangError",
    "DeviceResetError",
    "DoesNotFitError",
    "FlashError",
    "InputError",
    "McusplitError",
    "MissingToolError",
    "Partition",
    "Preprocessing",
    "Segment",
    "StaleFirmwareError",
    "UnsupportedError",
    "analyze",
    "boards",
    "build",
    "compress",
    "connect",
    "doctor",
    "flash",
    "generate",
    "hook",
    "init",
    "read_nnlayergolden",
    "read_nntrainer",
    "read_training",
    "record",
    "record_layer",
    "record_training",
    "run",
    "segment",
    "selftest",
    "serve",
    "split",
    "verify",
]


def __getattr__(name: str) -> object:
    """The verbs are imported on first use, so that `--help` loads neither NumPy nor Jinja."""
    if name not in __all__:
        raise AttributeError(f"module 'mcusplit' has no attribute {name!r}")
    return getattr(importlib.import_module("mcusplit.api"), name)


def __dir__() -> list[str]:
    return __all__
