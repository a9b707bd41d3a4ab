"""What each back end makes of a board's groups, and the memory that it needs for them."""

from mcusplit.compiler.backends.device import Device
from mcusplit.compiler.backends.maker import DeviceMaker
from mcusplit.compiler.backends.native import Optimize, Tuning
from mcusplit.compiler.backends.scheduled import ScheduledDevice
from mcusplit.compiler.backends.tflm import TflmDevice

__all__ = ["Device", "DeviceMaker", "Optimize", "ScheduledDevice", "TflmDevice", "Tuning"]
