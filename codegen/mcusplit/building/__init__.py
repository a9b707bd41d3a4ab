"""Builds a project with PlatformIO, and measures the result."""

from mcusplit.building.image import Image, measure_image
from mcusplit.building.platformio import build_project

__all__ = ["Image", "build_project", "measure_image"]
