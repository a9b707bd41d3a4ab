"""Finds the templates, firmware and board files."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries them inside the package; a checkout keeps them at its top.
_ROOT = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parents[1]

BOARDS = _ROOT / "boards"
FIRMWARE = _ROOT / "firmware"
TEMPLATES = _ROOT / "templates"
RENODE = _ROOT / ".tools" / "renode" / "bin"
"""Where scripts/setup.sh installs it in a checkout."""
