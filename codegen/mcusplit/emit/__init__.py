"""Writes a placement as a PlatformIO project."""

from mcusplit.emit.c_syntax import c_identifier
from mcusplit.emit.folder import replacing_project
from mcusplit.emit.project import Project, render_groups, render_project

__all__ = ["Project", "c_identifier", "render_groups", "render_project", "replacing_project"]
