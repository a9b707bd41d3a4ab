"""Failures that a user can act on. Each message names the cause and the next step."""


class McusplitError(Exception):
    """Base of every expected failure; the command line exits with `exit_status`."""

    exit_status = 1
    result: object = None
    """Where it ended a verification, the results so far."""


class InputError(McusplitError):
    """A model, option or data file was refused."""

    exit_status = 2


class UnsupportedError(InputError):
    """The model has layers that no board can run."""


class DoesNotFitError(InputError):
    """The model needs more flash or RAM than the boards have."""


class MissingToolError(McusplitError):
    """A compiler or emulator is not installed."""

    exit_status = 3


class ConversionError(McusplitError):
    """A converted model does not compute what the original does."""


class BuildError(McusplitError):
    """PlatformIO could not build the firmware."""


class FlashError(McusplitError):
    """The firmware could not be put on a board."""


class DeviceError(McusplitError):
    """A device gave no trustworthy answer."""


class StaleFirmwareError(DeviceError):
    """The device runs firmware that was built from another plan."""


class DeviceFaultError(DeviceError):
    """The firmware crashed."""


class DeviceHangError(DeviceError):
    """The device started an inference and never finished it."""


class DeviceResetError(DeviceError):
    """The device restarted in the middle of an exchange."""
