"""The table of supported operators."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from mcusplit.base.errors import UnsupportedError
from mcusplit.ir.graph import (
    BOOL,
    FLOAT32,
    INT8,
    INT16,
    INT32,
    INT64,
    UINT8,
    UINT32,
    DType,
    Graph,
    Layer,
)
from mcusplit.ir.ops import (
    binary,
    candidates,
    composed,
    control,
    convolution,
    features,
    matmul,
    micro_spectrum,
    movement,
    normalization,
    padding,
    pairwise,
    pixels,
    pooling,
    postprocess,
    ranking,
    recurrent,
    reduction,
    repeating,
    resize,
    spectrum,
    suppression,
    unary,
)
from mcusplit.ir.ops.base import Operation, Unsupported, require
from mcusplit.ir.ops.signal import SIGNAL_OPERATORS, NoiseSubtraction
from mcusplit.ir.ops.view import MAX_AXES

TFLM, LITERT, NUMPY, NNOM = "tflite-micro", "litert", "numpy", "nnom-model"


@dataclass(frozen=True)
class Operator:
    interpret: Callable[[Layer], Operation]
    float32: str | None = TFLM
    int8: str | None = TFLM
    int16: str | None = TFLM
    """For each type of data, whose result is the right one; None where it is not supported."""
    plain: tuple[DType, ...] | None = None
    """The other types that TFLM has it for; by default, all but int64."""
    other_judge: str = LITERT

    def judge(self, dtype: DType) -> str | None:
        other = TFLM if self.plain is None or dtype in self.plain else self.other_judge
        return {FLOAT32: self.float32, INT8: self.int8, INT16: self.int16}.get(dtype, other)


def _nesting(
    interpreter: Callable[[Layer, control.Interpreter], Operation],
) -> Callable[[Layer], Operation]:
    return lambda layer: interpreter(layer, interpret)


_WITH_STATE = (recurrent.Lstm, recurrent.Svdf, micro_spectrum.MicroSpectrum, NoiseSubtraction)
_INTEGERS = (INT32, INT64)
_REAL_FUNCTION = Operator(unary.unary, int8=None, int16=None)
_LOGIC = Operator(pairwise.pairwise, None, None, None)
_FLOORING = Operator(pairwise.pairwise, int8=None, int16=None, plain=())

OPERATORS: dict[str, Operator] = {
    "ABS": Operator(unary.unary),
    "ADD": Operator(binary.binary),
    "ADD_N": Operator(_nesting(composed.add_n), int16=None, plain=()),
    "ARG_MAX": Operator(reduction.reduce, int16=NUMPY),
    "ARG_MIN": Operator(reduction.reduce, int16=NUMPY),
    "ASSIGN_VARIABLE": Operator(movement.access_variable),
    "AVERAGE_POOL_2D": Operator(pooling.pool_2d),
    "BATCH_MATMUL": Operator(matmul.batch_matmul),
    "BATCH_TO_SPACE_ND": Operator(padding.batch_to_space, int16=LITERT),
    "BROADCAST_TO": Operator(repeating.broadcast_to, plain=(BOOL, UINT8, *_INTEGERS)),
    "CAST": Operator(unary.cast, plain=(BOOL, INT32, UINT32)),
    "CEIL": _REAL_FUNCTION,
    "CONCATENATION": Operator(movement.concatenation),
    "CONV_2D": Operator(convolution.conv_2d),
    "COS": _REAL_FUNCTION,
    "CUMSUM": Operator(_nesting(composed.cumulative_sum), int16=None, plain=()),
    "DEPTHWISE_CONV_2D": Operator(convolution.depthwise_conv_2d),
    "DEPTH_TO_SPACE": Operator(movement.depth_to_space, int16=NUMPY),
    "DEQUANTIZE": Operator(unary.dequantize, float32=None),
    "DIV": Operator(binary.binary, int16=None),
    "DYNAMIC_UPDATE_SLICE": Operator(repeating.update_slice, plain=_INTEGERS),
    "ELU": Operator(unary.unary, int16=None),
    "EMBEDDING_LOOKUP": Operator(_nesting(composed.embedding_lookup), int16=None),
    "EQUAL": Operator(pairwise.pairwise, int16=None, plain=(BOOL, *_INTEGERS)),
    "EXP": Operator(unary.unary, int8=LITERT, int16=None),
    "EXPAND_DIMS": Operator(movement.expand_dims),
    "FILL": Operator(repeating.fill, int16=LITERT, plain=_INTEGERS),
    "FLOOR": _REAL_FUNCTION,
    "FLOOR_DIV": _FLOORING,
    "FLOOR_MOD": _FLOORING,
    "FULLY_CONNECTED": Operator(convolution.fully_connected),
    "GATHER": Operator(movement.gather, int16=LITERT, plain=()),
    "GATHER_ND": Operator(_nesting(composed.gather_nd), int16=LITERT, plain=()),
    "GELU": Operator(unary.unary, LITERT, LITERT, None),
    "GREATER": Operator(pairwise.pairwise, int16=None, plain=_INTEGERS),
    "GREATER_EQUAL": Operator(pairwise.pairwise, int16=None, plain=_INTEGERS),
    "HARD_SWISH": Operator(unary.unary, int16=None),
    "IF": Operator(_nesting(control.choice)),
    "L2_NORMALIZATION": Operator(normalization.normalization, int16=None),
    "L2_POOL_2D": Operator(_nesting(composed.l2_pool), int8=None, int16=None),
    "LEAKY_RELU": Operator(unary.unary),
    "LESS": Operator(pairwise.pairwise, int16=None, plain=_INTEGERS),
    "LESS_EQUAL": Operator(pairwise.pairwise, int16=None, plain=_INTEGERS),
    "LOG": Operator(unary.unary, int8=LITERT, int16=None),
    "LOGICAL_AND": _LOGIC,
    "LOGICAL_NOT": Operator(unary.logical_not, None, None, None),
    "LOGICAL_OR": _LOGIC,
    "LOGISTIC": Operator(unary.unary),
    "LOG_SOFTMAX": Operator(normalization.normalization, int16=None),
    "LOOP": Operator(_nesting(control.loop)),
    "MAXIMUM": Operator(binary.binary, plain=_INTEGERS),
    "MAX_POOL_2D": Operator(pooling.pool_2d),
    "MEAN": Operator(reduction.reduce),
    "MINIMUM": Operator(binary.binary, plain=_INTEGERS),
    "MIRROR_PAD": Operator(padding.mirror_pad, int16=LITERT),
    "MUL": Operator(binary.binary),
    "NEG": Operator(unary.unary, int8=NUMPY, int16=None),
    "NOT_EQUAL": Operator(pairwise.pairwise, int16=None, plain=(BOOL, *_INTEGERS)),
    "PACK": Operator(movement.pack),
    "PAD": Operator(padding.pad),
    "PADV2": Operator(padding.pad),
    "POW": Operator(pairwise.pairwise, LITERT, None, None),
    "PRELU": Operator(binary.binary),
    "QUANTIZE": Operator(unary.quantize),
    "READ_VARIABLE": Operator(movement.access_variable),
    "REDUCE_ALL": Operator(reduction.reduce, None, None, None),
    "REDUCE_ANY": Operator(reduction.reduce, None, None, None, plain=()),
    "REDUCE_MAX": Operator(reduction.reduce, int16=LITERT),
    "REDUCE_MIN": Operator(reduction.reduce, int16=LITERT),
    "REDUCE_PROD": Operator(reduction.reduce, LITERT, None, None),
    "RELU": Operator(unary.unary),
    "RELU6": Operator(unary.unary),
    "RESHAPE": Operator(movement.reshape),
    "RESIZE_BILINEAR": Operator(resize.resize, int16=None),
    "RESIZE_NEAREST_NEIGHBOR": Operator(resize.resize),
    "REVERSE_V2": Operator(repeating.reverse, plain=(BOOL, UINT8, *_INTEGERS)),
    "ROUND": _REAL_FUNCTION,
    "RSQRT": Operator(unary.unary, int16=None),
    "SELECT": Operator(pairwise.select, LITERT, LITERT, LITERT, plain=()),
    "SELECT_V2": Operator(pairwise.select, plain=()),
    "SIGN": Operator(unary.unary, LITERT, None, None),
    "SIN": _REAL_FUNCTION,
    "SLICE": Operator(movement.slice_),
    "SOFTMAX": Operator(normalization.normalization),
    "SPACE_TO_BATCH_ND": Operator(padding.space_to_batch, int16=LITERT),
    "SPACE_TO_DEPTH": Operator(movement.space_to_depth, int16=NUMPY),
    "SPLIT": Operator(movement.split),
    "SPLIT_V": Operator(movement.split_v),
    "SQRT": Operator(unary.unary, int8=LITERT, int16=None),
    "SQUARE": Operator(unary.unary, int8=NUMPY, int16=None),
    "SQUARED_DIFFERENCE": Operator(binary.binary),
    "SQUEEZE": Operator(movement.squeeze),
    "STRIDED_SLICE": Operator(movement.strided_slice),
    "SUB": Operator(binary.binary),
    "SUM": Operator(reduction.reduce),
    "SVDF": Operator(recurrent.svdf, int16=None),
    "TANH": Operator(unary.unary),
    "TILE": Operator(repeating.tile, LITERT, LITERT, NUMPY, plain=()),
    "TOPK_V2": Operator(ranking.top, LITERT, LITERT, LITERT, plain=()),
    "TRANSPOSE": Operator(movement.transpose),
    "TRANSPOSE_CONV": Operator(convolution.transpose_conv),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": Operator(recurrent.lstm),
    "UNPACK": Operator(movement.unpack),
    "ZEROS_LIKE": Operator(repeating.zeros_like, int16=NUMPY, plain=_INTEGERS),
}

FRONT_END_OPERATORS = {
    features.FEATURES: features.features,
    micro_spectrum.MICRO_SPECTRUM: micro_spectrum.micro_spectrum,
    spectrum.SPECTRUM: spectrum.spectrum,
}
OWN_OPERATORS: dict[str, Callable[[Layer], Operation]] = {
    **FRONT_END_OPERATORS,
    candidates.CANDIDATES: candidates.candidates,
    pixels.PIXELS: pixels.pixels,
    suppression.SUPPRESSION: suppression.suppression,
}
TFLM_CUSTOM_OPERATORS = {
    **{name: Operator(each) for name, each in SIGNAL_OPERATORS.items()},
    postprocess.POSTPROCESS: Operator(postprocess.postprocess, TFLM, NUMPY, NUMPY, plain=()),
}
# These go by their own types, and not by a model's.
CUSTOM_OPERATORS = {
    **TFLM_CUSTOM_OPERATORS,
    **{
        name: Operator(each, NUMPY, NUMPY, NUMPY, (), NUMPY) for name, each in OWN_OPERATORS.items()
    },
}

_WAYS_OUT = {
    **dict.fromkeys(
        ("SignalDelay", "SignalFramer", "SignalOverlapAdd", "SignalStacker"),
        "it runs outside loops, on up to 64 frames, with a step no longer than a frame",
    ),
    "CIRCULAR_BUFFER": "it stops some inferences part of the way, and leaves them with no answer",
    "WHILE": "only loops with a fixed number of steps and fixed shapes run. Give mcusplit the Keras model itself, or convert it with a fixed batch size and length",  # noqa: E501
}


def _operator_of(layer: Layer) -> Operator | None:
    if layer.custom_options is None:
        return OPERATORS.get(layer.operator) or CUSTOM_OPERATORS.get(layer.operator)
    return TFLM_CUSTOM_OPERATORS.get(layer.operator)


def interpret(layer: Layer) -> Operation:
    """Checks one layer; raises `Unsupported` if it cannot run."""
    if (operator := _operator_of(layer)) is None:
        way_out = _WAYS_OUT.get(layer.operator)
        if layer.operator.startswith("Flex"):
            way_out = "convert the model without SELECT_TF_OPS"
        raise Unsupported("is not a supported operator" + (f": {way_out}" if way_out else ""))
    data = [
        *layer.inputs[:1],
        *layer.outputs,
        *(t for t in layer.inputs if t and t.dtype not in (np.int32, np.int64)),
    ]
    require(all(t.elements for t in data if t is not None), "has an empty tensor")
    require(
        all(len(t.shape) <= MAX_AXES for t in data if t is not None),
        f"has a tensor of over {MAX_AXES} axes",
    )
    # Scales from a damaged file can overflow; the checks on the results then refuse the layer.
    with np.errstate(all="ignore"):
        operation = operator.interpret(layer)
    require(all(tensor.elements for tensor in operation.sources), "has an empty tensor")
    require(
        not layer.states
        or isinstance(operation, _WITH_STATE)
        or layer.operator.endswith("_VARIABLE"),
        "reads another layer's state",
    )
    if (
        (domain := operation.domain)
        and domain.tensor.data is not None
        and domain.tensor.dtype != FLOAT32
    ):
        require(
            domain.holds(domain.tensor.data),
            f"is not defined for the values of {domain.tensor.name!r}",
        )
    return operation


def pads_with_unset_value(layer: Layer) -> bool:
    """TFLM's SPACE_TO_BATCH_ND pads with whatever its arena held, for every type and zero point."""
    if layer.operator != "SPACE_TO_BATCH_ND":
        return False
    source = layer.inputs[0]
    return source is not None and layer.outputs[0].elements > source.elements


