"""The words that options choose from."""

from typing import Literal

BackendName = Literal["native", "tflm", "nnom"]
Optimize = Literal["speed", "ram", "fastest"]
Objective = Literal["latency", "throughput", "balance"]
Wiring = Literal["host", "chain"]
Quantize = Literal["int8", "best", "int16", "minmax"]
State = Literal["keep", "reset"]
ChannelOrder = Literal["rgb", "bgr"]
Interpolation = Literal["nearest", "bilinear", "antialias", "area"]
LibraryForm = Literal["arduino", "platformio", "esp-idf", "cmake", "zephyr", "c"]
LutFormat = Literal["decode", "metadata"]

Loss = Literal["mse", "cross_sigmoid", "cross_softmax"]
Optimizer = Literal["sgd", "adam"]
InputKind = Literal["float", "int"]
TrainingFormat = Literal["npz", "nntrainer"]
ValueKind = Literal[
    "inputs",
    "labels",
    "initial_weights",
    "outputs",
    "input_gradients",
    "weight_gradients",
    "weights",
    "loss",
]
