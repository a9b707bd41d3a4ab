"""The host's side of the link protocol (docs/link.md), and emulators to talk to."""

from mcusplit.link.connect import Sessions, connect
from mcusplit.link.network import Network, Passage
from mcusplit.link.tail_server import TailServer

__all__ = ["Network", "Passage", "Sessions", "TailServer", "connect"]
