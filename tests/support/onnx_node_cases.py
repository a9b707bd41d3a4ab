"""The node tests that come with the onnx package, sent along the ways that users take.

`PYTHONPATH=tests python -m support.onnx_node_cases [PATTERN]` takes every way with every case.
"""

import logging
import re
import sys
import tempfile
import warnings
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

import mcusplit
from mcusplit.base.progress import no_progress
from mcusplit.compiler.job import Job
from mcusplit.ir.ops import Reference
from mcusplit.model.frontends.onnx.protos import is_random
from mcusplit.model.samples.given import to_real, to_stored

# How a refusal points at its cause.
NAMED = re.compile(r"\bnode \d+ \([\w.]+\)|\b([Ii]nput|[Oo]utput) '[^']+'")
LIBRARY_WORDS = re.compile(r"ONNXRuntimeError|onnxruntime::|\.(cc|h):\d+|Traceback")
INT8_TOLERANCE = 0.06
"""Of the largest value that goes in or comes out."""
INT8_LOG_SOFTMAX_FLOOR = -16


@dataclass(frozen=True)
class NodeCase:
    name: str
    model: onnx.ModelProto
    inputs: dict
    outputs: list
    rtol: float
    atol: float


def _plain(value):
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


def _with_initializers(case):
    """Real models hold their weights, sizes and axes as constants."""
    model, (first, *others) = onnx.ModelProto(), case.model.graph.input
    model.CopyFrom(case.model)
    fixed = [each.name for each in others if each.type.HasField("tensor_type")]
    model.graph.initializer.extend(numpy_helper.from_array(case.inputs[n], n) for n in fixed)
    del model.graph.input[:]
    model.graph.input.extend([first, *(each for each in others if each.name not in fixed)])
    model.ir_version = max(model.ir_version, 4)
    inputs = {name: values for name, values in case.inputs.items() if name not in fixed}
    return NodeCase(f"{case.name}+constants", model, inputs, case.outputs, case.rtol, case.atol)


@cache
def node_cases():
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        tests = load_model_tests(kind="node")
    cases = []
    for test in tests:
        ((inputs, outputs),) = test.data_sets
        names = [each.name for each in test.model.graph.input]
        named = dict(zip(names, map(_plain, inputs), strict=True))
        case = NodeCase(test.name, test.model, named, [*map(_plain, outputs)], test.rtol, test.atol)
        cases += [case, _with_initializers(case)] if len(names) > 1 else [case]
    return cases


def _has_finite_inputs(case):
    return all(
        isinstance(each, np.ndarray) and each.dtype.kind != "O" and np.isfinite(each).all()
        for each in case.inputs.values()
    )


def _fed(case, graph, format):
    return {
        t: to_stored(
            t, case.inputs[t.name].transpose(format.axes.get(t.name, range(len(t.shape))))
        )[0]
        for t in graph.inputs
    }


def _require_right(case, outputs, format, values, *, is_int8=False):
    assert len(outputs) == len(case.outputs)
    for tensor, stored, right in zip(outputs, values, case.outputs, strict=True):
        own = format.in_source_layout(tensor.name, stored[None])[0]
        assert own.shape == right.shape
        if right.dtype.kind in "iub":
            np.testing.assert_array_equal(own, right)
        elif is_int8:
            if case.model.graph.node[0].op_type == "LogSoftmax":
                right = np.maximum(right, INT8_LOG_SOFTMAX_FLOOR)
            sizes = [np.abs(each).max() for each in (right, *case.inputs.values())]
            np.testing.assert_allclose(to_real(tensor, own), right, 0, INT8_TOLERANCE * max(sizes))
        else:
            _require_close(case, to_real(tensor, own), right)


def _require_close(case, own, right):
    # A narrow type's own rounding is in the expected values.
    coarse = {"float16": 2e-3, "bfloat16": 2e-2}.get(right.dtype.name, 1e-6)
    right = right.astype(np.float64)
    largest = np.abs(right).max(initial=0, where=np.isfinite(right))
    np.testing.assert_allclose(own, right, case.rtol, max(case.atol, coarse * largest))


def convert(case, folder=None, **options):
    converted = Job.open(case.model, options).convert(no_progress)
    graph = converted.model.graph
    values = Reference(graph).run(_fed(case, graph, converted.format))
    results = [values[tensor] for tensor in graph.outputs]
    _require_right(case, graph.outputs, converted.format, results, is_int8=bool(options))


def calibrate(case, folder=None):
    if _has_finite_inputs(case):
        convert(case, calibration=_samples(case))
    else:
        Job.open(case.model, {"calibration": "random"}).convert(no_progress)


def _samples(case):
    """NumPy itself has no bfloat16, so no file of samples holds it."""
    return {
        name: (each.astype(np.float32) if each.dtype.name == "bfloat16" else each)[None]
        for name, each in case.inputs.items()
    }


def analyze(case, folder=None):
    if problem := mcusplit.analyze(case.model, ["host"]).problem:
        raise mcusplit.UnsupportedError(problem)


def generate(case, folder):
    mcusplit.generate(case.model, ["host"], folder / "project")


def run_on_host(case, folder):
    """The generated C itself, against the case's expected outputs."""
    saved = folder / "outputs.npz"
    result = mcusplit.run(
        case.model, ["host"], folder / "project", inputs=_samples(case), save_outputs=saved
    )
    assert result.ok
    with np.load(saved) as arrays:
        for output, right in zip(case.model.graph.output, case.outputs, strict=True):
            _require_close(case, arrays[output.name].reshape(right.shape), right)


def split(case, folder):
    """Where the groups cannot be run, the advice is to write them unchecked."""
    parts = min(2, len(mcusplit.analyze(case.model).cuts) + 1)
    try:
        written = mcusplit.split(case.model, folder / "groups", parts=parts)
    except mcusplit.UnsupportedError:
        assert mcusplit.split(
            case.model, folder / "unchecked", parts=parts, verify=False
        ).plan.files
        raise
    assert written.ok or any(map(is_random, case.model.graph.node)), written.checks


WAYS = (convert, calibrate, analyze, generate, split)


def outcome(way, case, folder):
    """ "done", "refused", or what went wrong."""
    try:
        way(case, folder)
    except mcusplit.InputError as error:
        if NAMED.search(str(error)) and not LIBRARY_WORDS.search(str(error)):
            return "refused"
        return f"unclear refusal: {error}"
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return "done"


def main(pattern=""):
    logging.getLogger("mcusplit").setLevel(logging.ERROR)
    counts = Counter()
    for case in (case for case in node_cases() if re.search(pattern, case.name)):
        for way in WAYS:
            with tempfile.TemporaryDirectory() as folder:
                found = outcome(way, case, Path(folder))
            if found not in ("done", "refused"):
                print(f"{case.name}, {way.__name__}: {found}", flush=True)
                found = "FAILED"
            counts[way.__name__, found] += 1
    for (way, found), count in sorted(counts.items()):
        print(f"{way}: {count} {found}")
    return any(found == "FAILED" for _, found in counts)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
