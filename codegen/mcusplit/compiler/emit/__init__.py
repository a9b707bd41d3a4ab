"""Writes a placement as a PlatformIO project, or as a library for the user's own firmware."""

from mcusplit.compiler.emit.folder import replacing_project
from mcusplit.compiler.emit.library import render_library
from mcusplit.compiler.emit.model import Naming
from mcusplit.compiler.emit.plans import Project, render_groups
from mcusplit.compiler.emit.project import render_project
from mcusplit.compiler.rendering.c_syntax import c_identifier

__all__ = [
    "Naming",
    "Project",
    "c_identifier",
    "render_groups",
    "render_library",
    "render_project",
    "replacing_project",
]
