"""Reads the KEY=VALUE settings that follow a preset."""

import difflib
from collections.abc import Mapping, Sequence

from mcusplit.base.errors import InputError


def preset_of(text: str) -> str:
    return text.partition(":")[0].strip().lower().replace("_", "-")


def read_settings(
    option: str, preset: str, text: str, known: Sequence[str], synonyms: Mapping[str, str]
) -> dict[str, str]:
    found: dict[str, str] = {}
    for setting in filter(None, map(str.strip, text.split(","))):
        typed, equals, value = (part.strip().lower() for part in setting.partition("="))
        key = synonyms.get(typed.replace("-", "_"), typed.replace("-", "_"))
        if key not in known or not equals:
            nearest = difflib.get_close_matches(key, known, 1) if equals else []
            raise InputError(
                f"{setting!r} is no KEY=VALUE setting of {option} {preset}. "
                + (f"Is it {nearest[0]}? " if nearest else "")
                + f"Its keys are {', '.join(known)}."
            )
        if key in found:
            raise InputError(f"{option} sets {key} twice. Give it once.")
        found[key] = value
    return found
