from dataclasses import replace

import numpy as np
import pytest

import mcusplit
from mcusplit.compiler.partition import Goal, place
from mcusplit.ir.graph import Layer, split
from mcusplit.ir.ops import Reference
from mcusplit.model.frontends import load_model
from mcusplit.model.frontends.tflite import write_tflite
from mcusplit.model.samples import seeded_samples
from mcusplit.target.board import load_board
from support.builder import VALID, Builder, residual_network
from support.environment import cli_json, shared_model


def kernels(net, split_at=(), outputs=None):
    graph = net.graph(outputs)
    (device,) = place(graph, [load_board("host")], Goal(), split(graph, split_at)).devices.values()
    return [step.kernel.name for step in device.steps()]


def padded_convolution(borders, value=None):
    net = Builder()
    source = net.input(1, 5, 6, 2)
    filler = [] if value is None else [net.constant(value, source.dtype, source.quantization)]
    padded = net.like(source, source.shape + np.sum(borders, 1))
    net.layer("PADV2" if filler else "PAD", [source, net.constant(borders), *filler], padded)
    net.conv(padded, 3, padding=VALID)
    return net, padded


def test_a_pad_merges_into_the_convolution_after_it():
    net, padded = padded_convolution([(0, 0), (1, 2), (0, 1), (0, 0)])
    assert kernels(net) == ["conv"]
    assert kernels(net, split_at=[0]) == ["copy", "copy", "conv"]
    assert kernels(net, outputs=[padded, *net.graph().outputs]) == ["copy", "copy", "conv"]


def test_other_padding_is_carried_out():
    assert "copy" in kernels(padded_convolution([(0, 0), (1, 1), (1, 1), (0, 2)])[0])
    assert "copy" in kernels(padded_convolution([(0, 0), (1, 1), (1, 1), (0, 0)], value=101)[0])


def test_reshapes_cost_no_code_and_no_memory(tmp_path):
    net = Builder()
    x = net.reshape(net.input(1, 6, 8), 48)
    x = net.layer("EXPAND_DIMS", [x, net.constant(0)], net.like(x, (1, 48)))
    x = net.layer("TRANSPOSE", [x, net.constant([1, 0])], net.like(x, (48, 1)))
    net.layer("SQUEEZE", [x], net.like(x, (48,)), "SqueezeOptions")
    assert kernels(net) == []
    assert mcusplit.analyze(net.save(tmp_path), ["host"]).devices[0].arena_bytes == 48


def test_a_hybrid_model_becomes_float_with_a_notice(caplog, wheel):
    from ai_edge_litert.interpreter import Interpreter

    graph = load_model(shared_model("kws_hybrid")).graph
    assert mcusplit.analyze(shared_model("kws_hybrid"), ["host"]).fits
    assert "runs as float" in caplog.text
    assert {t.dtype.name for t in graph.tensors() if t.elements > 4} == {"float32"}
    # LiteRT quantises activations on the fly, so it agrees only roughly.
    litert = Interpreter(str(shared_model("kws_hybrid")))
    litert.allocate_tensors()
    for sample in seeded_samples(graph):
        litert.set_tensor(litert.get_input_details()[0]["index"], 10 * sample[graph.inputs[0]])
        litert.invoke()
        ours = Reference(graph).run({tensor: 10 * values for tensor, values in sample.items()})
        theirs = litert.get_tensor(litert.get_output_details()[0]["index"])
        np.testing.assert_allclose(ours[graph.outputs[0]], theirs, atol=0.06)


def test_an_old_files_bias_axis_is_ignored(tmp_path):
    net = Builder()
    net.depthwise(net.input(1, 3, 3, 4))
    source, weights, bias = net.layers[0].inputs
    odd = replace(bias, quantization=replace(bias.quantization, axis=3))
    net.layers[0] = replace(net.layers[0], inputs=(source, weights, odd))
    assert mcusplit.analyze(net.save(tmp_path), ["host"]).fits


def test_unknown_operators_and_subgraphs_pass_through_a_split(tmp_path):
    net = residual_network()
    scores = net.layers[-1].outputs[0]
    looped = net.layer(
        "WHILE",
        [scores],
        net.like(scores, (1, 5)),
        "WhileOptions",
        cond_subgraph_index=1,
        body_subgraph_index=2,
    )
    summed = net.layer("DILATE", [looped], net.like(scores, (1, 5)), "DilateOptions")
    net.layers.append(
        Layer(0, "Mine", (summed,), (net.like(scores, (1, 5)),), custom_options=b"\7")
    )
    bodies = (residual_network(1).graph(), residual_network(2).graph())
    (tmp_path / "net.tflite").write_bytes(write_tflite(replace(net.graph(), subgraphs=bodies)))

    layers = cli_json("analyze", tmp_path / "net.tflite")["layers"]
    assert [layer["operator"] for layer in layers if layer["unsupported"]] == [
        "WHILE",
        "DILATE",
        "Mine",
    ]
    assert cli_json("split", tmp_path / "net.tflite", "--split-at", 8, "-o", tmp_path / "out")[
        "split_at"
    ] == [8]
    tail = load_model(tmp_path / "out/groups/tflite/group_1.tflite").graph
    loop, dilate, custom = tail.layers
    assert loop.options.values == {"cond_subgraph_index": 1, "body_subgraph_index": 2}
    assert (dilate.options.table, custom.custom_options) == ("DilateOptions", b"\7")
    originals = load_model(tmp_path / "net.tflite").source.subgraphs
    assert len(originals) == 2
    assert list(map(write_tflite, tail.subgraphs)) == list(map(write_tflite, originals))
    with pytest.raises(mcusplit.InputError, match="no firmware"):
        mcusplit.build(tmp_path / "out")
