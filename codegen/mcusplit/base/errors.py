"""Failures that a user can act on. Each message names the cause and the next step."""

import contextlib
import errno
import os
import tempfile
from collections.abc import Iterator

FULL_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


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


@contextlib.contextmanager
def explaining_os_errors() -> Iterator[None]:
    """For whatever the system refuses that no step has a better word for, such as a full disk."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(describe_os_error(error)) from error


def describe_os_error(error: OSError) -> str:
    problem = f"{error.strerror or error}" + (f": {error.filename}" if error.filename else "")
    if error.errno not in FULL_DISK_ERRORS:
        return f"{problem}. Check that path and its permissions, and try again."
    return (
        f"{problem}. Free some space and try again. Samples and right answers are kept in "
        f"{tempfile.tempdir or 'the temporary folder'}; TMPDIR moves them, and --samples makes fewer."
    )


def raise_if_disk_is_full(log: str) -> None:
    """For what another program printed as it failed."""
    for code in (code for code in FULL_DISK_ERRORS if os.strerror(code) in log):
        raise InputError(describe_os_error(OSError(code, os.strerror(code))))
