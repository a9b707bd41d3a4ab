"""The host's side of the link protocol (docs/link.md), and emulators to talk to."""

from mcusplit.device.link.connect import Sessions, connect
from mcusplit.device.link.network import Network, Passage
from mcusplit.device.link.tail_server import TailServer

__all__ = ["Network", "Passage", "Sessions", "TailServer", "connect"]
