"""Integer LSTMs, whose gates are dense layers with int16 outputs."""

from dataclasses import dataclass

import numpy as np

from mcusplit.compiler.kernels import arguments as takes
from mcusplit.compiler.kernels.arguments import Scratch
from mcusplit.compiler.kernels.declaration import Kernel, Terms
from mcusplit.compiler.kernels.families.dsp_wide.dot import (
    DotShape,
    WideDotRoutine,
    dot_stream,
    summed_work,
)
from mcusplit.compiler.kernels.families.dsp_wide.rounding import largest_int16_sums, rounded
from mcusplit.compiler.kernels.families.portable.recurrent import GATES, LstmCells
from mcusplit.compiler.kernels.step import Arguments, Call
from mcusplit.compiler.kernels.structs import plain_number
from mcusplit.ir.graph import INT16, Array
from mcusplit.ir.ops.recurrent import Lstm, Projection
from mcusplit.ir.ops.transcendental import SIGMOID_TABLE


@dataclass(frozen=True)
class Gates:
    """mcs_gates_t"""

    routine: WideDotRoutine | None
    gate_bytes: int = plain_number()


@dataclass(frozen=True)
class LstmWide(Kernel):
    cells: LstmCells
    from_input: Gates
    from_hidden: Gates

    name = "lstm_wide"
    parameters = (
        takes.output(),
        takes.source(),
        takes.state("hidden"),
        takes.state("cells"),
        takes.constant("input_stream"),
        takes.constant("hidden_stream"),
        takes.constant("sigmoid"),
        takes.scratch(),
    )

    def work(self, rows: int) -> Terms:
        projections = ((x.routine, GATES * rows) for x in (self.from_input, self.from_hidden))
        return summed_work(*projections) | {
            "calls": 1,
            "routine_calls": 0,
            "rows": rows,
            "outputs": rows * self.cells.units,
            "staged": rows * self.cells.depth,
        }


def _gates(projection: Projection, units: int) -> tuple[Gates, Array] | None:
    found = rounded(projection.finish, largest_int16_sums(projection.weights), INT16)
    if found is None:
        return None
    found = found.shared_by(units)
    streams = [
        dot_stream(projection.weights, found, range(gate * units, (gate + 1) * units))
        for gate in range(GATES)
    ]
    routine = DotShape(projection.weights.shape[1], units, found.rounding).routine(1)
    return Gates(routine, streams[0].nbytes), np.concatenate(streams)


def lstm_call(lstm: Lstm) -> Call | None:
    (source, hidden, cell), cells = lstm.sources, LstmCells.of(lstm)
    from_input, from_hidden = (_gates(x, cells.units) for x in (lstm.from_input, lstm.from_hidden))
    if from_input is None or from_hidden is None:
        return None
    staged_words = -(-max(cells.depth, cells.units) // 2)
    arguments: Arguments = {
        "output": lstm.output,
        "input": source,
        "hidden": hidden,
        "cells": cell,
        "input_stream": from_input[1],
        "hidden_stream": from_hidden[1],
        "sigmoid": SIGMOID_TABLE,
        "scratch": Scratch(
            2 * (GATES + 1) * cells.units + 2 * (cells.units % 2) + 4 * staged_words
        ),
    }
    kernel = LstmWide(cells, from_input[0], from_hidden[0])
    return Call(kernel, source.shape[0] * source.shape[1], arguments)
