"""Picks the kernels for each layer of a group."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from mcusplit.compiler.kernels.compressed import lut_of
from mcusplit.compiler.kernels.effort import USUAL, Allowance, Allowances, Effort
from mcusplit.compiler.kernels.families import portable
from mcusplit.compiler.kernels.families.portable import elementwise, movement, pooling, reduction
from mcusplit.compiler.kernels.family import Family
from mcusplit.compiler.kernels.layout import is_int8_convolution
from mcusplit.compiler.kernels.merging import find_merges
from mcusplit.compiler.kernels.nesting import nested_actions
from mcusplit.compiler.kernels.rows import RowForm
from mcusplit.compiler.kernels.shifting import Shifter
from mcusplit.compiler.kernels.step import Action, Alias, Call, Step
from mcusplit.compiler.kernels.walk import in_rows
from mcusplit.ir.graph import Graph, Layer, Tensor
from mcusplit.ir.ops import Operation
from mcusplit.ir.ops.control import Body, Nested
from mcusplit.ir.ops.convolution import Convolution
from mcusplit.ir.ops.movement import Move, Reshape
from mcusplit.ir.ops.pooling import Pool
from mcusplit.ir.ops.reduction import Reduce
from mcusplit.ir.ops.view import View
from mcusplit.ir.ops.window import Axis, Window

# Their second input is their weights. A matrix product with a constant is a convolution too.
TUNED_OPERATORS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV")
# Tiles of two, three and four pixels all fill a row of a multiple of this.
TILE_MULTIPLE = 12
# The application gets its turn only between rows.
MAX_JOINED_PRODUCTS = 1 << 19


class Lowering:
    """Lowers any group of one graph. Each layer's work is done once, however many are tried."""

    def __init__(self, graph: Graph, operations: Mapping[Layer, Operation], family: Family) -> None:
        self._allowances = Allowances(graph)
        self._operations = operations
        self._families, self._is_tuned = family.chain, family.is_tuned
        self._lowered: dict[tuple[Operation, Allowance | None], list[Action]] = {}
        self._origins: dict[Step, tuple[Operation, Allowance | None]] = {}
        self._row_forms: dict[Step, RowForm | None] = {}
        self._merges = find_merges(graph, operations)
        self._shifter = Shifter(graph, operations)

    def merged(self) -> Iterator[tuple[Layer, Layer]]:
        """The first and last of each set of layers that run as one where no cut parts them."""
        return ((merge.replaced[0], layer) for layer, merge in self._merges.items())

    def actions(self, layers: Sequence[Layer], effort: Effort = USUAL) -> list[Action]:
        members = set(layers)
        merges = {
            x: self._merges[x]
            for x in layers
            if x in self._merges and members.issuperset(self._merges[x].replaced)
        }
        replaced = {layer for merge in merges.values() for layer in merge.replaced}
        actions = []
        for layer in layers:
            if layer not in replaced:
                operation = merges[layer].operation if layer in merges else self._operations[layer]
                key = operation, self._allowances.of(layer, effort)
                if key not in self._lowered:
                    self._lowered[key] = (
                        self._lower_nested(layer, operation, effort)
                        if isinstance(operation, Nested)
                        else self._lower(layer, *key)
                    )
                actions += self._lowered[key]
        return self._shifter.in_place(actions, members)

    def row_form(self, step: Step) -> RowForm | None:
        """How the step runs a row at a time among others, if it can."""
        if step not in self._row_forms:
            in_loop = self._in_loop(step, *self._origins.get(step, (None, None)))
            self._row_forms[step] = RowForm.of(in_loop) if in_loop else None
        return self._row_forms[step]

    def _in_loop(
        self, step: Step, operation: Operation | None, allowance: Allowance | None
    ) -> Step | None:
        if isinstance(operation, Reduce):
            call = reduction.row_call(operation)
            return call.for_layer(step.layer) if call else None
        if isinstance(operation, Convolution | Pool) and (
            call := self._window_call(step.layer, operation, allowance)
        ):
            return call.for_layer(step.layer)
        if isinstance(step.kernel, movement.CopyKernel):  # Rows apart need not start at a word.
            step = replace(step, kernel=replace(step.kernel, run_words=0))
        return in_rows(step)

    def _window_call(
        self, layer: Layer, operation: Convolution | Pool, allowance: Allowance | None
    ) -> Call | None:
        """None where the usual call serves."""
        own = allowance.in_loop().for_calls_of(1) if allowance else None
        is_line = operation.window.rows.is_trivial and not operation.window.columns.is_trivial
        upright = operation.turned() if is_line else operation
        call = pooling.accumulating_call(upright) if isinstance(upright, Pool) else None
        if not call and upright.window.columns.is_trivial and not upright.window.rows.is_trivial:
            return self._calls(layer, upright, own)[0]
        if isinstance(operation, Convolution) and self._is_tuned:
            return self._calls(layer, operation, own)[0]
        return call

    def _joined(self, conv: Convolution) -> Convolution | None:
        """Where each pixel stands alone, several rows can run as one, and few tiles are left short."""
        window = conv.window
        axes = (window.rows, window.columns)
        is_pointwise = all(axis == Axis(axis.output_size, axis.output_size) for axis in axes)
        width, rows = window.columns.output_size, window.output_rows
        if (
            not (self._is_tuned and is_pointwise and is_int8_convolution(conv))
            or width % TILE_MULTIPLE == 0
        ):
            return None
        most = min(rows, MAX_JOINED_PRODUCTS * rows // conv.macs)
        count = max((each for each in range(2, most + 1) if rows % each == 0), default=0)
        if not count:
            return None
        rows, width = rows // count, width * count
        return replace(conv, window=Window(1, Axis(rows, rows), Axis(width, width)))

    def _calls(self, layer: Layer, operation: Operation, allowance: Allowance | None) -> list[Call]:
        offers = (family.offer(operation, allowance) for family in self._families)
        if isinstance(operation, Convolution):
            if layer.operator not in TUNED_OPERATORS:
                return portable.calls(operation)
            bits = weights.index_bits if (weights := layer.inputs[1]) else 0
            if bits and (lut := lut_of(operation, bits)):
                offers = (
                    family.compressed_call(operation, lut, allowance) for family in self._families
                )
        call = next(filter(None, offers), None)
        return [call] if call else portable.calls(operation)

    def _lower_nested(self, layer: Layer, operation: Nested, effort: Effort) -> list[Action]:
        def lower(body: Body) -> list[Action]:
            inner = body.graph.layers if layer.number in effort.lavish_layers else ()
            own = replace(effort, lavish_layers=frozenset()).lavish_for(inner)
            lowering = Lowering(body.graph, body.operations, self._families[0])
            return lowering.actions(body.graph.layers, own)

        actions = nested_actions(layer, operation, lower)
        self._row_forms |= {action: None for action in actions if isinstance(action, Step)}
        return actions

    def _lower(
        self, layer: Layer, operation: Operation, allowance: Allowance | None
    ) -> list[Action]:
        if isinstance(operation, Reshape):
            source, output = operation.sources[0], operation.output
            if source.is_activation:
                return [Alias(layer, source, output)]
            return [
                movement.move_call(Move(View.of(source, output.shape), View.of(output))).for_layer(
                    layer
                )
            ]
        check = elementwise.check_call(operation.domain) if operation.domain else None
        # Tuned kernels share each weight between the pixels of a row.
        is_column = isinstance(operation, Convolution) and operation.window.columns.is_trivial
        wide = operation.turned() if isinstance(operation, Convolution) and is_column else operation
        wide = (self._joined(wide) if isinstance(wide, Convolution) else None) or wide
        rows = wide.window.output_rows if isinstance(wide, Convolution) else 0
        own = allowance.for_calls_of(rows) if allowance else None
        steps = [call.for_layer(layer) for call in self._calls(layer, wide, own)]
        self._origins |= dict.fromkeys(steps, (operation, allowance))
        return [check.for_layer(layer), *steps] if check else [*steps]


def reset_steps(layers: Sequence[Layer]) -> list[Step]:
    """Give each state its starting values."""
    steps = []
    users = {state: layer for layer in layers for state in layer.states}
    for state, layer in users.items():
        values = state.starting_values
        for axis in range(values.ndim):
            first = values.take([0], axis)
            values = first if (values == first).all() else values
        start = View.of(Tensor("start", values.shape, state.dtype, data=values)).broadcast(
            state.shape
        )
        steps.append(movement.move_call(Move(start, View.of(state))).for_layer(layer))
    return steps
