"""The host's side of the link protocol (docs/link.md), and emulators to talk to."""

from mcusplit.link.connect import connect
from mcusplit.link.session import Session

__all__ = ["Session", "connect"]
