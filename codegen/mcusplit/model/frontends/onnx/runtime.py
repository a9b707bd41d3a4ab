"""Runs models in onnxruntime. Where that fails, finds the node and says why in our own words."""

import bisect
import contextlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper
from onnx.version_converter import convert_version

from mcusplit.base.errors import InputError, UnsupportedError
from mcusplit.ir.graph import Array
from mcusplit.model.frontends.library_errors import MESSAGE_LENGTH
from mcusplit.model.frontends.onnx import protos
from mcusplit.model.frontends.source import Runner

_NAME = f"onnxruntime {onnxruntime.__version__}"
_CPU = ["CPUExecutionProvider"]
# The types that it exchanges with NumPy, alone or inside sequences, maps and optionals.
_EXCHANGED = re.compile(r"\((bool|double|float|float16|string|u?int(8|16|32|64))\)")
# What its messages start with: status codes, and places in its C++ source.
_PREAMBLE = re.compile(
    r".*(\] : \d+ : \w+ : |Status Message: |Error\] |was false\. |\.(cc|h):\d+ |::.*?[)\]>] (const )?)",
    re.DOTALL,
)


@dataclass(frozen=True)
class Trace:
    """One run, as far as it got."""

    values: dict[str, Any]
    """Arrays, and lists, dictionaries or None for what is no tensor. Some types are left out."""
    failed_at: int | None = None
    """The position of the first node that does not run."""
    reason: str = ""
    """Why not, as a phrase that follows the node's name."""


class OnnxRuntime:
    def __init__(self, providers: Sequence[str]) -> None:
        available = onnxruntime.get_available_providers()
        for provider in set(providers) - set(available):
            raise InputError(f"onnxruntime has no {provider}. Choose from {available}.")
        self._providers = list(providers) or _CPU

    def runner(self, model: Any, numbers: Sequence[int]) -> Runner:
        """`numbers` are those by which the user knows the model's nodes."""
        open_once = cache(lambda: self._open(protos.copy_of(model)))

        def run(arrays: Mapping[str, Array]) -> dict[str, Array]:
            try:
                session = open_once()
                results = _run(session, model, arrays)
            except Exception as error:
                problem = self._problem(model, numbers, arrays) or _reason(error)
                raise _cannot_run(problem) from error
            for each in (each for each in session.get_outputs() if each.name not in results):
                raise _cannot_run(f"output {each.name!r} is a {each.type}, which it cannot return")
            return results

        return run

    def trace(self, model: Any, arrays: Mapping[str, Array]) -> Trace:
        """Every tensor of a run. Where a node fails, those of the nodes before it."""

        def attempt(count: int) -> dict[str, Any] | Exception:
            try:
                start = _first_nodes(model, count)
                return _run(self._open(start), start, arrays) if count else {}
            except Exception as error:  # Its errors share no base class.
                return error

        count = len(model.graph.node)
        if isinstance(whole := attempt(count), dict):
            return Trace({**arrays, **whole})
        place = bisect.bisect(
            range(1, count), False, key=lambda n: not isinstance(attempt(n), dict)
        )
        before, error = attempt(place), attempt(place + 1)
        assert isinstance(before, dict)
        reason = _reason(error)
        if (opset := protos.opset_of(model)) > _newest_opset() and "opset" in str(error).lower():
            reason = f"needs operator set {opset}, and {_NAME} goes up to {_newest_opset()}"
        return Trace({**arrays, **before}, place, reason)

    def _open(self, model: Any) -> Any:
        _state_older_versions(model)
        _state_dilated_padding(model)
        return _session(model, self._providers)

    def _problem(
        self, model: Any, numbers: Sequence[int], arrays: Mapping[str, Array]
    ) -> str | None:
        for value in (value for value in model.graph.input if value.name in arrays):
            if kind := _unfed_kind(value, arrays[value.name]):
                return f"input {value.name!r} is {kind}, for which it takes no samples"
        trace = self.trace(model, arrays)
        if trace.failed_at is None:
            return None
        operator = protos.operator_of(model.graph.node[trace.failed_at])
        return f"node {numbers[trace.failed_at]} ({operator}) {trace.reason}"


def _cannot_run(problem: str) -> UnsupportedError:
    return UnsupportedError(
        f"The model cannot be run in onnxruntime, to check the work against: {problem}.\n"
        "`mcusplit split --no-verify` writes ONNX groups without running them."
    )


def _session(model: Any, providers: Sequence[str]) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    # Its optimiser fuses differently in a part than in the whole.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # Runs are few.
    # Its fallback prints to the standard output, and drops the providers that were asked for.
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers, enable_fallback=False
    )


