"""Runs a model in the tflite-micro wheel or in LiteRT. Either can abort, so this is a process apart.

Its argument is a job file, which names the model and a .npy file for each input and wanted tensor.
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
    inputs = [np.load(path, mmap_mode="r") for path in job["inputs"]]
    outputs = [np.load(path, mmap_mode="r+") for path in job["outputs"]]
    runtime = start(job)
    for sample in range(job["samples"]):
        if sample and job["restarts"]:  # Neither runtime's own reset restores starting values.
            runtime = start(job)
        results = runtime.run([np.array(values[sample]) for values in inputs], job["wanted"])
        for output, result in zip(outputs, results, strict=True):
            output[sample] = result.reshape(output.shape[1:])


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_bytes()))
