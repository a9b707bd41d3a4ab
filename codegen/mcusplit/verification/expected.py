"""The right answers: from the tflite-micro wheel where it runs, otherwise from NumPy."""

import contextlib
import importlib.util
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mcusplit.frontends import Model
from mcusplit.frontends.tflite import read_tensor_indices
from mcusplit.graph import Array, Tensor
from mcusplit.ops import Reference, interpret_all
from mcusplit.processes import running
from mcusplit.progress import notice
from mcusplit.verification.samples import Samples

WHEEL, NUMPY = "tflite-micro", "numpy"
WORKER = Path(__file__).with_name("wheel_worker.py")
START_SECONDS = 60
SLOWEST_MACS_PER_SECOND = 5e6
ARENA_MARGIN_BYTES = 1 << 20


class WheelFailure(Exception):
    pass


@dataclass(frozen=True)
class Expected:
    reference: str
    values: Iterator[dict[Tensor, Array]]
    """The wanted tensors of one sample after another."""


@contextlib.contextmanager
def expected_values(model: Model, wanted: Sequence[Tensor], samples: Samples) -> Iterator[Expected]:
    reference = Reference(model.graph)  # Our own checks come before the wheel sees the file.
    with contextlib.ExitStack() as stack:
        expected = Expected(NUMPY, map(reference.run, samples))
        if importlib.util.find_spec("tflite_micro"):
            try:
                expected = Expected(WHEEL, stack.enter_context(run_wheel(model, wanted, samples)))
            except WheelFailure as failure:
                notice(
                    f"The tflite-micro wheel {failure}; comparing with the NumPy reference instead."
                )
        yield expected


@contextlib.contextmanager
def run_wheel(
    model: Model, wanted: Sequence[Tensor], samples: Samples
) -> Iterator[Iterator[dict[Tensor, Array]]]:
    """Values pass through files, so memory does not grow with the number of samples."""
    graph, indices = model.graph, read_tensor_indices(model.content)
    job = {
        "samples": samples.count,
        "inputs": [
            {"type": t.dtype.name, "shape": t.shape, "bytes": t.size_bytes} for t in graph.inputs
        ],
        "wanted": [indices[tensor.name] for tensor in wanted],
        # Every tensor is kept, and kernels want scratch of up to eight bytes for each value.
        "arena_bytes": ARENA_MARGIN_BYTES + sum(12 * t.elements + 512 for t in graph.tensors()),
    }
    work = sum(each.macs + each.output.elements for each in interpret_all(graph).values())
    with tempfile.TemporaryDirectory(prefix="mcusplit-") as name:
        folder = Path(name)
        (folder / "model.tflite").write_bytes(model.content)
        (folder / "job.json").write_text(json.dumps(job))
        with (folder / "inputs.bin").open("wb") as file:
            file.writelines(
                sample[tensor].tobytes() for sample in samples for tensor in graph.inputs
            )
        _run_worker(folder, START_SECONDS + samples.count * work / SLOWEST_MACS_PER_SECOND)
        if (folder / "outputs.bin").stat().st_size != samples.count * sum(
            t.size_bytes for t in wanted
        ):
            raise WheelFailure("gave tensors of other sizes than the model states")
        with (folder / "outputs.bin").open("rb") as file:
            yield (
                {
                    t: np.frombuffer(file.read(t.size_bytes), t.dtype).reshape(t.shape)
                    for t in wanted
                }
                for _ in range(samples.count)
            )


def _run_worker(folder: Path, seconds: float) -> None:
    command = [sys.executable, "-P", str(WORKER), str(folder)]
    with running(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        try:
            said = process.communicate(timeout=seconds)[0].decode(errors="replace").splitlines()
        except subprocess.TimeoutExpired:
            raise WheelFailure(f"did not finish in {seconds:.0f} s") from None
    if process.returncode != 0:
        own_words = [
            line for line in said if line.strip() and not line.startswith((" ", "Traceback"))
        ]
        raise WheelFailure(f"cannot run this model ({(own_words or ['it aborted'])[0].strip()})")
