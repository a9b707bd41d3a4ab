"""What every back end answers: what it can run, its memory, its time and its files."""

import functools
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

from mcusplit.base.errors import InputError
from mcusplit.compiler.backends.device import Device
from mcusplit.compiler.costs import Duration, Item, load_speed
from mcusplit.compiler.kernels import Lowering, Step, family_named
from mcusplit.ir.graph import Graph, Layer, Tensor
from mcusplit.ir.ops.registry import interpret_each
from mcusplit.options.choices import Optimize
from mcusplit.options.declaration import defaults
from mcusplit.options.models import BoardOptions
from mcusplit.target.board import Board

_Device = TypeVar("_Device", bound=Device)

_DEFAULTS = defaults(BoardOptions)


@dataclass(frozen=True, kw_only=True)
class Tuning:
    optimize: Optimize = _DEFAULTS["optimize"]
    stream_input: bool = _DEFAULTS["stream_input"]
    prune: bool = _DEFAULTS["prune"]


class Interpreted:
    """A graph with all that the back ends share about it."""

    def __init__(self, graph: Graph, tuning: Tuning) -> None:
        if tuning.stream_input and len(graph.inputs) != 1:
            raise InputError(
                f"--stream-input takes a model with one input, and {graph.name} has "
                f"{len(graph.inputs)}. Leave it out, or try --optimize ram."
            )
        self.graph, self.tuning = graph, tuning
        self.streamed = graph.inputs[0] if tuning.stream_input else None
        self.operations, self.problems = interpret_each(graph)
        self.lowering = functools.cache(self._lowering)
        """For a family's name."""

    def _lowering(self, family: str) -> Lowering:
        return Lowering(self.graph, self.operations, family_named(family))


class Backend(ABC, Generic[_Device]):
    """For one graph. It does each layer's work once, however many groups are tried."""

    slowdown: ClassVar[float] = 1
    """Its time on Cortex-M4, against those of our own kernels."""
    fuses: ClassVar[bool] = False
    """Whether it runs layers row by row, and so can stream its input."""
    takes_split_layers: ClassVar[bool] = True
    """Whether a layer may be split by channels while it is on any of the boards."""
    wants_powers_of_two: ClassVar[bool] = False
    """As the scales of the whole model."""

    def __init__(self, model: Interpreted) -> None:
        self.model = model

    def problem(self, board: Board, layer: Layer) -> str | None:
        """Why the layer cannot run on the board, with what would work."""
        return self.model.problems.get(layer)

    def has_operator(self, layer: Layer) -> bool:
        """Whether it can run a layer that mcusplit itself cannot."""
        return False

    @abstractmethod
    def device(self, board: Board, graphs: Mapping[int, Graph]) -> _Device:
        """With its memory. The groups have no `problem`."""

    @abstractmethod
    def items(self, board: Board, layers: Sequence[Layer]) -> Iterable[Item]:
        """The least that these layers put in flash, wherever the cuts fall."""

    def may_fit_ram(self, board: Board, group: Graph, free: Collection[Tensor]) -> bool:
        """False if no schedule fits, even with no room for these tensors."""
        return True

    def remarks_on_kernels(self, device: _Device) -> Iterable[str]:
        """Where they are not those that the options ask for."""
        return ()

    def durations(self, board: Board, layers: Sequence[Layer]) -> Mapping[Layer, Duration]:
        """For one inference, with each layer run whole."""
        known = [layer for layer in layers if layer in self.model.operations]
        speed, durations = load_speed(board), defaultdict[Layer, Duration](Duration)
        for layer, step in self.timed_steps(board, known):
            durations[layer] += speed.whole(step).times(self.slowdown)
        return durations

    def device_durations(self, device: _Device) -> Mapping[Layer, Duration]:
        """As that device runs its layers."""
        groups = (self.durations(device.board, graph.layers) for graph in device.graphs.values())
        return {layer: duration for group in groups for layer, duration in group.items()}

    def timed_steps(self, board: Board, layers: Sequence[Layer]) -> list[tuple[Layer, Step]]:
        """Those of our own kernels that its time is reckoned by."""
        actions = self.model.lowering(board.kernels).actions(layers)
        return [(step.layer, step) for step in actions if isinstance(step, Step)]

    @abstractmethod
    def sources(self, device: _Device, name: str, *, keeps_state: bool) -> dict[str, bytes]:
        """By file name: all of the model behind the C interface, but for its header."""
