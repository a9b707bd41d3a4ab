"""The table of supported operators."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from mcusplit.base.errors import UnsupportedError
from mcusplit.ir.graph import FLOAT32, INT8, INT16, DType, Graph, Layer
from mcusplit.ir.ops import (
    binary,
    convolution,
    matmul,
    movement,
    normalization,
    padding,
    pooling,
    recurrent,
    reduction,
    resize,
    unary,
)
from mcusplit.ir.ops.base import Operation, Unsupported, require

MAX_AXES = 6
TFLM, LITERT, NUMPY, NNOM = "tflite-micro", "litert", "numpy", "nnom-model"


@dataclass(frozen=True)
class Operator:
    interpret: Callable[[Layer], Operation]
    float32: str | None = TFLM
    int8: str | None = TFLM
    int16: str | None = TFLM
    """For each type of data, whose result is the right one; None where it is not supported."""

    def judge(self, dtype: DType) -> str | None:
        return {FLOAT32: self.float32, INT8: self.int8, INT16: self.int16}.get(dtype, TFLM)


OPERATORS: dict[str, Operator] = {
    "ABS": Operator(unary.unary),
    "ADD": Operator(binary.binary),
    "ARG_MAX": Operator(reduction.reduce, int16=NUMPY),
    "ASSIGN_VARIABLE": Operator(movement.access_variable),
    "AVERAGE_POOL_2D": Operator(pooling.pool_2d),
    "BATCH_MATMUL": Operator(matmul.batch_matmul),
    "BATCH_TO_SPACE_ND": Operator(padding.batch_to_space, int16=LITERT),
    "CAST": Operator(unary.cast),
    "CONCATENATION": Operator(movement.concatenation),
    "CONV_2D": Operator(convolution.conv_2d),
    "DEPTHWISE_CONV_2D": Operator(convolution.depthwise_conv_2d),
    "DEPTH_TO_SPACE": Operator(movement.depth_to_space, int16=NUMPY),
    "DEQUANTIZE": Operator(unary.dequantize, float32=None),
    "DIV": Operator(binary.binary, int16=None),
    "ELU": Operator(unary.unary, int16=None),
    "EXP": Operator(unary.unary, int8=LITERT, int16=None),
    "EXPAND_DIMS": Operator(movement.expand_dims),
    "FULLY_CONNECTED": Operator(convolution.fully_connected),
    "GATHER": Operator(movement.gather, int16=LITERT),
    "HARD_SWISH": Operator(unary.unary, int16=None),
    "L2_NORMALIZATION": Operator(normalization.normalization, int16=None),
    "LEAKY_RELU": Operator(unary.unary),
    "LOGISTIC": Operator(unary.unary),
    "LOG_SOFTMAX": Operator(normalization.normalization, int16=None),
    "MAXIMUM": Operator(binary.binary),
    "MAX_POOL_2D": Operator(pooling.pool_2d),
    "MEAN": Operator(reduction.reduce),
    "MINIMUM": Operator(binary.binary),
    "MIRROR_PAD": Operator(padding.mirror_pad, int16=LITERT),
    "MUL": Operator(binary.binary),
    "NEG": Operator(unary.unary, int8=NUMPY, int16=None),
    "PACK": Operator(movement.pack),
    "PAD": Operator(padding.pad),
    "PADV2": Operator(padding.pad),
    "PRELU": Operator(binary.binary),
    "QUANTIZE": Operator(unary.quantize),
    "READ_VARIABLE": Operator(movement.access_variable),
    "REDUCE_MAX": Operator(reduction.reduce, int16=LITERT),
    "RELU": Operator(unary.unary),
    "RELU6": Operator(unary.unary),
    "RESHAPE": Operator(movement.reshape),
    "RESIZE_BILINEAR": Operator(resize.resize, int16=None),
    "RESIZE_NEAREST_NEIGHBOR": Operator(resize.resize),
    "RSQRT": Operator(unary.unary, int16=None),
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
    "TRANSPOSE": Operator(movement.transpose),
    "TRANSPOSE_CONV": Operator(convolution.transpose_conv),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": Operator(recurrent.lstm),
    "UNPACK": Operator(movement.unpack),
}

_FROM_KERAS = "for Embedding, UpSampling or RepeatVector, give mcusplit the Keras model itself"
_WAYS_OUT = {
    "WHILE": "give mcusplit the Keras model itself, or build the recurrent layer with unroll=True",
    "TFLite_Detection_PostProcess": "export the detector without it, and decode boxes in your own code",
    **dict.fromkeys(("SELECT", "TILE"), _FROM_KERAS),
    "GELU": "use swish or ReLU instead",
}


def interpret(layer: Layer) -> Operation:
    """Checks one layer; raises `Unsupported` if it cannot run."""
    if layer.custom_options is not None or layer.operator not in OPERATORS:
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
        operation = OPERATORS[layer.operator].interpret(layer)
    require(all(tensor.elements for tensor in operation.sources), "has an empty tensor")
    require(
        not layer.states
        or isinstance(operation, recurrent.Lstm | recurrent.Svdf)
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
    data = operation.sources[0]
    if any(
        t and t.dtype == np.int64 and not t.quantization for t in (*layer.inputs, *layer.outputs)
    ):
        return LITERT
    if pads_with_unset_value(layer):
        return LITERT
    if isinstance(operation, binary.Binary) and operation.overflows_tflm:
        return NUMPY
    return OPERATORS[layer.operator].judge(data.dtype) or NUMPY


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
            *(f"  {layer.label} {problem}" for layer, problem in problems.items()),
            "Replace them in the source model and convert it again as int8 or float32 "
            "(docs/operators.md lists what runs), or cut them off with `mcusplit split`.",
        ]
    )
