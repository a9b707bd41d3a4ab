"""Tensors, layers and graphs. All are immutable and compare by identity."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
DType = np.dtype[Any]

BOOL: DType = np.dtype(bool)
INT8: DType = np.dtype(np.int8)
UINT8: DType = np.dtype(np.uint8)
INT16: DType = np.dtype(np.int16)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
UINT32: DType = np.dtype(np.uint32)
UINT64: DType = np.dtype(np.uint64)
FLOAT32: DType = np.dtype(np.float32)
HANDLE: DType = np.dtype("V4")
"""Stands for a variable, and has no values of its own."""

MAX_RANK = 8
MAX_TENSOR_BYTES = 64 << 20
MAX_TOTAL_BYTES = 1 << 30
"""For the inputs and outputs of all layers together."""


@dataclass(frozen=True, eq=False)
class Quantization:
    """real = scale * (stored - zero point), with one pair in all or one per index of `axis`."""

    scales: NDArray[np.float32]
    zero_points: NDArray[np.int64]
    axis: int = 0

    def broadcast(self, rank: int) -> tuple[Array, Array]:
        """The scales and zero points, shaped to broadcast over a tensor with this many axes."""
        shape = [-1 if axis == self.axis else 1 for axis in range(rank)]
        return self.scales.reshape(shape), self.zero_points.reshape(shape)


@dataclass(frozen=True, eq=False)
class Tensor:
    name: str
    """Unique in its graph."""
    shape: tuple[int, ...]
    dtype: DType
    quantization: Quantization | None = None
    data: Array | None = field(default=None, repr=False)
    """The values of a constant."""
    is_state: bool = False
    """Keeps its values from one inference to the next."""
    initial: Array | None = field(default=None, repr=False)
    """What state starts from, if not from real zero."""
    trained: Quantization | None = None
    """For a float tensor, the int8 quantisation that training gave it."""
    open_axes: tuple[int, ...] = ()
    """Those whose size the file left open, so that `shape` has only its guess."""
    index_bits: int = 0
    """Set for a constant with so few values that it is to be stored as indices into tables."""

    @property
    def has_open_shape(self) -> bool:
        """A file gives a tensor of unknown rank the shape of a scalar."""
        return bool(self.open_axes) or not self.shape

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    @property
    def size_bytes(self) -> int:
        return self.elements * self.dtype.itemsize

    @property
    def is_activation(self) -> bool:
        return self.data is None and not self.is_state

    @property
    def starting_values(self) -> Array:
        return (
            np.full(self.shape, self.zero_point, self.dtype)
            if self.initial is None
            else self.initial
        )

    @property
    def scale(self) -> float:
        """The first scale, or 0 for a tensor that is not quantised."""
        return float(self.quantization.scales[0]) if self.quantization else 0.0

    @property
    def zero_point(self) -> int:
        return int(self.quantization.zero_points[0]) if self.quantization else 0


@dataclass(frozen=True, eq=False)
class Options:
    """An operator's settings, by the names of the TFLite schema in snake case."""

    table: str = ""
    """The schema's name for this set of settings, such as Conv2DOptions."""
    values: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Layer:
    number: int
    """Position in the source model, which is how users name it. Neighbours may share one."""
    operator: str
    """A TFLite operator name, or the name of a custom operator."""
    inputs: tuple[Tensor | None, ...]
    """None stands for an optional input that is left out."""
    outputs: tuple[Tensor, ...]
    options: Options = Options()
    version: int = 1
    custom_options: bytes | None = None
    """Set, if only to no bytes, for custom operators alone."""
    intermediates: tuple[Tensor, ...] = ()
    """Tensors that only carry the quantisation of an operator's inner steps."""
    name: str = ""
    """What the source calls it, where layers have names."""
    bodies: tuple["Graph", ...] = ()
    """What a LOOP repeats, or an IF chooses between. See ir/ops/control.py."""
    origin: str = ""
    """The user's own layer, such as "Masking, layer 2", if this is one of several made from it."""

    @property
    def activations(self) -> tuple[Tensor, ...]:
        """The distinct inputs that other layers or the caller supply."""
        return tuple(dict.fromkeys(t for t in self.inputs if t is not None and t.is_activation))

    @property
    def states(self) -> tuple[Tensor, ...]:
        return tuple(t for t in self.inputs if t is not None and t.is_state)

    @property
    def weights(self) -> tuple[Tensor, ...]:
        """Plain integer constants are shapes and axes, not something learnt."""
        constants = (t for t in self.inputs if t is not None and t.data is not None)
        inner = (t for body in self.bodies for layer in body.layers for t in layer.weights)
        return (*(t for t in constants if t.quantization or t.dtype.kind == "f"), *inner)

    @property
    def weight_bytes(self) -> int:
        return sum(tensor.size_bytes for tensor in self.weights)

    @property
    def label(self) -> str:
        return f"layer {self.number} ({self.operator})"


@dataclass(frozen=True, eq=False)
class Graph:
    name: str
    layers: tuple[Layer, ...]
    """In run order."""
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    subgraphs: tuple["Graph", ...] = ()
    """Bodies that control-flow operators call; their options count these from 1."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """The names that the user gave inputs and outputs, by the name of the tensor."""
    metadata: Mapping[str, bytes] = field(default_factory=dict)
    """A TFLite file's own entries, which only a compressed copy of it carries on."""

    def all_layers(self) -> Iterator[Layer]:
        """With those of each layer's bodies before it."""
        for layer in self.layers:
            for body in layer.bodies:
                yield from body.all_layers()
            yield layer

    def all_graphs(self) -> list["Graph"]:
        """Itself, and every body within it."""
        return [self, *(body for layer in self.all_layers() for body in layer.bodies)]

    def states(self) -> list[Tensor]:
        return list(dict.fromkeys(state for layer in self.layers for state in layer.states))

    def readers(self) -> defaultdict[Tensor, list[Layer]]:
        """Of each activation, in run order."""
        found = defaultdict[Tensor, list[Layer]](list)
        for layer in self.layers:
            for tensor in layer.activations:
                found[tensor].append(layer)
        return found

    def compressed_tensors(self) -> list[Tensor]:
        """Its own and its bodies', and not its subgraphs'."""
        return [t for each in self.all_graphs() for t in each.tensors() if t.index_bits]

    def tensors(self) -> Iterator[Tensor]:
        """Every tensor once, in order of first mention."""
        mentioned = [*self.inputs]
        for layer in self.layers:
            mentioned += [t for t in layer.inputs if t is not None]
            mentioned += [*layer.intermediates, *layer.outputs]
        return iter(dict.fromkeys([*mentioned, *self.outputs]))
