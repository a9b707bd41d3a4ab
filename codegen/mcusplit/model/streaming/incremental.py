"""Rewrites a model on a sliding window as one that takes a hop of rows, and keeps what stays valid.

For each tensor it computes a top, which padding touches, and a bottom, which new rows or padding do. Rows
between them that a later layer reads wait in a shift register. That starts as after a window of zeros, so
the outputs equal those of `with_window` from the first inference on.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from mcusplit.ir.graph import Graph, Layer, Options, Tensor
from mcusplit.ir.graph.sketch import Sketch
from mcusplit.ir.ops import Reference
from mcusplit.ir.ops.convolution import Convolution
from mcusplit.ir.ops.movement import Reshape
from mcusplit.ir.ops.padding import Pad
from mcusplit.ir.ops.pooling import Pool
from mcusplit.ir.ops.window import VALID, Axis
from mcusplit.model.simplify.joining import rewire, with_distinct_names
from mcusplit.model.streaming.flows import Flows, rows_read


def _resized(shape: tuple[int, ...], axis: int, rows: int) -> tuple[int, ...]:
    return (*shape[:axis], rows, *shape[axis + 1 :])


def _overlap(one: range, other: range) -> range:
    return range(max(one.start, other.start), min(one.stop, other.stop))


def _moved(rows: range, by: int) -> range:
    return range(rows.start + by, rows.stop + by)


def latest_rows(graph: Graph, axis: int, hop: int) -> Tensor:
    (source,) = graph.inputs
    return replace(source, shape=_resized(source.shape, axis, hop), open_axes=())


def with_window(graph: Graph, axis: int, latest: Tensor) -> Graph:
    """The whole model, behind a shift register."""
    (source,), sketch = graph.inputs, Sketch("window", graph.layers[0].number)
    window = sketch.after_earlier(latest, axis, source.shape[axis] - latest.shape[axis])
    layers = (*sketch.layers, *(rewire(layer, {source: window}) for layer in graph.layers))
    return with_distinct_names(replace(graph, layers=layers, inputs=(latest,)))


def incrementally(graph: Graph, flows: Flows, latest: Tensor) -> Graph:
    return with_distinct_names(_Rewriter(graph, flows, latest).rewritten())


def _padding(sliding: Axis) -> tuple[int, int]:
    reach = rows_read(sliding, range(sliding.output_size))
    return sliding.padding, max(reach.stop - sliding.input_size, 0)


class _Rewriter:
    def __init__(self, graph: Graph, flows: Flows, latest: Tensor) -> None:
        self._graph, self._flows, self._latest = graph, flows, latest
        # A reshape or a PAD is done for each of its readers, so that it can merge with them.
        self._views = {
            operation.output: operation
            for layer, operation in flows.operations.items()
            if flows.streams(layer) and isinstance(operation, Reshape | Pad)
        }
        self._needs = defaultdict[Tensor, list[range]](list)
        self._pieces = defaultdict[Tensor, list[tuple[range, Tensor]]](list)
        self._sketch = Sketch("")
        zeros = {t: t.starting_values for t in graph.inputs}
        self._starts = Reference(graph).run(zeros)

    def rewritten(self) -> Graph:
        graph, flows, (source,) = self._graph, self._flows, self._graph.inputs
        for output in (t for t in graph.outputs if t in flows.of):
            self._need(output, self._all_rows(output))
        for layer in reversed(graph.layers):
            for tensor, rows in self._reads(layer):
                self._need(tensor, rows)
        layers: list[Layer] = []
        for index, layer in enumerate(graph.layers):
            self._sketch = Sketch(f"hop_{index}", layer.number)
            if index == 0:
                self._keep(source, self._latest)
            self._write(layer)
            layers += (replace(x, origin=layer.origin) for x in self._sketch.layers)
        return replace(graph, layers=tuple(layers), inputs=(self._latest,))

    def _all_rows(self, tensor: Tensor) -> range:
        return range(tensor.shape[self._flows.of[tensor].axis])

    def _real_rows(self, tensor: Tensor, rows: range) -> range:
        """Without padding, but at least one row."""
        last = len(self._all_rows(tensor)) - 1
        return range(min(max(rows.start, 0), last), min(max(rows.stop, 1), last + 1))

    def _in_source(self, tensor: Tensor, rows: range) -> range:
        view = self._views[tensor]
        before = view.borders[self._flows.of[tensor].axis][0] if isinstance(view, Pad) else 0
        return _moved(rows, -before)

    def _viewed(self, tensor: Tensor) -> Tensor:
        view = self._views[tensor]
        return view.source if isinstance(view, Pad) else view.sources[0]

    def _need(self, tensor: Tensor, rows: range) -> None:
        rows = self._real_rows(tensor, rows)
        if tensor in self._views:
            self._need(self._viewed(tensor), self._in_source(tensor, rows))
        else:
            self._needs[tensor].append(rows)

    def _computed(self, tensor: Tensor) -> list[range]:
        """Its top, if anything reads that, and its bottom."""
        stable, rows = self._flows.of[tensor].stable, self._all_rows(tensor)
        first = min((each.start for each in self._needs[tensor]), default=stable.start)
        return [each for each in (range(first, stable.start), rows[stable.stop :]) if each]

    def _reads(self, layer: Layer) -> list[tuple[Tensor, range]]:
        flows = self._flows
        sources = [tensor for tensor in layer.activations if tensor in flows.of]
        if not flows.streams(layer):
            cut = flows.rows_cut(layer) if sources == [*layer.activations] != [] else None
            return [(tensor, cut or self._all_rows(tensor)) for tensor in sources]
        computed = [] if layer.outputs[0] in self._views else self._computed(layer.outputs[0])
        sliding = flows.slidings.get(layer)
        return [(t, rows_read(sliding, x) if sliding else x) for t in sources for x in computed]

    def _write(self, layer: Layer) -> None:
        flows, sketch = self._flows, self._sketch
        if not flows.streams(layer):
            reads = self._reads(layer)
            parts = {tensor: self._rows(tensor, rows) for tensor, rows in reads}
            if any(part.shape != tensor.shape for tensor, part in parts.items()):
                sketch.rename(parts[reads[0][0]], layer.outputs[0])
            else:
                sketch.layers.append(rewire(layer, parts))
            return
        (output,) = layer.outputs
        if output not in self._views:
            self._compute(layer, output)
        if output in self._graph.outputs:
            sketch.rename(self._rows(output, self._all_rows(output)), output)

    def _compute(self, layer: Layer, output: Tensor) -> None:
        flows, computed = self._flows, self._computed(output)
        operation, sliding = flows.operations[layer], flows.slidings.get(layer)
        if (
            sliding
            and isinstance(operation, Convolution | Pool)
            and sliding.taps * sliding.stride > 1
        ):
            pieces = [self._slid(layer, operation, rows) for rows in computed]
        else:
            # One call for both, as tuned kernels share each weight between neighbouring rows.
            parts = {t: self._joined(t, computed) for t in layer.activations}
            both = self._piece(layer, parts, sum(map(len, computed)), layer.options)
            ends = np.cumsum([0, *map(len, computed)]).tolist()
            pieces = [
                self._part(both, output, range(*ends[i : i + 2])) for i in range(len(computed))
            ]
            self._pieces[output].append((range(0), both))
        self._pieces[output] += zip(computed, pieces, strict=True)
        self._keep(output, pieces[-1])

    def _slid(self, layer: Layer, operation: Convolution | Pool, rows: range) -> Tensor:
        (source,), window = layer.activations, operation.window
        borders = [(0, 0), _padding(window.rows), _padding(window.columns), (0, 0)]
        padded = self._padded(source, rows_read(self._flows.slidings[layer], rows), borders, None)
        options = Options(layer.options.table, {**layer.options.values, "padding": VALID})
        return self._piece(layer, {source: padded}, len(rows), options)

    def _piece(
        self, layer: Layer, parts: dict[Tensor, Tensor], rows: int, options: Options
    ) -> Tensor:
        (output,) = layer.outputs
        piece = self._sketch.like(output, _resized(output.shape, self._flows.of[output].axis, rows))
        self._sketch.layers.append(replace(rewire(layer, parts | {output: piece}), options=options))
        return piece

    def _keep(self, tensor: Tensor, bottom: Tensor) -> None:
        flow, rows = self._flows.of[tensor], self._all_rows(tensor)
        wanted = [_overlap(each, flow.stable) for each in self._needs[tensor]]
        self._pieces[tensor].append((rows[flow.stable.stop :], bottom))
        if kept := range(min((x.start for x in wanted if x), default=len(rows)), flow.stable.stop):
            initial = self._starts[tensor].take(_moved(kept, flow.shift), flow.axis)
            joined = self._sketch.after_earlier(bottom, flow.axis, len(kept), flow.shift, initial)
            self._pieces[tensor].append((rows[kept.start :], joined))

    def _part(self, piece: Tensor, like: Tensor, rows: range) -> Tensor:
        axis = self._flows.of[like].axis
        is_whole = len(rows) == piece.shape[axis]
        return piece if is_whole else self._sketch.part(piece, axis, rows.start, len(rows))

    def _joined(self, tensor: Tensor, runs: list[range]) -> Tensor:
        both = [piece for rows, piece in self._pieces[tensor] if not rows]
        if both and runs == self._computed(tensor):
            return both[0]
        return self._sketch.join([self._rows(tensor, x) for x in runs], self._flows.of[tensor].axis)

    def _rows(self, tensor: Tensor, rows: range) -> Tensor:
        axis, view = self._flows.of[tensor].axis, self._views.get(tensor)
        if isinstance(view, Pad):
            return self._padded(
                view.source, self._in_source(tensor, rows), view.borders, view.value
            )
        if view:
            source = self._rows(view.sources[0], rows)
            return self._sketch.rename(
                source, self._sketch.like(tensor, _resized(tensor.shape, axis, len(rows)))
            )
        parts = []
        while rows:
            holders = (each for each in self._pieces[tensor] if rows.start in each[0])
            held, piece = max(holders, key=lambda each: (each[0].stop, each[0].start))
            taken = _overlap(rows, held)
            parts.append(self._part(piece, tensor, _moved(taken, -held.start)))
            rows = range(taken.stop, rows.stop)
        return self._sketch.join(parts, axis)

    def _padded(
        self, tensor: Tensor, rows: range, borders: list[tuple[int, int]], value: float | None
    ) -> Tensor:
        """`rows` may reach beyond the tensor. They take the place of that axis's borders."""
        sketch, axis, real = (
            self._sketch,
            self._flows.of[tensor].axis,
            self._real_rows(tensor, rows),
        )
        piece, borders = self._rows(tensor, real), list(borders)
        borders[axis] = max(real.start - rows.start, 0), max(rows.stop - real.stop, 0)
        if np.any(borders):
            inputs = [piece, sketch.constant(borders)]
            is_zero = value in (None, tensor.zero_point)
            inputs += (
                []
                if is_zero
                else [replace(sketch.like(tensor, ()), data=np.array(value, tensor.dtype))]
            )
            shape = np.add(piece.shape, np.sum(borders, 1)).tolist()
            piece = sketch.add("PAD" if is_zero else "PADV2", inputs, sketch.like(tensor, shape))
        return self._part(piece, tensor, _moved(rows, borders[axis][0] - real.start))
