"""The routine that multiplies vectors of halfwords by filters, and the stream that it reads."""

from dataclasses import dataclass

import numpy as np

from mcusplit.compiler.kernels import layout
from mcusplit.compiler.kernels.declaration import Terms, summed
from mcusplit.compiler.kernels.families.dsp_wide.rounding import Rounded, Rounding
from mcusplit.compiler.kernels.structs import Routine
from mcusplit.ir.graph import Array

REGISTERS = 12
MAX_VECTORS = 4
# A load reaches 4,095 bytes, of which the written steps take some.
MAX_VECTORS_APART_BYTES = 3900
# By the count of vectors. With these a routine stays within a flash cache of 1 KB.
_WRITTEN_STEPS = {1: 32, 2: 16, 3: 12, 4: 12}


@dataclass(frozen=True)
class WideDotRoutine(Routine):
    vectors: int
    vector_bytes: int
    """From one vector to the next, as for their outputs."""
    output_vector_bytes: int
    channels: int
    weight_bytes: int
    rounding: Rounding
    first_steps: int
    """A step is two values of each vector, by two filters. These come before the loop."""
    rounds: int
    looped_steps: int

    template = "wide_dot"
    parameters = ("mcs_source_t stream", "mcs_source_t vectors", "uint8_t *output")

    @property
    def instructions(self) -> int:
        return self._instructions_of_pair(self.first_steps + self.looped_steps, 1) + 8

    def _instructions_of_pair(self, steps: int, rounds: int) -> int:
        step = 3 * self.vectors + (3 if self.weight_bytes == 1 else 2)
        starting = 0 if self.first_steps and not self.rounding.has_long_sums else 2 * self.vectors
        ending = 2 * (self.vectors * self.rounding.instructions + self.rounding.words)
        return steps * step + 5 * min(rounds, self.rounds) + starting + ending + 10

    def work(self, calls: float) -> Terms:
        """A run of loads takes a cycle beyond its instructions, as does a taken branch."""
        pairs = calls * -(-self.channels // 2)
        steps = self.first_steps + self.rounds * self.looped_steps
        spare = REGISTERS - self.vectors * (4 if self.rounding.has_long_sums else 2)
        steps_in_run = (spare - self.weight_bytes % 2) // (self.vectors + self.weight_bytes)
        runs = -(-steps // steps_in_run) if steps_in_run else 2 * steps
        return {
            "routine_calls": calls,
            "routine_instructions": pairs * self._instructions_of_pair(steps, self.rounds),
            "routine_stalls": pairs * (runs + 2 * self.rounds + 4),
        }


@dataclass(frozen=True)
class DotShape:
    depth: int
    channels: int
    rounding: Rounding
    vector_bytes: int = 0
    output_vector_bytes: int = 0
    weight_bytes: int = 1

    def most_vectors(self, count: int) -> int:
        """Of so many, for one call."""
        fitting = 1 + MAX_VECTORS_APART_BYTES // max(self.vector_bytes, 1)
        most = min(count, fitting, MAX_VECTORS // (2 if self.rounding.has_long_sums else 1))
        # A lone vector is the slowest, and a second routine takes flash.
        return 3 if most == 4 and (count == 5 or (count < 12 and count % 3 == 0)) else most

    def routine(self, vectors: int) -> WideDotRoutine | None:
        if not vectors:
            return None
        steps, written = -(-self.depth // 2), _WRITTEN_STEPS[vectors]
        sizes = range(written, written // 2, -1)
        looped = min(sizes, key=lambda size: steps % size) if steps > written else 0
        rounds, first = divmod(steps, looped) if looped else (0, steps)
        apart = (self.vector_bytes, self.output_vector_bytes) if vectors > 1 else (0, 0)
        return WideDotRoutine(
            vectors, *apart, self.channels, self.weight_bytes, self.rounding, first, rounds, looped
        )


def summed_work(*parts: tuple[WideDotRoutine | None, float]) -> Terms:
    """Of routines, each with how often it is called."""
    return summed(routine.work(calls) for routine, calls in parts if routine)


def dot_stream(filters: Array, rounded: Rounded, channels: range) -> Array:
    """The words for some of these int8 filters, which are [channel, place]."""
    seconds = np.minimum(np.arange(channels.start, channels.stop, 2) + 1, channels.stop - 1)
    pairs = np.stack([np.maximum(seconds - 1, channels.start), seconds], 1)
    weights = layout.words(layout.padded(filters, 2)[pairs].swapaxes(1, 2), "i1")
    parts = [rounded.biases[pairs].reshape(len(pairs), -1), weights]
    if rounded.rounding.is_shared:
        return np.concatenate([rounded.constants[channels.start], np.hstack(parts).ravel()])
    return np.hstack([*parts, rounded.constants[pairs].reshape(len(pairs), -1)]).ravel()
