"""The HTML page and the JUnit file. Each is written however a run ends, so that nobody is shown the
verdict of an earlier one."""

import time
from dataclasses import replace

from mcusplit.api.files import writable_path, write_verdict
from mcusplit.base.errors import McusplitError, describe_os_error
from mcusplit.device.verification import Verification
from mcusplit.device.verification.junit import junit_xml
from mcusplit.ir.graph import Graph
from mcusplit.options.declaration import PathName
from mcusplit.report import Subject, render_report


def describe_failure(error: BaseException) -> str:
    if isinstance(error, McusplitError):
        return str(error)
    if isinstance(error, OSError):
        return describe_os_error(error)
    return repr(error) if isinstance(error, Exception) else "Interrupted."


def _result_so_far(error: BaseException | None) -> Verification | None:
    result = getattr(error, "result", None)
    return result if isinstance(result, Verification) else None


class HtmlReport:
    def __init__(self, path: PathName | None, name: str) -> None:
        self.subject = Subject(Graph(name, (), (), ()), None, None)
        self._path = writable_path(path, "the report")

    def __enter__(self) -> "HtmlReport":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.write(error)

    def write(self, error: BaseException | None) -> None:
        subject = self.subject
        if error:
            subject = replace(
                subject, problem=describe_failure(error), verification=_result_so_far(error)
            )
        if self._path:
            write_verdict(self._path, render_report(subject))


class JunitReport:
    def __init__(self, path: PathName | None, name: str) -> None:
        self.result: Verification | None = None
        self._path = writable_path(path, "the JUnit report")
        self._name, self._start = name, time.monotonic()

    def __enter__(self) -> "JunitReport":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.write(error)

    def write(self, error: BaseException | None) -> None:
        if self._path:
            result, seconds = _result_so_far(error) or self.result, time.monotonic() - self._start
            problem = describe_failure(error) if error else None
            write_verdict(self._path, junit_xml(self._name, result, problem, seconds))
