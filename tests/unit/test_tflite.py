from pathlib import Path

import numpy as np
import pytest
import tflite

from mcusplit.base.errors import InputError
from mcusplit.ir.graph import Layer
from mcusplit.model.frontends import load_model
from mcusplit.model.frontends.tflite import read_tflite, write_tflite
from support.builder import Builder, residual_network
from support.checks import judged_values
from support.environment import MLPERF, shared_model


@pytest.mark.parametrize("name", MLPERF)
def test_a_rewritten_model_gives_the_same_outputs_in_the_wheel(name, tmp_path, wheel):
    graph = load_model(shared_model(name)).graph
    copy = tmp_path / "copy.tflite"
    copy.write_bytes(write_tflite(graph))
    names = {layer.outputs[0].name for layer in graph.layers[-2:]}
    np.testing.assert_equal(
        judged_values(copy, names, 2), judged_values(shared_model(name), names, 2)
    )


def test_unknown_operators_keep_their_options():
    net = Builder()
    source = net.input(1, 4)
    summed = net.layer(
        "CUMSUM", [source, net.constant(1)], net.like(source, (1, 4)), "CumsumOptions", reverse=True
    )
    net.layers.append(
        Layer(1, "MyOp", (summed, None), (net.like(source, (2, 2)),), custom_options=b"\1\2")
    )
    builtin, custom = read_tflite(write_tflite(net.graph()), Path("net")).layers
    assert (builtin.operator, builtin.options.values) == (
        "CUMSUM",
        {"exclusive": False, "reverse": True},
    )
    assert (custom.operator, custom.custom_options, custom.inputs[1]) == ("MyOp", b"\1\2", None)


def test_constants_are_aligned_for_vector_loads():
    content = write_tflite(residual_network().graph())
    model, start = tflite.Model.GetRootAs(content), np.frombuffer(content, np.uint8).ctypes.data
    offsets = [
        model.Buffers(i).DataAsNumpy().ctypes.data - start for i in range(1, model.BuffersLength())
    ]
    assert {offset % 16 for offset in offsets} == {0}


@pytest.mark.parametrize("cleared_slot", [4, 10], ids=["new field only", "old field only"])
def test_either_operator_code_field_is_enough(cleared_slot):
    graph = residual_network().graph()
    content = bytearray(write_tflite(graph))
    model = tflite.Model.GetRootAs(content)
    for index in range(model.OperatorCodesLength()):
        table = model.OperatorCodes(index)._tab
        if table.Offset(cleared_slot):
            content[table.Pos + table.Offset(cleared_slot)] = 0
    read = read_tflite(bytes(content), Path("net"))
    assert [layer.operator for layer in read.layers] == [layer.operator for layer in graph.layers]


def test_every_truncation_is_refused():
    content = shared_model("kws").read_bytes()
    for length in [*range(0, len(content), 997), *range(len(content) - 12, len(content) - 3)]:
        with pytest.raises(InputError, match=r"truncated|not a TFLite model"):
            read_tflite(content[:length], Path("kws.tflite"))


def test_tensors_with_one_name_get_distinct_ones():
    net = Builder()
    net.add(net.input(1, 4, name="x"), net.input(1, 4, name="x"))
    assert [t.name for t in read_tflite(write_tflite(net.graph()), Path("net")).inputs] == [
        "x",
        "x_1",
    ]
