"""Runs the command line in this process."""

import contextlib
import logging
import os
import subprocess
import sys
import tempfile
import warnings

import pytest

from mcusplit.cli.commands import mcusplit
from support.environment import run_mcusplit as run_in_new_process


def run_mcusplit(arguments, cwd=".", **process_options):
    """An exception that would have been a traceback is raised here."""
    if process_options:
        return run_in_new_process(arguments, cwd=cwd, **process_options)
    logger = logging.getLogger("mcusplit")
    with (
        tempfile.TemporaryFile("w+") as stdout,
        tempfile.TemporaryFile("w+") as stderr,
        contextlib.ExitStack() as stack,
    ):
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.chdir(cwd)
        patch.setattr(logger, "handlers", [])
        stack.callback(logger.setLevel, logger.level)
        patch.setattr(sys, "stdout", stack.enter_context(_redirected(1, stdout, "replace")))
        patch.setattr(
            sys, "stderr", stack.enter_context(_redirected(2, stderr, "backslashreplace"))
        )
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore", DeprecationWarning)
        warnings.simplefilter("ignore", ResourceWarning)
        warnings.showwarning = _show_warning
        with pytest.raises(SystemExit) as ending:
            mcusplit(arguments, prog_name="mcusplit")
        for handler in logger.handlers:
            handler.close()
        stack.close()
        stdout.seek(0)
        stderr.seek(0)
        status = ending.value.code or 0
        return subprocess.CompletedProcess(arguments, status, stdout.read(), stderr.read())


@contextlib.contextmanager
def _redirected(descriptor, file, errors):
    """By descriptor, so that what native code and child processes print is seen too."""
    saved = os.dup(descriptor)
    os.dup2(file.fileno(), descriptor)
    # It stays open, since a library that is first imported here may keep it for its logs.
    stream = os.fdopen(descriptor, "w", buffering=1, errors=errors, closefd=False)
    try:
        yield stream
    finally:
        stream.flush()
        os.dup2(saved, descriptor)
        os.close(saved)


def _show_warning(message, category, filename, lineno, file=None, line=None):
    sys.stderr.write(warnings.formatwarning(message, category, filename, lineno, line))
