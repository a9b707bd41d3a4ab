"""Runs the tflite-micro wheel, which can abort, in a process of its own.

Its argument is a folder with model.tflite, job.json and inputs.bin; it writes outputs.bin there.
"""

import json
import sys
from pathlib import Path

import numpy as np
from tflite_micro.python.tflite_micro import runtime


def main(folder: Path) -> None:
    job = json.loads((folder / "job.json").read_bytes())
    interpreter = runtime.Interpreter.from_bytes(
        (folder / "model.tflite").read_bytes(),
        arena_size=job["arena_bytes"],
        intrepreter_config=runtime.InterpreterConfig.kPreserveAllTensors,
    )
    with (
        (folder / "inputs.bin").open("rb") as inputs,
        (folder / "outputs.bin").open("wb") as outputs,
    ):
        for _ in range(job["samples"]):
            for position, tensor in enumerate(job["inputs"]):
                values = np.frombuffer(inputs.read(tensor["bytes"]), tensor["type"])
                interpreter.set_input(values.reshape(tensor["shape"]), position)
            interpreter.invoke()
            for index in job["wanted"]:
                outputs.write(interpreter.GetTensor(index, 0)["tensor_data"].tobytes())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
