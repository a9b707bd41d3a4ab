"""The command line: a thin layer over the Python API."""

import io
import signal
import sys

from mcusplit.cli.commands import mcusplit


def main() -> None:
    # Leaving through an exception lets emulators be stopped and folders be put back.
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):  # Names need not fit the terminal's encoding.
        sys.stdout.reconfigure(errors="replace")
    mcusplit(prog_name="mcusplit")
