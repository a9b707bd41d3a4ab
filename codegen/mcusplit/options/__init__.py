"""Every option, declared once for the command line, the project file and the Python API.

`--help` loads this package, so it imports nothing heavy.
"""
