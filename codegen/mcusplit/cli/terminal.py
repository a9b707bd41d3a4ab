"""Where a command's results, notices and progress go."""

import logging
import os
import re
import sys

import msgspec
import rich.progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from mcusplit.base.errors import InputError

UNBOUNDED_WIDTH = 10_000


def plain(text: object) -> Text:
    """Names come from model files, so they may act neither as markup nor as escape codes."""
    return Text(re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "?", str(text)))


def _console(*, stderr: bool) -> Console:
    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(stderr=stderr, highlight=False, width=None if is_terminal else UNBOUNDED_WIDTH)


class Terminal(logging.Handler):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._owes_json = as_json
        self._errors = _console(stderr=True)
        self._results = self._errors if as_json else _console(stderr=False)
        self._steps: dict[str, rich.progress.TaskID] = {}
        self._bars = rich.progress.Progress(
            rich.progress.SpinnerColumn(),
            rich.progress.TextColumn("{task.description}"),
            rich.progress.BarColumn(),
            rich.progress.MofNCompleteColumn(),
            rich.progress.TimeElapsedColumn(),
            console=self._errors,
            transient=True,
            redirect_stdout=False,
        )

    def __enter__(self) -> None:
        logging.getLogger("mcusplit").setLevel(logging.INFO)
        logging.getLogger("mcusplit").propagate = False  # TensorFlow adds a handler to the root.
        logging.getLogger("mcusplit").addHandler(self)

    def __exit__(self, *exception: object) -> None:
        self._stop_bars()
        logging.getLogger("mcusplit").removeHandler(self)
        logging.getLogger("mcusplit").propagate = True

    def log_as(self, level_or_file: str) -> None:
        if level := logging.getLevelNamesMapping().get(level_or_file.upper()):
            self.setLevel(level)
            return
        try:
            logging.getLogger("mcusplit").addHandler(
                logging.FileHandler(level_or_file, encoding="utf-8")
            )
        except OSError as error:
            raise InputError(
                f"Cannot write the log {level_or_file}: {error.strerror}. Choose another file."
            ) from error

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno < logging.WARNING:
            return
        self._errors.print(
            Text("Note: ", "yellow"), plain(record.getMessage()), sep="", soft_wrap=True
        )

    def progress(self, step: str, done: int, total: int) -> None:
        if step not in self._steps:
            self._steps[step] = self._bars.add_task(step, total=total)
            if self._errors.is_interactive:
                self._bars.start()
            else:
                self._errors.print(f"{step}...")
        self._bars.update(self._steps[step], completed=done)

    def show(self, for_scripts: object, *for_people: Table | str) -> None:
        self._stop_bars()
        for part in for_people:
            if isinstance(part, str):
                logging.getLogger("mcusplit").info(part)
            if isinstance(part, Table):
                self._results.print(part)
            else:
                self._results.print(plain(part), soft_wrap=True)
        self._print_json(for_scripts)

    def fail(self, message: str) -> None:
        self._errors.print(Text("Error: ", "bold red"), plain(message), sep="", soft_wrap=True)
        self._print_json({"ok": False, "error": message})

    def _stop_bars(self) -> None:
        if self._bars.live.is_started:
            self._bars.stop()

    def _print_json(self, value: object) -> None:
        if self._owes_json:
            self._owes_json = False
            sys.stdout.buffer.write(
                msgspec.json.format(msgspec.json.encode(value, enc_hook=os.fspath)) + b"\n"
            )
            sys.stdout.buffer.flush()
