"""Stands in for PlatformIO's own SCons package, so that a build needs no registry."""

from SCons.Script.Main import main

main()
