"""Golden files: a model's inputs and every layer's outputs. docs/recordings.md has the format."""

import contextlib
import hashlib
import io
import json
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Annotated

import msgspec
import numpy as np

from mcusplit.base.errors import InputError
from mcusplit.base.npz import Stack, write_npz
from mcusplit.base.records import Record
from mcusplit.device.verification.right_answers import RightAnswers
from mcusplit.device.verification.store import SampleStore, sample_store
from mcusplit.ir.graph import Array, Graph, Layer, Tensor
from mcusplit.model.frontends import Model
from mcusplit.model.samples import Samples

FORMAT_NAME = "mcusplit-golden"
FORMAT_VERSION = 1
HEADER_KEY = "header"
RECORDING = "recording"
MAX_HEADER_BYTES = 64 << 20
_DAMAGE = (ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)


class Provenance(Record, frozen=True):
    """All that decides the right answers."""

    fingerprint: str
    """SHA-256 of the .tflite file."""
    keeps_state: bool
    nnom_tensors: tuple[str, ...]
    """Those computed in NNoM's arithmetic."""

    @staticmethod
    def of(model: Model, keeps_state: bool, as_nnom: Collection[Layer]) -> "Provenance":
        return Provenance(
            hashlib.sha256(model.content).hexdigest(),
            keeps_state and bool(model.graph.states()),
            tuple(sorted(tensor.name for layer in as_nnom for tensor in layer.outputs)),
        )


class RecordedTensor(Record, frozen=True):
    key: str
    name: str
    shape: tuple[int, ...]
    type: str
    scale: float
    zero_point: int
    layer: int | None
    """None for an input."""
    operator: str | None


class Header(Record, frozen=True):
    format: str
    version: int
    subject: Provenance
    reference: str
    samples: Annotated[int, msgspec.Meta(ge=1)]
    tensors: tuple[RecordedTensor, ...]
    outputs: tuple[str, ...]


def write_golden(
    path: Path, subject: Provenance, graph: Graph, samples: Samples, expected: RightAnswers
) -> None:
    writers: dict[Tensor, Layer | None] = dict.fromkeys(graph.inputs)
    writers |= {tensor: layer for layer in graph.layers for tensor in layer.outputs}
    entries = {
        t: RecordedTensor(
            f"tensor_{index}",
            t.name,
            t.shape,
            t.dtype.name,
            t.scale,
            t.zero_point,
            layer.number if layer else None,
            layer.operator if layer else None,
        )
        for index, (t, layer) in enumerate(writers.items())
    }
    header = Header(
        FORMAT_NAME,
        FORMAT_VERSION,
        subject,
        expected.reference,
        samples.count,
        tuple(entries.values()),
        tuple(tensor.name for tensor in graph.outputs),
    )

    def each_sample(tensor: Tensor) -> Iterator[Array]:
        return (
            expected.store.samples_of(tensor) if writers[tensor] else (s[tensor] for s in samples)
        )

    stacks = {
        entry.key: Stack((samples.count, *t.shape), t.dtype, each_sample(t))
        for t, entry in entries.items()
    }
    write_npz(path, {HEADER_KEY: np.array(msgspec.json.encode(header)), **stacks})


def is_golden(path: Path) -> bool:
    with contextlib.suppress(InputError), _opened(path) as archive:
        return _raw_header(archive).get("format") == FORMAT_NAME
    return False


@dataclass(frozen=True)
class Golden:
    path: Path
    header: Header

    @staticmethod
    def open(path: Path) -> "Golden":
        with _opened(path) as archive:
            values = _raw_header(archive)
            if values.get("format") != FORMAT_NAME:
                raise InputError(
                    f"{path} is not a recording of inferences. Make one with `mcusplit record`; "
                    "for plain samples, use --inputs."
                )
            if values.get("version") != FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {values.get('version')}, and this release reads "
                    f"{FORMAT_VERSION}. Upgrade mcusplit."
                )
            return Golden(path, msgspec.convert(values, Header))

    def require_of(self, subject: Provenance) -> None:
        own = self.header.subject
        if own.fingerprint != subject.fingerprint:
            problem = (
                f"another model, or one quantised or compressed otherwise (fingerprint "
                f"{own.fingerprint[:16]}, and the project's is {subject.fingerprint[:16]})"
            )
        elif own.keeps_state != subject.keeps_state:
            problem = "this model with another --state"
        elif own != subject:
            problem = "this model with other layers on NNoM"
        else:
            return
        raise InputError(
            f"{self.path} is a recording of {problem}. Record the project itself, with "
            "`mcusplit record DIR`."
        )

    def samples(self, graph: Graph, stack: contextlib.ExitStack) -> Samples:
        """They last as long as the stack."""
        store = stack.enter_context(sample_store(self.header.samples))
        self._copy(graph.inputs, 0, store)
        return Samples(store.sample_count, lambda i: {t: store.read(t, i) for t in graph.inputs})

    @contextlib.contextmanager
    def expected(self, wanted: Sequence[Tensor], first: int, count: int) -> Iterator[RightAnswers]:
        with sample_store(count) as store:
            self._copy(wanted, first, store)
            yield RightAnswers(RECORDING, store, wanted)

    def _copy(self, tensors: Sequence[Tensor], first: int, store: SampleStore) -> None:
        entries = {entry.name: entry for entry in self.header.tensors}
        with _opened(self.path) as archive:
            for tensor in tensors:
                entry = entries.get(tensor.name)
                if not entry or (entry.shape, entry.type) != (tensor.shape, tensor.dtype.name):
                    raise InputError(
                        f"{self.path} has no {tensor.dtype} tensor {tensor.name!r} of shape "
                        f"{tensor.shape}. Record this model again."
                    )
                with archive.open(f"{entry.key}.npy") as member:
                    _skip_array_header(member, (self.header.samples, *tensor.shape), tensor)
                    # To the end, which is when its checksum is checked.
                    for index in range(-first, self.header.samples - first):
                        values = np.frombuffer(member.read(tensor.size_bytes), tensor.dtype)
                        values = values.reshape(tensor.shape)
                        if 0 <= index < store.sample_count:
                            store.write(tensor, index, values)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror or error}. Check the path."
        ) from error
    except (*_DAMAGE, msgspec.ValidationError) as error:
        raise InputError(
            f"{path} is damaged, or is not a recording: {error}. Make it again with `mcusplit record`."
        ) from error


def _raw_header(archive: zipfile.ZipFile) -> dict[str, object]:
    if f"{HEADER_KEY}.npy" not in archive.namelist():
        return {}
    with archive.open(f"{HEADER_KEY}.npy") as member:
        file = io.BytesIO(member.read(MAX_HEADER_BYTES))
    np.lib.format.read_magic(file)
    _, _, dtype = np.lib.format.read_array_header_1_0(file)
    values = json.loads(file.read()) if dtype.kind == "S" else {}
    return values if isinstance(values, dict) else {}


def _skip_array_header(member: IO[bytes], shape: tuple[int, ...], tensor: Tensor) -> None:
    np.lib.format.read_magic(member)
    if np.lib.format.read_array_header_1_0(member) != (shape, False, tensor.dtype):
        raise ValueError(f"the array of {tensor.name!r} is not as its header says")
