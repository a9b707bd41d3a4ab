"""Seeded mutations of valid model files. Run as a script, it generates from many of them:

PYTHONPATH=tests python -m support.damage FIRST_SEED COUNT
"""

import logging
import resource
import signal
import struct
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import tflite

import mcusplit
from mcusplit.model.frontends.tflite import write_tflite
from support.builder import Builder
from support.random_graphs import grow_graph

MEMORY_CAP_BYTES = 2 << 30
SECONDS_EACH = 20
INTEGERS = [-(2**31), -2, -1, 0, 1, 2, 3, 7, 255, 4096, 65536, 2**24, 2**31 - 1]
FLOATS = [0.0, -1.0, float("nan"), float("inf"), 1e-44, 1e-20, 1e20, 3e38]


def _fields(content):
    """Where the numbers that matter are: (offset, struct format) for each kind of damage."""
    start = np.frombuffer(content, np.uint8).ctypes.data
    model = tflite.Model.GetRootAs(content)
    graph = model.Subgraphs(0)

    def places(vector, form):
        if not isinstance(vector, np.ndarray):
            return []
        size = struct.calcsize(form)
        return [
            (vector.ctypes.data - start + at, form)
            for at in range(0, min(vector.nbytes, 8 * size) - size + 1, size)
        ]

    def scalars(table):
        slots = range(
            4,
            struct.unpack_from(
                "<H", content, table.Pos - struct.unpack_from("<i", content, table.Pos)[0]
            )[0],
            2,
        )
        return [
            (table.Pos + table.Offset(slot), "<i" if table.Offset(slot) % 4 == 0 else "<b")
            for slot in slots
            if table.Offset(slot)
        ]

    kinds = {
        name: []
        for name in ("indices", "shapes", "scales", "zero points", "constants", "options", "tables")
    }
    kinds["indices"] += places(graph.InputsAsNumpy(), "<i") + places(graph.OutputsAsNumpy(), "<i")
    for operator in map(graph.Operators, range(graph.OperatorsLength())):
        kinds["indices"] += places(operator.InputsAsNumpy(), "<i") + places(
            operator.OutputsAsNumpy(), "<i"
        )
        kinds["tables"] += scalars(operator._tab)
        if operator.BuiltinOptions():
            kinds["options"] += scalars(operator.BuiltinOptions())
    for tensor in map(graph.Tensors, range(graph.TensorsLength())):
        kinds["shapes"] += places(tensor.ShapeAsNumpy(), "<i")
        kinds["tables"] += scalars(tensor._tab)
        if tensor.Type() == tflite.TensorType.INT32:
            kinds["constants"] += places(model.Buffers(tensor.Buffer()).DataAsNumpy(), "<i")
        if quantization := tensor.Quantization():
            kinds["scales"] += places(quantization.ScaleAsNumpy(), "<f")[:2]
            kinds["zero points"] += places(quantization.ZeroPointAsNumpy(), "<q")[:2]
    kinds["operators"] = [
        at
        for code in map(model.OperatorCodes, range(model.OperatorCodesLength()))
        for at in scalars(code._tab)
    ]
    return [found for found in kinds.values() if found]


def damaged_model(seed):
    net = Builder()
    grow_graph(net, seed // 5)
    original = write_tflite(net.graph())
    content, kinds = bytearray(original), _fields(original)
    net.random = np.random.default_rng(seed)
    for _ in range(net.pick(1, 1, 1, 2, 4)):
        offset, form = net.pick(*net.pick(*kinds))
        if net.random.random() < 0.1:
            content[net.random.integers(len(content))] ^= 1 << int(net.random.integers(8))
        elif form == "<f":
            struct.pack_into(form, content, offset, net.pick(*FLOATS))
        else:
            value = net.pick(
                net.pick(*INTEGERS), int(net.random.integers(30)), int(net.random.integers(128))
            )
            struct.pack_into(form, content, offset, value % 128 if form == "<b" else value)
    return bytes(content)


def is_accepted(seed, folder):
    """Anything but a project or an InputError is a fault, and raises."""
    path = folder / f"damaged_{seed}.tflite"
    path.write_bytes(damaged_model(seed))
    try:
        mcusplit.analyze(path)
        mcusplit.generate(path, ["qemu-m4" if seed % 2 else "host"], folder / "out", state="keep")
    except mcusplit.InputError:
        return False
    return True


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP_BYTES, MEMORY_CAP_BYTES))
    warnings.simplefilter("error", RuntimeWarning)
    logging.disable()
    first_seed, count = map(int, sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        for each in range(first_seed, first_seed + count):
            signal.alarm(SECONDS_EACH)  # A hang ends the process.
            print(each, end=" ", flush=True)
            print("accepted" if is_accepted(each, Path(scratch)) else "refused")
