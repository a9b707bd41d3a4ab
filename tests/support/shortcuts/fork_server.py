"""Imports a module. Then, for each line `[log, script, arguments...]`, it runs the script in a fork
and prints the exit status."""

import importlib
import json
import os
import runpy
import sys
from pathlib import Path


def run(log, *command):
    with Path(log).open("wb") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    sys.argv = list(command)
    runpy.run_path(command[0], run_name="__main__")


if __name__ == "__main__":
    importlib.import_module(sys.argv[1])
    for line in sys.stdin:
        if child := os.fork():
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
        else:
            run(*json.loads(line))
            break
