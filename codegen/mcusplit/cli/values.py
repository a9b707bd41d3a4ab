"""Reads the text of options into values, as click's callbacks."""

import re
from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from typing import Any

import click

from mcusplit.options.declaration import Syntax


def layer_numbers(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> list[int]:
    try:
        return [int(number) for text in texts for number in text.split(",")]
    except ValueError:
        raise click.BadParameter(
            "give layer numbers with commas between them, such as 3,7"
        ) from None


def numbers(
    context: click.Context, option: click.Parameter, text: str | None
) -> tuple[float, ...] | None:
    try:
        ratios = [each.partition("/") for each in text.split(",")] if text else []
        return tuple(float(top) / float(bottom or 1) for top, _, bottom in ratios) or None
    except (ValueError, ZeroDivisionError):
        raise click.BadParameter(
            "give a number such as 0.5 or 1/255, or one for each channel"
        ) from None


def number(context: click.Context, option: click.Parameter, text: str | None) -> float | None:
    try:
        return (
            None
            if text is None
            else float(text.strip().removesuffix("%")) / (100 if "%" in text else 1)
        )
    except ValueError:
        raise click.BadParameter("give a number such as 0.85 or 85%") from None


def size_bytes(context: click.Context, option: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    from mcusplit.target.board.specification import parse_size

    if not (size := parse_size(text)):
        raise click.BadParameter("give a size such as 150000 or 128K")
    return size


def milliseconds(context: click.Context, option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(s|ms|us|)\s*", text)):
        raise click.BadParameter("give a time such as 20ms, 500us or 1.5s")
    return float(Decimal(match[1]).scaleb({"s": 3, "us": -3}.get(match[2], 0)))


def share(context: click.Context, option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        number = Decimal(text.strip().removesuffix("%"))
        return float(number / 100 if "%" in text or number > 1 else number)
    except InvalidOperation:
        raise click.BadParameter("give a share such as 0.9 or 90%") from None


def names(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> tuple[str, ...]:
    return tuple(name.strip() for text in texts for name in text.split(","))


def shapes(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, list[int]]:
    try:
        pairs = (text.rpartition("=") for text in texts)
        return {
            name: [int(size) for size in sizes.replace("x", ",").split(",")]
            for name, _, sizes in pairs
        }
    except ValueError:
        raise click.BadParameter("give sizes such as 96,96,3 or image=96,96,3") from None


READERS: dict[Syntax, Callable[[click.Context, click.Parameter, Any], object] | None] = {
    "text": None,
    "layer_numbers": layer_numbers,
    "names": names,
    "number": number,
    "numbers": numbers,
    "shapes": shapes,
    "size_bytes": size_bytes,
    "milliseconds": milliseconds,
    "share": share,
}
