"""What runs a board's groups. Each back end is one object, and nothing else branches on which it is."""

from mcusplit.compiler.backends.backend import Backend, Interpreted, Tuning
from mcusplit.compiler.backends.device import Device
from mcusplit.compiler.backends.maker import DeviceMaker, backend_of

__all__ = ["Backend", "Device", "DeviceMaker", "Interpreted", "Tuning", "backend_of"]