def judge_of(layer: Layer, operation: Operation) -> str:
    """Whose result is the right one for this layer. docs/operators.md explains the exceptions."""
    operator = OPERATORS.get(layer.operator) or CUSTOM_OPERATORS[layer.operator]
    if layer.bodies:
        assert isinstance(operation, control.Nested)
        inner = {judge_of(*each) for body in operation.bodies for each in body.operations.items()}
        return next((judge for judge in (NUMPY, LITERT) if judge in inner), TFLM)
    has_int64 = any(
        t and t.dtype == np.int64 and not t.quantization for t in (*layer.inputs, *layer.outputs)
    )
    if has_int64 and INT64 not in (operator.plain or ()):
        return LITERT
    if pads_with_unset_value(layer):
        return LITERT
    if isinstance(operation, binary.Binary) and operation.overflows_tflm:
        return NUMPY
    return operator.judge(operation.data_type) or NUMPY


def interpret_each(graph: Graph) -> tuple[dict[Layer, Operation], dict[Layer, str]]:
    """The layers that can run, and why the others cannot."""
    operations, problems = {}, {}
    for layer in graph.layers:
        try:
            operations[layer] = interpret(layer)
        except Unsupported as problem:
            problems[layer] = str(problem)
    return operations, problems


def interpret_all(graph: Graph) -> dict[Layer, Operation]:
    """Checks every layer, and reports all that cannot run in one error."""
    operations, problems = interpret_each(graph)
    if problems:
        raise UnsupportedError(describe_unsupported(graph, problems))
    return operations


def describe_unsupported(graph: Graph, problems: Mapping[Layer, str]) -> str:
    return "\n".join(
        [
            f"{graph.name} has layers that mcusplit cannot run:",
            *(f"  {line}" for line in _by_origin(problems)),
            "Replace them in the source model and convert it again as int8 or float32 "
            "(docs/operators.md lists what runs), or cut them off with `mcusplit split`.",
        ]
    )


def _by_origin(problems: Mapping[Layer, str]) -> Iterator[str]:
    """One line for each of the user's own layers, with the first fault of each operator in it."""
    found: dict[str | Layer, dict[str, str]] = {}
    for layer, problem in problems.items():
        found.setdefault(layer.origin or layer, {}).setdefault(layer.operator, problem)
    for origin, faults in found.items():
        (operator, problem), *others = faults.items()
        if isinstance(origin, Layer):
            yield f"{origin.label} {problem}"
        else:
            more = f" (nor can {', '.join(name for name, _ in others)} run)" if others else ""
            yield f"{origin}: its {operator} {problem}{more}"
