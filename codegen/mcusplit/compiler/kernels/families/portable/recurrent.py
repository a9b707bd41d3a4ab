"""Kernels with state."""

from dataclasses import dataclass

from mcusplit.compiler.kernels import arguments as takes
from mcusplit.compiler.kernels.declaration import Kernel, Terms
from mcusplit.compiler.kernels.families.portable.dispatch import calls
from mcusplit.compiler.kernels.step import Arguments, Call
from mcusplit.compiler.kernels.structs import Bounds, Ending, Factor, Operand, ending
from mcusplit.ir.graph import FLOAT32, Array
from mcusplit.ir.ops import recurrent
from mcusplit.ir.ops.base import Clamp
from mcusplit.ir.ops.transcendental import SIGMOID_TABLE

GATES = 4


@dataclass(frozen=True)
class LstmCells:
    """mcs_cells_t"""

    input: Operand
    hidden: Operand
    output: Operand
    depth: int
    units: int
    batches: int
    rows_per_batch: int
    cell_limit: Bounds
    clamp: Bounds
    cell_bits: int
    kept_scaling: Factor
    added_scaling: Factor
    hidden_scaling: Factor

    @staticmethod
    def of(lstm: recurrent.Lstm) -> "LstmCells":
        (source, hidden, _), units = lstm.sources, lstm.output.shape[2]
        return LstmCells(
            input=Operand.of(source),
            hidden=Operand.of(hidden),
            output=Operand.of(lstm.output),
            depth=source.shape[2],
            units=units,
            batches=hidden.elements // units,
            rows_per_batch=1 if lstm.time_major else source.shape[1],
            cell_limit=Bounds.of(lstm.cell_limit),
            clamp=Bounds.of(Clamp.of(lstm.output)),
            cell_bits=lstm.cell_bits,
            kept_scaling=Factor.of(lstm.kept_scaling),
            added_scaling=Factor.of(lstm.added_scaling),
            hidden_scaling=Factor.of(lstm.hidden_scaling),
        )


@dataclass(frozen=True)
class LstmKernel(Kernel):
    cells: LstmCells
    from_input: Ending
    from_hidden: Ending

    name = "lstm"
    parameters = (
        takes.output(),
        takes.source(),
        takes.state("hidden"),
        takes.state("cells"),
        takes.constant("input_weights"),
        takes.constant("hidden_weights"),
        takes.constant("biases", is_optional=True),
        takes.constant("input_scalings", is_optional=True),
        takes.constant("hidden_scalings", is_optional=True),
        takes.constant("sigmoid", is_optional=True),
    )

    def work(self, rows: int) -> Terms:
        outputs = rows * self.cells.units
        products = outputs * (self.cells.depth + self.cells.units)
        return {"calls": 1, "rows": rows, "outputs": outputs, "products": products}


def _gates_last(weights: Array) -> Array:
    return weights.reshape(GATES, -1).T.ravel()


@calls.register
def _(lstm: recurrent.Lstm) -> list[Call]:
    source, hidden, cell = lstm.sources
    units = lstm.output.shape[2]
    from_input, biases, input_scalings = ending(lstm.from_input.finish, units)
    from_hidden, _, hidden_scalings = ending(lstm.from_hidden.finish, units)
    kernel = LstmKernel(LstmCells.of(lstm), from_input, from_hidden)
    arguments: Arguments = {
        "output": lstm.output,
        "input": source,
        "hidden": hidden,
        "cells": cell,
        "input_weights": _gates_last(lstm.from_input.weights),
        "hidden_weights": _gates_last(lstm.from_hidden.weights),
        "biases": biases,
        "input_scalings": input_scalings,
        "hidden_scalings": hidden_scalings,
        "sigmoid": None if source.dtype == FLOAT32 else SIGMOID_TABLE,
    }
    return [Call(kernel, source.shape[0] * source.shape[1], arguments)]


@dataclass(frozen=True)
class SvdfKernel(Kernel):
    input: Operand
    state: Operand
    time_weights: Operand
    output: Operand
    depth: int
    units: int
    rank: int
    memory: int
    features: Ending
    finish: Ending

    name = "svdf"
    parameters = (
        takes.output(),
        takes.source(),
        takes.state("state"),
        takes.constant("feature_weights"),
        takes.constant("time_weights"),
        takes.constant("biases", is_optional=True),
    )

    def work(self, rows: int) -> Terms:
        outputs = rows * self.units
        products = outputs * (self.depth + self.memory) * self.rank
        return {"calls": 1, "rows": rows, "outputs": outputs, "products": products}


@calls.register
def _(svdf: recurrent.Svdf) -> list[Call]:
    source, state = svdf.sources
    (filters, memory), units = svdf.time_weights.shape, svdf.output.shape[1]
    finish, biases, _ = ending(svdf.finish)
    kernel = SvdfKernel(
        input=Operand.of(source),
        state=Operand.of(state),
        time_weights=Operand(state.dtype, is_constant=True),
        output=Operand.of(svdf.output),
        depth=source.shape[1],
        units=units,
        rank=filters // units,
        memory=memory,
        features=ending(svdf.features.finish)[0],
        finish=finish,
    )
    arguments: Arguments = {
        "output": svdf.output,
        "input": source,
        "state": state,
        "feature_weights": svdf.features.weights,
        "time_weights": svdf.time_weights,
        "biases": biases,
    }
    return [Call(kernel, source.shape[0], arguments)]


KERNELS = (LstmKernel, SvdfKernel)
