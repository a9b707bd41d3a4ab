"""Makes integer graphs from one float graph, for any choice of ranges and widths."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from mcusplit.base.errors import InputError
from mcusplit.ir.graph import FLOAT32, INT16, Graph, Layer, Options, Tensor
from mcusplit.ir.ops import interpret_all
from mcusplit.ir.ops.control import with_inner
from mcusplit.ir.ops.recurrent import Lstm
from mcusplit.ir.ops.spectrum import SPECTRUM
from mcusplit.model.quantization.formats import Format, Range
from mcusplit.model.quantization.rewriting import Rewriter, Rounding
from mcusplit.model.quantization.scales import choose_formats, scale_classes
from mcusplit.model.quantization.trained import without_rounding
from mcusplit.model.quantization.wholes import find_wholes
from mcusplit.model.simplify.joining import with_distinct_names


def is_float(graph: Graph) -> bool:
    """Float inputs and outputs around an integer model do not count, nor do a few float layers in one."""
    has_integer_weights = any(t.quantization for layer in graph.layers for t in layer.weights)
    return not has_integer_weights and any(
        t.dtype == FLOAT32 for x in graph.layers for t in x.outputs if x.operator != "DEQUANTIZE"
    )


def require_finite_weights(graph: Graph) -> None:
    for tensor in (t for layer in graph.layers if layer.operator != "PADV2" for t in layer.weights):
        if tensor.data is not None and not np.isfinite(tensor.data).all():
            raise InputError(
                f"The weights {tensor.name!r} hold NaN or infinity. Check the training run."
            )


class Quantizer:
    def __init__(self, graph: Graph) -> None:
        graph, self.trained = without_rounding(graph)
        self.graph = _with_products(graph)
        self.operations = interpret_all(self.graph)
        self.all_operations = with_inner(self.operations)
        self.wholes = find_wholes(self.graph, self.all_operations)
        taken = {layer for whole in self.wholes.values() for layer in whole.region.layers}
        self.plain_operations = {x: op for x, op in self.all_operations.items() if x not in taken}
        unseen = {t for layer in taken - self.wholes.keys() for t in layer.outputs}
        unseen |= _signals(self.graph)
        tensors = (t for each in self.graph.all_graphs() for t in each.tensors() if t not in unseen)
        self.classes = scale_classes(tensors, self.plain_operations, self.trained)
        self.class_of = {tensor: members for members in self.classes for tensor in members}

    def variables(self, layer: Layer) -> list[Tensor]:
        return [t for t in (*layer.activations, *layer.outputs) if t in self.class_of]

    def widened(self, chosen: Collection[Tensor]) -> set[Tensor]:
        """With their classes, and with those that would only be narrowed to be widened again."""
        trained = self.trained.formats
        chosen = [*chosen, *(t for t, format in trained.items() if format.dtype == INT16)]
        wide = {member for tensor in chosen for member in self.class_of[tensor]}
        if trained:  # What lies between trained scales follows its source.
            for layer in self.graph.layers:
                for tensor in layer.outputs if not wide.isdisjoint(layer.activations) else ():
                    members = self.class_of.get(tensor, [])
                    wide.update(members if trained.keys().isdisjoint(members) else ())
        for lstm in (each for each in self.operations.values() if isinstance(each, Lstm)):
            if lstm.sources[0] in wide:  # Its state cannot be converted.
                wide.update(self.class_of[lstm.output])
        staying = {*self.graph.inputs, *self.graph.outputs, *trained, *self.graph.states()}
        for layer in self.graph.all_layers():
            variables = self.variables(layer)
            is_copy = len({id(self.class_of[t]) for t in variables}) == 1
            is_curve = layer not in self.plain_operations
            if wide.isdisjoint(variables) and (is_curve or not is_copy):
                staying.update(variables)
        return wide.union(*(x for x in self.classes if wide and staying.isdisjoint(x)))

    def formats(
        self, ranges: Mapping[Tensor, Range], wide: Collection[Tensor] = ()
    ) -> dict[Tensor, Format]:
        """Every class needs a range or a trained scale, or `NeedsCalibration` is raised."""
        return choose_formats(self.plain_operations, self.classes, self.trained, ranges, wide)

    def build(self, formats: Mapping[Tensor, Format], rounding: Rounding) -> Graph:
        rewriter = Rewriter(formats, rounding, self.plain_operations, self.wholes)
        return with_distinct_names(rewriter.rewritten(self.graph))


def _signals(graph: Graph) -> set[Tensor]:
    """What leads to a SPECTRUM alone stays float, as 8 bits would lose all quiet sound."""
    readers, found = graph.readers(), set[Tensor]()
    leading = {layer for layer in graph.layers if layer.operator == SPECTRUM}
    for layer in reversed(graph.layers if leading else ()):
        leading.update([layer] if layer.outputs and found.issuperset(layer.outputs) else ())
        found.update(
            t
            for t in layer.activations
            if leading.issuperset(readers[t]) and t not in graph.outputs
        )
    return found


def _with_products(graph: Graph) -> Graph:
    layers = (
        replace(x, bodies=tuple(map(_with_products, x.bodies))) if x.bodies else _as_product(x)
        for x in graph.layers
    )
    return replace(graph, layers=tuple(layers))


def _as_product(layer: Layer) -> Layer:
    """MUL has an int8 form in every runtime."""
    source, *others = layer.inputs or (None,)
    if not source or source.dtype != FLOAT32:
        return layer
    if layer.operator == "SQUARE":
        factor = source
    elif layer.operator == "NEG":
        factor = Tensor("minus_one", (), FLOAT32, data=np.array(-1, FLOAT32))
    elif (
        layer.operator == "DIV"
        and others[0]
        and others[0].data is not None
        and others[0].data.all()
    ):
        factor = replace(others[0], data=np.asarray(1 / others[0].data), trained=None)
    else:
        return layer
    return replace(
        layer,
        operator="MUL",
        inputs=(source, factor),
        options=Options("MulOptions", layer.options.values),
    )