def _unfed_kind(value: Any, given: Any) -> str | None:
    """Sequences and the like pass from one group to the next, but no sample holds one."""
    if container := protos.container_of(value):
        is_sample = isinstance(given, np.ndarray) and given.dtype.kind == "O"
        return container if is_sample else None
    dtype = protos.dtype_of(value)
    return None if dtype.isbuiltin == 1 else f"of the type {dtype}"


def _run(session: Any, model: Any, arrays: Mapping[str, Array]) -> dict[str, Any]:
    fed = {}
    for value in (value for value in model.graph.input if value.name in arrays):
        given, dtype = arrays[value.name], protos.dtype_of(value)
        if kind := _unfed_kind(value, given):
            raise TypeError(f"input {value.name!r} is {kind}")
        if not protos.container_of(value):
            given = np.asarray(given, str if dtype.kind == "O" else dtype, order="C")
        fed[value.name] = given
    names = [each.name for each in session.get_outputs() if _EXCHANGED.search(each.type)]
    return dict(zip(names, session.run(names, fed), strict=True)) if names else {}


def _first_nodes(model: Any, count: int) -> Any:
    """A model that returns all that these nodes write."""
    start = protos.copy_of(model)
    graph = start.graph
    del graph.node[count:], graph.output[:], graph.value_info[:]
    read = {name for node in graph.node for name in protos.reads(node)}
    inputs = [value for value in model.graph.input if value.name in read]
    del graph.input[:]
    graph.input.extend(inputs)
    written = (name for node in graph.node for name in node.output if name)
    graph.output.extend(map(helper.make_empty_tensor_value_info, written))
    start.ir_version = max(start.ir_version, 4)  # From then on, initializers need not be inputs.
    return start


def _reason(error: object) -> str:
    if type(error).__name__ == "NotImplemented":
        return f"is not implemented in {_NAME} for its types"
    if "is not a registered function/op" in str(error) or "No Op registered" in str(error):
        return f"is unknown to {_NAME}"
    detail = " ".join(_PREAMBLE.sub("", str(error), 1).split())[:MESSAGE_LENGTH].rstrip(".")
    return f"fails in {_NAME}" + (f" ({detail})" if detail else "")


@cache
def _loads(opset: int, ir_version: int) -> bool:
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, []) for name in "xy")
    graph = helper.make_graph([helper.make_node("Abs", ["x"], ["y"])], "probe", [x], [y])
    opsets = [helper.make_opsetid("", opset)]
    with contextlib.suppress(Exception):
        _session(helper.make_model(graph, opset_imports=opsets, ir_version=ir_version), _CPU)
        return True
    return False


@cache
def _newest_opset() -> int:
    return next(n for n in range(onnx.defs.onnx_opset_version(), 0, -1) if _loads(n, 7))


def _outline(model: Any) -> list[Any]:
    return [
        (x.op_type, [*x.input], [*x.output], {a.name: a for a in x.attribute})
        for x in protos.all_nodes(model)
    ]


def _means_the_same_in(model: Any, older: int) -> bool:
    """Where an operator has changed since, onnx's own converter knows whether that matters."""
    opset = protos.opset_of(model)
    used = {x.op_type for x in protos.all_nodes(model) if x.domain in protos.STANDARD_DOMAINS}
    with contextlib.suppress(Exception):
        return opset <= onnx.defs.onnx_opset_version() and (
            all(onnx.defs.get_schema(each, opset).since_version <= older for each in used)
            or _outline(convert_version(model, older)) == _outline(model)
        )
    return False


def _state_older_versions(model: Any) -> None:
    """onnx stamps a model with its newest versions, which onnxruntime refuses until it catches up."""
    if protos.opset_of(model) > _newest_opset() and _means_the_same_in(model, _newest_opset()):
        for each in (each for owner in (model, *model.functions) for each in owner.opset_import):
            if each.domain in protos.STANDARD_DOMAINS:
                each.version = _newest_opset()
    if not _loads(13, model.ir_version):
        model.ir_version = next(n for n in range(onnx.IR_VERSION, 0, -1) if _loads(13, n))


def _state_dilated_padding(model: Any) -> None:
    """onnxruntime refuses what PyTorch writes for padding="same" with dilation, but not its pads."""
    for node in (node for node in protos.all_nodes(model) if node.op_type == "Conv"):
        stated = {each.name: each for each in node.attribute}
        if not {"auto_pad", "dilations", "kernel_shape"} <= stated.keys():
            continue
        mode, strides = stated["auto_pad"].s, stated["strides"].ints if "strides" in stated else []
        if mode.startswith(b"SAME") and max(strides, default=1) == 1:
            totals = (np.array(stated["kernel_shape"].ints) - 1) * stated["dilations"].ints
            before = (totals + (mode == b"SAME_LOWER")) // 2
            pads = helper.make_attribute("pads", [*before.tolist(), *(totals - before).tolist()])
            stated["auto_pad"].CopyFrom(pads)
