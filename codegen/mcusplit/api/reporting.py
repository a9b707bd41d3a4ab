"""Writes the HTML report."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from mcusplit.api.files import replacing_file
from mcusplit.errors import McusplitError
from mcusplit.report import Subject, render_report
from mcusplit.verification import Verification


def write_report(path: Path | None, subject: Subject) -> None:
    if path is not None:
        with replacing_file(path) as staged:
            staged.write_bytes(render_report(subject))


@contextlib.contextmanager
def reporting_failure(path: Path | None, subject: Subject) -> Iterator[None]:
    """The page then says what ended the run, with any results so far."""
    try:
        yield
    except (McusplitError, KeyboardInterrupt) as error:
        so_far = getattr(error, "result", None)
        result = so_far if isinstance(so_far, Verification) else None
        write_report(
            path, replace(subject, problem=str(error) or "Interrupted.", verification=result)
        )
        raise
