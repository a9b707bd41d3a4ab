"""Cuts each buffer into the pieces that no call reaches across. For an image those are its rows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcusplit.compiler.kernels import Access, Role, RowForm
from mcusplit.compiler.kernels.arguments import WORD_BYTES
from mcusplit.compiler.schedule.buffers import Buffer, Buffers
from mcusplit.ir.graph import Array


@dataclass(frozen=True, eq=False)
class Touch:
    """When a step uses each piece of one buffer."""

    step: int
    buffer: Buffer
    access: Access
    first_calls: Array
    last_calls: Array
    """For a piece that it never uses, the first call is infinite and the last minus infinite."""

    @property
    def writes(self) -> bool:
        return self.access.parameter.role == Role.WRITES


class Pieces:
    def __init__(self, buffers: Buffers, forms: Sequence[RowForm | None]) -> None:
        """`forms` has one entry for each step."""
        self.buffers, self.forms = buffers, forms
        uses: dict[Buffer, list[tuple[int, Access, Array, Array]]] = defaultdict(list)
        for index, form in enumerate(forms):
            for access in form.accesses if form else ():
                assert form is not None
                uses[buffers.of[access.tensor]].append(
                    (index, access, *access.touches(form.step.rows))
                )
        self.edges = {
            buffer: _edges(buffer, [(access, starts) for _, access, _, starts in uses[buffer]])
            for buffer in buffers.all
        }
        """Where each piece starts, and where the last ends."""
        self.of_buffer: dict[Buffer, list[Touch]] = {buffer: [] for buffer in buffers.all}
        self.of_step: list[list[Touch]] = [[] for _ in forms]
        for buffer, found in uses.items():
            for index, access, calls, starts in found:
                pieces, count = self.holding(buffer, starts), len(self.edges[buffer]) - 1
                touch = Touch(
                    index, buffer, access, np.full(count, np.inf), np.full(count, -np.inf)
                )
                np.minimum.at(touch.first_calls, pieces, calls)
                np.maximum.at(touch.last_calls, pieces, calls)
                self.of_buffer[buffer].append(touch)
                self.of_step[index].append(touch)

    def holding(self, buffer: Buffer, places_bytes: Array) -> Array:
        """The piece of each byte."""
        return np.asarray(np.searchsorted(self.edges[buffer], places_bytes, "right") - 1)


def _edges(buffer: Buffer, spans: Sequence[tuple[Access, Array]]) -> Array:
    if not spans:
        return np.array([0, buffer.size_bytes])
    starts = np.concatenate([each for _, each in spans])
    ends = np.concatenate([each + access.span_bytes for access, each in spans])
    order = np.argsort(starts, kind="stable")
    starts, reached = starts[order], np.maximum.accumulate(ends[order])
    edges = starts[1:][starts[1:] >= reached[:-1]]
    # A kernel whose rows are whole words, or vectors, may read them as such.
    for access, at in spans:
        for unit_bytes in (WORD_BYTES, access.parameter.alignment_bytes):
            if access.span_bytes % unit_bytes == 0 and not (at % unit_bytes).any():
                edges = edges[edges % unit_bytes == 0]
    return np.concatenate([[0], edges, [buffer.size_bytes]])
