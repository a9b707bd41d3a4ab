"""Gives each job of a judge a process of its own, forked from one that has done the imports."""

import atexit
import contextlib
import json
import select
import subprocess
import sys
from pathlib import Path

from mcusplit.base import processes
from mcusplit.ir.ops.registry import LITERT, TFLM

SERVER = Path(__file__).with_name("fork_server.py")
IMPORTS = {TFLM: "tflite_micro.python.tflite_micro.runtime", LITERT: "ai_edge_litert.interpreter"}
_servers = {}


class _Server(contextlib.ExitStack):
    def __init__(self, judge):
        super().__init__()
        command = [sys.executable, "-P", SERVER, IMPORTS[judge]]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        self.process = self.enter_context(processes.running(command, **pipes))
        atexit.register(self.close)


class _Job:
    """The part of `Popen` that the judges use."""

    def __init__(self, server, script, job):
        self.returncode, self._server, self._log = None, server, Path(job).with_name("log")
        server.stdin.write(json.dumps([str(self._log), script, job]).encode() + b"\n")

    def communicate(self, timeout):
        if not select.select([self._server.stdout], [], [], timeout)[0]:
            raise subprocess.TimeoutExpired(SERVER, timeout)
        self.returncode = int(self._server.stdout.readline())
        return self._log.read_bytes(), None


@contextlib.contextmanager
def running(command, **_):
    script, path = command[-2:]
    judge = json.loads(Path(path).read_bytes())["judge"]
    if judge not in _servers:
        _servers[judge] = _Server(judge)
    job = _Job(_servers[judge].process, script, path)
    try:
        yield job
    finally:
        if job.returncode is None:
            _servers.pop(judge).close()
