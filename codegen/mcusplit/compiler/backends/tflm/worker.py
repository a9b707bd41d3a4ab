"""Prints, for each model named, the smallest arena in which the wheel starts it and the persistent
part of that. The wheel can abort, so each try is a process of its own."""

import json
import os
import re
import sys
import tempfile

from tflite_micro.python.tflite_micro import runtime

STEP_BYTES = 16
LARGEST_ARENA_BYTES = 1 << 30


def try_start(path: str, arena_bytes: int) -> tuple[bool, str]:
    """Whether it started, and what it said."""
    if sys.platform == "win32":
        raise OSError("The tflite-micro wheel exists only for Linux.")
    with tempfile.TemporaryFile() as log:
        if (child := os.fork()) == 0:
            os.dup2(log.fileno(), sys.stderr.fileno())
            os.dup2(log.fileno(), sys.stdout.fileno())
            try:
                runtime.Interpreter.from_file(path, arena_size=arena_bytes).print_allocations()
                os._exit(0)
            finally:
                os._exit(1)
        has_started = os.waitpid(child, 0)[1] == 0
        log.seek(0)
        return has_started, log.read().decode(errors="replace")


def measure(path: str) -> tuple[int, int]:
    has_started, said = try_start(path, LARGEST_ARENA_BYTES)
    if not has_started:
        sys.exit(said or "it aborted.")
    total_bytes, persistent_bytes = (
        int(re.findall(rf"Arena allocation {part} (\d+)", said)[0]) for part in ("total", "tail")
    )
    # While it plans, TFLM may need more than it finally uses.
    too_small, step = total_bytes // STEP_BYTES - 1, 1
    while not try_start(path, (too_small + step) * STEP_BYTES)[0]:
        too_small, step = too_small + step, 2 * step
    while step > 1:
        step //= 2
        if not try_start(path, (too_small + step) * STEP_BYTES)[0]:
            too_small += step
    return (too_small + 1) * STEP_BYTES, persistent_bytes


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        print(json.dumps(measure(argument)), flush=True)
