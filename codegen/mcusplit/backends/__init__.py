"""What each back end makes of a board's groups, and the memory that it needs for them."""

from mcusplit.backends.device import Device
from mcusplit.backends.maker import DeviceMaker
from mcusplit.backends.native import Optimize, Tuning
from mcusplit.backends.scheduled import ScheduledDevice
from mcusplit.backends.tflm import TflmDevice

__all__ = ["Device", "DeviceMaker", "Optimize", "ScheduledDevice", "TflmDevice", "Tuning"]
