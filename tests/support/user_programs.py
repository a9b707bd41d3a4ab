"""Builds a user's small program against a project for `host`, under sanitizers, and runs it."""

import functools
import subprocess

from support.environment import CHECKOUT

PROGRAMS = CHECKOUT / "tests" / "compiler"
STRICT = ["-Os", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fsanitize=address,undefined"]


def run_on_host(program, out, defines, data):
    sources = out / "src" / "device0_host"
    command = ["cc", "-std=c99", *STRICT, *defines, "-I", sources, "-I", out / "include"]
    command += [PROGRAMS / program, sources / "net_model.c", "-lm", "-o", out / "program"]
    subprocess.run(command, check=True)
    return subprocess.run([out / "program"], input=data, capture_output=True, check=True)


prepare = functools.partial(run_on_host, "prepare_inputs.c")
