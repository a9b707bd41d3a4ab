"""Builds a project with PlatformIO, measures the result, and flashes it."""

from mcusplit.device.building.build import build_devices, require_build_tools
from mcusplit.device.building.image import Image, measure_image
from mcusplit.device.building.upload import Upload, plan_uploads

__all__ = [
    "Image",
    "Upload",
    "build_devices",
    "measure_image",
    "plan_uploads",
    "require_build_tools",
]
