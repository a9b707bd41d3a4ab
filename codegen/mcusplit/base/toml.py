"""Reads the TOML files that users write."""

import tomllib
from pathlib import Path
from typing import Any

from mcusplit.base.errors import InputError


def read_toml(path: Path, kind: str) -> dict[str, Any]:
    """`kind` is what errors call the file, such as `board`."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {kind} file {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise InputError(
            f"{kind.title()} file {path} is not UTF-8 text. Save it as UTF-8."
        ) from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{kind.title()} file {path} is invalid: {error}. In TOML, text goes in straight "
            'quotes, with / in paths, as in key = "folder/file".'
        ) from error
