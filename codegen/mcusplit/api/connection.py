"""A project's devices as one callable model, for tests and scripts."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from mcusplit.api.cases import cases_for
from mcusplit.api.documenting import documented
from mcusplit.api.rig import Rig
from mcusplit.base.errors import InputError, explaining_os_errors
from mcusplit.base.progress import Progress, no_progress
from mcusplit.device.building import build_devices
from mcusplit.device.link import Network, Passage, Sessions
from mcusplit.device.verification.clocks import Stopwatch
from mcusplit.device.verification.results import Identity
from mcusplit.device.verification.workload import identify, keyed_outputs
from mcusplit.ir.graph import Array, Tensor
from mcusplit.model.frontends import Model
from mcusplit.model.samples import load_samples
from mcusplit.model.samples.given import to_real
from mcusplit.options.declaration import PathName, with_defaults
from mcusplit.options.devices import RigOptions
from mcusplit.target.plan import Plan, load_reference, read_firmware_plan

Inputs = ArrayLike | Mapping[str, ArrayLike]
Outputs = Array | dict[str, Array]


class Connection:
    """One board, several, or a chain. A sample is given as one of `--inputs`, and a model with several
    inputs or outputs takes or returns a mapping by name."""

    def __init__(self, plan: Plan, model: Model, sessions: Sessions) -> None:
        self.latency_ms: float | None = None
        """Of the last inference, without the link."""
        self._plan, self._model, self._sessions = plan, model, sessions
        self._network, self._stopwatch = Network(plan, sessions), Stopwatch(plan, sessions)
        self.reset()

    @property
    def devices(self) -> list[Identity]:
        return [identify(device, self._sessions) for device in self._plan.devices]

    def infer(self, inputs: Inputs, *, real: bool = False) -> Outputs:
        """What the devices return: as it is stored, or as real numbers."""
        graph = self._model.graph
        (sample,) = load_samples(graph, self._as_batch(inputs), self._plan.samples)
        (passage,) = self._network.stream([Passage({t.name: x for t, x in sample.items()})])
        self.latency_ms = self._stopwatch.milliseconds(passage)
        return self._outputs(
            {t: passage.values[t.name] for t in graph.outputs if t.data is None}, real
        )

    def expected(self, inputs: Inputs, *, real: bool = False) -> Outputs:
        """What `infer` should return for this sample after a reset."""
        wanted = [tensor for tensor in self._model.graph.outputs if tensor.data is None]
        with contextlib.ExitStack() as stack:
            cases = cases_for(self._model, self._plan, {"inputs": self._as_batch(inputs)}, stack)
            return self._outputs(stack.enter_context(cases.expected(wanted)).at(0), real)

    def reset(self) -> None:
        """Clears what the model remembers between inferences."""
        self._network.reset()

    def _as_batch(self, inputs: Inputs) -> Array | dict[str, Array]:
        if isinstance(inputs, Mapping):
            return {name: np.asarray(values)[None] for name, values in inputs.items()}
        if len(self._model.graph.inputs) != 1:
            names = [tensor.name for tensor in self._model.graph.inputs]
            raise InputError(f"The model has the inputs {names}. Give a mapping with those keys.")
        return np.asarray(inputs)[None]

    def _outputs(self, values: Mapping[Tensor, Array], real: bool) -> Outputs:
        graph, outputs = self._model.graph, {}
        for key, tensor in keyed_outputs(graph).items():
            stored = np.array(values[tensor] if tensor.data is None else tensor.data)
            batch = (to_real(tensor, stored) if real else stored)[None]
            outputs[key] = self._plan.samples.in_source_layout(tensor.name, batch)[0]
        return outputs if len(set(graph.outputs)) > 1 else outputs[graph.outputs[0].name]


@documented(RigOptions)
@contextlib.contextmanager
def connect(
    folder: PathName, *, progress: Progress = no_progress, **options: Unpack[RigOptions]
) -> Iterator[Connection]:
    """Opens the project's ports, or builds and starts its emulators, for as long as the block lasts."""
    options = with_defaults(options, RigOptions)
    path = Path(folder)
    rig = Rig.prepare(read_firmware_plan(path), options)
    model = load_reference(path, rig.plan)
    with explaining_os_errors():
        build_devices(path, [device.emulated() for device in rig.emulated], progress)
        rig.require_current(path)
    with rig.connect(path) as sessions:
        yield Connection(rig.plan, model, sessions)
