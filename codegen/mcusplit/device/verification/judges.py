"""Runs all the samples through a model in one of the runtimes that define the right answer."""

import contextlib
import importlib.util
import json
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from mcusplit.base.errors import raise_if_disk_is_full
from mcusplit.base.processes import running
from mcusplit.device.verification.store import SampleStore, sample_store
from mcusplit.ir.graph import Array, Graph, Layer, Tensor
from mcusplit.ir.ops import Reference
from mcusplit.ir.ops.postprocess import POSTPROCESS
from mcusplit.ir.ops.registry import LITERT, TFLM, interpret_each
from mcusplit.model.frontends.tflite import read_tensor_indices
from mcusplit.model.frontends.tflite.subgraphs import with_subgraphs

MODULES = {TFLM: "tflite_micro", LITERT: "ai_edge_litert"}
WORKER = Path(__file__).with_name("judge_worker.py")
STORE_FILE = "samples"
START_SECONDS = 60
SLOWEST_MACS_PER_SECOND = 5e6
ARENA_MARGIN_BYTES = 1 << 20


class JudgeFailure(Exception):
    pass


def is_installed(judge: str) -> bool:
    return judge in MODULES and importlib.util.find_spec(MODULES[judge]) is not None


class JudgeRunner:
    """Runs the judges on the samples in a store, and adds their answers to it."""

    def __init__(self, folder: Path, store: SampleStore, *, keeps_state: bool) -> None:
        self._folder, self.store, self._keeps_state = folder, store, keeps_state

    def put(self, tensors: Sequence[Tensor], samples: Iterable[dict[Tensor, Array]]) -> None:
        for index, sample in enumerate(samples):
            for tensor in tensors:
                self.store.write(tensor, index, sample[tensor])

    def run_numpy(self, graph: Graph, wanted: Sequence[Tensor], as_nnom: Collection[Layer]) -> None:
        reference = Reference(graph, keeps_state=self._keeps_state, as_nnom=set(as_nnom))
        samples = (
            {t: self.store.read(t, i) for t in graph.inputs} for i in range(self.store.sample_count)
        )
        self.put(wanted, map(reference.run, samples))

    def run(self, judge: str, graph: Graph, content: bytes, wanted: Sequence[Tensor]) -> None:
        """`content` is a file with the graph's inputs, and its tensors by the same names."""
        work = sum(operation.macs for operation in interpret_each(graph)[0].values())
        work += sum(tensor.elements for layer in graph.layers for tensor in layer.outputs)
        indices, flat = read_tensor_indices(content), with_subgraphs(graph)
        wanted = [tensor for tensor in wanted if tensor not in graph.inputs]
        # Later layers could hide an unsound value from these samples, and show it for others.
        unwritten = _partly_unwritten(graph)
        sound = (layer for layer in graph.layers if layer not in unwritten)
        written = (t for x in sound for t in x.outputs if t.elements and t.dtype.kind in "biuf")
        job = {
            "judge": judge,
            "model": str(self._folder / "model.tflite"),
            "store": str(self._folder / STORE_FILE),
            "samples": self.store.sample_count,
            "restarts": bool(graph.states()) and not self._keeps_state,
            "inputs": [self._place(tensor) for tensor in graph.inputs],
            "wanted": [indices[tensor.name] for tensor in wanted],
            "watched": [indices[tensor.name] for tensor in written if tensor.name in indices],
            "counted": [
                [indices[t.name] for t in x.outputs]
                for x in graph.layers
                if x.operator == POSTPROCESS
            ],
            "outputs": [self._place(tensor) for tensor in wanted],
            # Every tensor is kept, and kernels want scratch of up to eight bytes for each value.
            "arena_bytes": ARENA_MARGIN_BYTES
            + sum(512 + 12 * t.elements for x in (flat, *flat.subgraphs) for t in x.tensors())
            + sum(_sorting_bytes(x) for x in graph.layers if x.operator == POSTPROCESS),
        }
        (self._folder / "model.tflite").write_bytes(content)
        (self._folder / "job.json").write_text(json.dumps(job))
        _run_worker(
            self._folder / "job.json",
            START_SECONDS + 2 * self.store.sample_count * work / SLOWEST_MACS_PER_SECOND,
        )

    def _place(self, tensor: Tensor) -> tuple[int, str, tuple[int, ...]]:
        return self.store.start_of(tensor), tensor.dtype.str, tensor.shape


def _sorting_bytes(layer: Layer) -> int:
    """TFLM sets aside several words for each anchor and each box that it could return."""
    anchors, boxes = layer.inputs[-1], layer.options.values.get("max_detections", 0)
    return int(8 * boxes * anchors.elements) if anchors else 0


def _partly_unwritten(graph: Graph) -> set[Layer]:
    """SignalEnergy writes only the bins that it is asked for. The judge's memory starts as zeros."""
    tensors: set[Tensor] = set()
    for layer in graph.layers:
        is_copy = layer.operator in ("CAST", "RESHAPE") and not tensors.isdisjoint(
            layer.activations
        )
        tensors.update(layer.outputs if is_copy or layer.operator == "SignalEnergy" else ())
    return {layer for layer in graph.layers if not tensors.isdisjoint(layer.outputs)}


@contextlib.contextmanager
def open_judges(sample_count: int, *, keeps_state: bool) -> Iterator[JudgeRunner]:
    with (
        tempfile.TemporaryDirectory(prefix="mcusplit-") as folder,
        sample_store(sample_count, Path(folder, STORE_FILE)) as store,
    ):
        yield JudgeRunner(Path(folder), store, keeps_state=keeps_state)


def _run_worker(job: Path, seconds: float) -> None:
    command = [sys.executable, "-P", str(WORKER), str(job)]
    with running(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        try:
            said = process.communicate(timeout=seconds)[0].decode(errors="replace").splitlines()
        except subprocess.TimeoutExpired:
            raise JudgeFailure(f"no answer in {seconds:.0f} s") from None
    if process.returncode != 0:
        raise_if_disk_is_full("\n".join(said))
        own_words = [
            line.strip()
            for line in said
            if line.strip() and not line.startswith((" ", "Traceback"))
        ]
        raise JudgeFailure(own_words[0] if own_words else "it aborted")
