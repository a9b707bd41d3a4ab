"""Chooses a format for every float activation."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from mcusplit.ir.graph import FLOAT32, INT8, INT16, DType, Layer, Tensor
from mcusplit.ir.ops import Operation
from mcusplit.ir.ops.control import Nested
from mcusplit.ir.ops.convolution import Convolution
from mcusplit.ir.ops.movement import Copy, Gather, Reshape
from mcusplit.ir.ops.normalization import Normalization
from mcusplit.ir.ops.pairwise import Select
from mcusplit.ir.ops.pooling import Pool
from mcusplit.ir.ops.recurrent import Lstm
from mcusplit.ir.ops.repeating import Update
from mcusplit.ir.ops.resize import Resize
from mcusplit.model.quantization.formats import Format, Range, covering, finite_range, fixed_output
from mcusplit.model.quantization.trained import Trained

# TFLM's softmax takes no scale below 2^-26, and an untrained network's logits can be that small.
SMALLEST_LOGIT_RANGE = 255 * 2.0**-24
# TFLM adds with 20 spare bits, or 15 in int16, and takes no output scale that is finer than those.
SMALLEST_SUM_SHARES = {INT8: 2.0**-17, INT16: 2.0**-11}
# One bit in sixteen goes to values that calibration did not see.
INT16_HEADROOM = 2
_SOFTMAXES = ("SOFTMAX", "LOG_SOFTMAX")
_COMPARING = ("MAXIMUM", "MINIMUM", "REDUCE_MAX", "REDUCE_MIN", "RELU6")
_LOOKING_UP = ("EMBEDDING_LOOKUP", "GATHER_ND")


class NeedsCalibration(Exception):
    """Training did not give this tensor a scale."""

    def __init__(self, tensor: Tensor) -> None:
        super().__init__(tensor.name)
        self.tensor = tensor


def _copies(layer: Layer, operation: Operation) -> bool:
    return isinstance(operation, Copy | Gather | Select | Update) or layer.operator in _LOOKING_UP


def sharing_a_scale(layer: Layer, operation: Operation) -> list[Tensor]:
    """The layer's tensors whose stored values it copies or compares."""
    if isinstance(operation, Lstm):
        return [operation.sources[1], operation.output]
    is_moved = _copies(layer, operation) or isinstance(operation, Pool | Reshape | Resize)
    if is_moved or layer.operator in _COMPARING:
        return [t for t in (*layer.inputs, *layer.outputs) if t and t.dtype == FLOAT32]
    return []


def scale_classes(
    tensors: Iterable[Tensor], operations: Mapping[Layer, Operation], trained: Trained
) -> list[list[Tensor]]:
    """The float variables in run order, gathered where they must share a format."""
    from networkx.utils import UnionFind

    variables = [t for t in tensors if t.dtype == FLOAT32 and t.data is None]
    ties = UnionFind(variables)
    for layer, operation in operations.items():
        if layer not in trained.roundings:
            ties.union(*(t for t in sharing_a_scale(layer, operation) if t.data is None))
        for pair in operation.copies() if layer.bodies and isinstance(operation, Nested) else ():
            ties.union(*(t for t in pair if t.dtype == FLOAT32 and t.data is None))
    for layer, first in _repeats(operations) if not trained.formats else ():
        ties.union(operations[first].sources[0], operations[layer].sources[0])
        ties.union(first.outputs[0], layer.outputs[0])
    given = {ties[tensor]: format for tensor, format in trained.formats.items()}
    for layer in (layer for layer, may_share in trained.roundings.items() if may_share):
        sides = [ties[tensor] for tensor in (*layer.activations, *layer.outputs)]
        found = {given[side] for side in sides if side in given}
        if len(found) == 1:
            ties.union(*sides)
            given[ties[sides[0]]] = found.pop()
    classes: dict[Tensor, list[Tensor]] = {}
    for tensor in variables:
        classes.setdefault(ties[tensor], []).append(tensor)
    return list(classes.values())


def choose_formats(
    operations: Mapping[Layer, Operation],
    classes: list[list[Tensor]],
    trained: Trained,
    ranges: Mapping[Tensor, Range],
    wide: Collection[Tensor],
) -> dict[Tensor, Format]:
    """`wide` holds whole classes, which become int16."""
    seen = {tensor: [bounds] for tensor, bounds in ranges.items()}
    fixed = {}
    for layer, operation in operations.items():
        dtype = INT16 if any(tensor in wide for tensor in layer.outputs) else INT8
        tied = sharing_a_scale(layer, operation)
        variable = next((tensor for tensor in tied if tensor.data is None), None)
        if _copies(layer, operation) and variable:
            constants = [finite_range(t.data) for t in tied if t.data is not None]
            if variable in seen or not any(t.is_activation for t in tied[:-1]):
                seen.setdefault(variable, []).extend(constants)
        if isinstance(operation, Normalization) and layer.operator in _SOFTMAXES:
            least = SMALLEST_LOGIT_RANGE / (operation.beta or 1)
            logits = seen.get(operation.sources[0], [])
            if any(0 < high - low < least for low, high in logits):
                logits.append((0, least))
        if layer.operator in ("ADD", "SUB") and (sums := seen.get(operation.output, [])):
            is_wide = any(tensor in wide for tensor in (*operation.sources, operation.output))
            _leave_room_for_terms(sums, operation, seen, INT16 if is_wide else INT8)
        if format := fixed_output(layer.operator, dtype):
            fixed[operation.output] = format
    formats: dict[Tensor, Format] = {}
    for members in classes:
        bounds = [each for tensor in members for each in seen.get(tensor, [])]
        required = {fixed[tensor] for tensor in members if tensor in fixed}
        chosen = next((trained.formats[t] for t in reversed(members) if t in trained.formats), None)
        if not (chosen or required or bounds):
            raise NeedsCalibration(members[0])
        dtype = INT16 if members[0] in wide else INT8
        formats |= dict.fromkeys(members, chosen or _choose(required, bounds, dtype))
    return formats


def _leave_room_for_terms(
    ranges: list[Range], operation: Operation, seen: Mapping[Tensor, list[Range]], dtype: DType
) -> None:
    """Widens the range of a sum whose terms all but cancel."""
    terms = [
        bounds
        for t in operation.sources
        for bounds in (seen.get(t, []) if t.data is None else [finite_range(t.data)])
    ]
    least = SMALLEST_SUM_SHARES[dtype] * max((high - low or 1 for low, high in terms), default=0)
    if all(255 * covering(bounds).scale < least for bounds in ranges):
        ranges.append((0, least))


def _repeats(operations: Mapping[Layer, Operation]) -> list[tuple[Layer, Layer]]:
    """Each step of an unrolled recurrent layer, with the first. Equal scales store its weights once."""
    steps = [
        x
        for x, each in operations.items()
        if isinstance(each, Convolution) and each.output.dtype == FLOAT32
    ]
    uses = Counter(layer.inputs[1] for layer in steps)
    firsts = {layer.inputs[1]: layer for layer in reversed(steps)}
    return [(layer, firsts[layer.inputs[1]]) for layer in steps if uses[layer.inputs[1]] > 2]


def _choose(fixed: set[Format], seen: list[Range], dtype: DType) -> Format:
    if len(fixed) == 1:
        (format,) = fixed
        low, high = format.range
        if all(low <= least and most <= high + format.scale for least, most in seen):
            return format
    lows, highs = zip(*seen, *(format.range for format in fixed), strict=True)
    room = INT16_HEADROOM if dtype == INT16 else 1
    return covering((room * min(lows), room * max(highs)), dtype)
