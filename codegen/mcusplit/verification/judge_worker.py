"""Runs a model in the tflite-micro wheel or in LiteRT. Either can abort, so this is a process apart.

Its argument is a job file, which names the model, and where each tensor is in a file of samples.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np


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


def main(job: dict[str, Any]) -> None:
    start = _LiteRt if job["judge"] == "litert" else _Tflm
    runtime = start(job)
    with Path(job["store"]).open("r+b") as store:
        for sample in range(job["samples"]):
            if sample and job["restarts"]:  # Neither runtime's own reset restores starting values.
                runtime = start(job)
            inputs = [np.empty(shape, dtype) for _, dtype, shape in job["inputs"]]
            for values, (first_byte, _, _) in zip(inputs, job["inputs"], strict=True):
                store.seek(first_byte + sample * values.nbytes)
                store.readinto(values.reshape(-1).data)
            results = runtime.run(inputs, job["wanted"])
            for result, (first_byte, dtype, shape) in zip(results, job["outputs"], strict=True):
                values = np.asarray(result, dtype).reshape(shape)
                store.seek(first_byte + sample * values.nbytes)
                store.write(values.tobytes())


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_bytes()))
