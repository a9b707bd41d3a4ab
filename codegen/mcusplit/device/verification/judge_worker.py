"""Runs a model in the tflite-micro wheel or in LiteRT. Either can abort, so this is a process apart.

Its argument is a job file, which names the model, and where each tensor is in a file of samples.
"""

import contextlib
import ctypes
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

# The first samples run twice, in memory that held each of these bytes.
MEMORY_FILLS = (0x00, 0x5A)
SAMPLES_RUN_TWICE = 4
_M_PERTURB = -6


class _Tflm:
    def __init__(self, job: dict[str, Any]) -> None:
        from tflite_micro.python.tflite_micro import runtime

        self._interpreter = runtime.Interpreter.from_file(
            job["model"],
            arena_size=job["arena_bytes"],
            intrepreter_config=runtime.InterpreterConfig.kPreserveAllTensors,
        )

    def run(self, inputs: list[Any], wanted: list[int]) -> list[Any]:
        for position, values in enumerate(inputs):
            self._interpreter.set_input(values, position)
        self._interpreter.invoke()
        return [self._interpreter.GetTensor(index, 0)["tensor_data"] for index in wanted]


class _LiteRt:
    def __init__(self, job: dict[str, Any]) -> None:
        from ai_edge_litert import interpreter

        self._interpreter = interpreter.Interpreter(
            job["model"],
            experimental_op_resolver_type=interpreter.OpResolverType.BUILTIN_REF,
            experimental_preserve_all_tensors=True,
        )
        self._interpreter.allocate_tensors()

    def run(self, inputs: list[Any], wanted: list[int]) -> list[Any]:
        for details, values in zip(self._interpreter.get_input_details(), inputs, strict=True):
            self._interpreter.set_tensor(details["index"], values)
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(index) for index in wanted]


@contextlib.contextmanager
def _memory_holding(fill: int) -> Iterator[None]:
    """Neither runtime takes an arena from its caller, but glibc can fill all that it hands out."""
    if sys.platform != "linux":
        yield
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_PERTURB, fill ^ 0xFF)
    try:
        yield
    finally:
        mallopt(_M_PERTURB, 0)


class _Runner:
    def __init__(self, job: dict[str, Any], fill: int) -> None:
        self._job, self._fill = job, fill
        self._runtime: _Tflm | _LiteRt | None = None

    def run(self, inputs: list[Any], wanted: list[int]) -> list[Any]:
        # Neither runtime's own reset restores starting values.
        if self._runtime is None or self._job["restarts"]:
            with _memory_holding(self._fill):
                self._runtime = (_LiteRt if self._job["judge"] == "litert" else _Tflm)(self._job)
        counted = self._job["counted"]
        asked = [*wanted, *(indices[-1] for indices in counted)]
        found = dict(zip(asked, self._runtime.run(inputs, asked), strict=True))
        # Detection post-processing leaves the rows after its last box as they were.
        for *lists, count in counted:
            for index in found.keys() & lists:
                found[index] = found[index].copy()
                found[index][:, int(found[count].item()) :] = 0
        return [found[index] for index in wanted]


def main(job: dict[str, Any]) -> None:
    runner, rival = (_Runner(job, fill) for fill in MEMORY_FILLS)
    with Path(job["store"]).open("r+b") as store:
        for sample in range(job["samples"]):
            inputs = [np.empty(shape, dtype) for _, dtype, shape in job["inputs"]]
            for values, (first_byte, _, _) in zip(inputs, job["inputs"], strict=True):
                store.seek(first_byte + sample * values.nbytes)
                store.readinto(values.reshape(-1).data)
            watched = job["watched"] if sample < SAMPLES_RUN_TWICE else []
            results = runner.run(inputs, job["wanted"] + watched)
            others = rival.run(inputs, watched) if watched else []
            for own, other in zip(results[len(job["wanted"]) :], others, strict=True):
                if own.tobytes() != other.tobytes():
                    sys.exit("its answer depends on what its memory held before")
            for result, (first_byte, dtype, shape) in zip(results, job["outputs"], strict=False):
                values = np.asarray(result, dtype).reshape(shape)
                store.seek(first_byte + sample * values.nbytes)
                store.write(values.tobytes())


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_bytes()))
