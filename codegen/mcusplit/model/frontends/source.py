"""What every model format offers: an outline to cut, a way to run parts, and a way into the graph."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mcusplit.base.errors import InputError
from mcusplit.ir.graph import Array, Graph, Layer, Tensor
from mcusplit.ir.ops import Reference, Unsupported, interpret
from mcusplit.model.frontends.model import Model
from mcusplit.model.simplify.complex_numbers import without_complex_numbers

Runner = Callable[[Mapping[str, Array]], dict[str, Array]]
"""From arrays by tensor name to a group's outputs by name, in the source's own layout."""


@dataclass(frozen=True)
class Loading:
    input_shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """By input name; the name "" serves a model's only input."""
    allow_code: bool = False
    custom_objects: str | os.PathLike[str] | None = None
    providers: Sequence[str] = ()

    def input_shape(
        self, name: str, stated: Sequence[int | None], names: Sequence[str]
    ) -> tuple[int, ...]:
        """Fixes an input's open sizes. The batch is 1, and may be left out of what the user gives."""
        for unknown in set(self.input_shapes) - {*names, *([""] if len(names) == 1 else [])}:
            raise InputError(
                f"--input-shape names {unknown!r}, but the inputs are {list(names)}. Write NAME=SIZES."
            )
        given = list(self.input_shapes.get(name, self.input_shapes.get("", ())))
        shape = (
            ([1] if len(given) == len(stated) - 1 else []) + given
            if given
            else [1 if i == 0 and n is None else n for i, n in enumerate(stated)]
        )
        sizes = [size for size in shape if size is not None and size > 0]
        if len(sizes) != len(stated) or any(
            a not in (None, b) for a, b in zip(stated, sizes, strict=True)
        ):
            unsuited = f", which {tuple(given)} does not fill in" if given else ""
            raise InputError(
                f"Input {name!r} has the shape {tuple(stated)}{unsuited}. "
                f"Fix its open sizes with --input-shape {name}=SIZE,SIZE,..."
            )
        return tuple(sizes)


@dataclass(frozen=True)
class Retyping:
    """Floats of other widths have become float32."""

    types: Sequence[str]
    runner: Runner
    """Runs the whole source with that change alone."""


@dataclass(frozen=True)
class Lowered:
    model: Model
    group_of: Mapping[int, int]
    """The group of each of the model's layers, by the layer's number."""
    axes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """For inputs and outputs whose axes the graph holds in another order: the source's axis for each."""
    keeps_state: bool | None = None
    """Whether the source means its state to last; None where it does not say."""
    retyping: Retyping | None = None


class Source(ABC):
    outline: Graph
    """The source's own layers, by its own numbers and tensor names."""
    group_folder: str | None = None
    """Where groups go in the source's own format, if that is not TFLite."""

    @abstractmethod
    def lower(self, groups: Sequence[Graph]) -> Lowered:
        """Converts the outline's groups, and fuses nothing across their borders."""

    @abstractmethod
    def runner(self, group: Graph) -> Runner:
        """Runs a group, or the whole outline, in the source's own framework."""

    @abstractmethod
    def macs(self, layer: Layer) -> int: ...

    def unsupported(self, layer: Layer) -> str | None:
        """Why the layer cannot run on a board, where that is known before conversion."""
        return None

    def blocks_fusion(self, first: Layer, second: Layer) -> bool:
        """Whether a cut between these neighbours keeps apart what would be one layer."""
        return False

    def run_converted(self, graph: Graph, sample: Mapping[Tensor, Array]) -> list[Array] | None:
        """The outputs of a graph that mcusplit cannot run, if the source's framework can."""
        return None

    def save_groups(self, groups: Sequence[Graph], folder: Path) -> list[Path]:
        """Writes each group in the source's own format, and returns the files in order."""
        return []

    def file_runner(self, path: Path, group: Graph) -> Runner:
        """Runs a file that `save_groups` wrote."""
        raise NotImplementedError


class TfliteSource(Source):
    def __init__(self, model: Model) -> None:
        self._model, self.outline = model, model.graph
        self._replaced = {*self.outline.layers} - {*without_complex_numbers(self.outline).layers}

    def lower(self, groups: Sequence[Graph]) -> Lowered:
        return Lowered(
            self._model,
            {x.number: index for index, group in enumerate(groups) for x in group.layers},
        )

    def runner(self, group: Graph) -> Runner:
        def run(arrays: Mapping[str, Array]) -> dict[str, Array]:
            values = Reference(group).run({tensor: arrays[tensor.name] for tensor in group.inputs})
            return {t.name: values[t] if t.data is None else t.data for t in group.outputs}

        return run

    def macs(self, layer: Layer) -> int:
        return 0 if layer in self._replaced or self.unsupported(layer) else interpret(layer).macs

    def unsupported(self, layer: Layer) -> str | None:
        try:
            interpret(layer)
        except Unsupported as problem:
            return None if layer in self._replaced else str(problem)
        return None
