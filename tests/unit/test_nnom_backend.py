import math

import numpy as np
import pytest

import mcusplit
from mcusplit.cli.demo import MODEL
from mcusplit.ir.graph import FLOAT32
from mcusplit.ir.ops import Reference, nnom
from mcusplit.ir.ops.running import evaluate
from mcusplit.model.frontends import load_model
from mcusplit.model.samples.given import to_stored
from support.backend_models import every_nnom_layer, seeded_inputs
from support.builder import Builder
from support.checks import judged_values
from support.environment import CHECKOUT


def deployed(model, folder, **options):
    mcusplit.generate(model, ["host"], folder / "out", backend="nnom", **options)
    return folder / "out" / "reference.tflite"


def test_the_integer_model_gives_what_nnom_itself_returned(tmp_path):
    graph = load_model(deployed(every_nnom_layer().save(tmp_path), tmp_path)).graph
    reference, recorded = (
        Reference(graph, as_nnom=graph.layers),
        np.load(CHECKOUT / "tests/snapshots/nnom/outputs.npz"),
    )
    for index, sample in enumerate(seeded_inputs(16)):
        values = reference.run({graph.inputs[0]: sample})
        for tensor in graph.outputs:
            np.testing.assert_array_equal(values[tensor], recorded[tensor.name][index])


@pytest.mark.parametrize("seed", range(3))
def test_each_layer_is_within_a_rounding_of_tflm_on_the_same_numbers(seed, tmp_path, wheel):
    path = deployed(every_nnom_layer(seed).save(tmp_path), tmp_path, calibration="random")
    graph = load_model(path).graph
    tensors, samples = {t.name: t for t in graph.tensors() if t.is_activation}, seeded_inputs(3)
    for right in judged_values(path, set(tensors), samples):
        values = {tensors[name]: array for name, array in right.items()}
        for layer in graph.layers:
            ((tensor, ours),) = evaluate(nnom.interpret_as_nnom(layer), values).items()
            assert np.abs(ours.astype(int) - values[tensor]).max() <= 1, layer.label
    for layer in graph.layers[:-3]:
        assert (math.frexp(layer.outputs[0].scale)[0], layer.outputs[0].zero_point) == (0.5, 0)
        if layer.operator in ("ADD", "SUB", "CONCATENATION"):
            assert len({tensor.scale for tensor in layer.inputs}) == 1


def test_the_demo_model_keeps_its_answers(tmp_path):
    source, images = (
        load_model(MODEL).graph,
        np.load(MODEL.with_name("test_images.npz"))["images"] / 255,
    )
    graph = load_model(deployed(MODEL, tmp_path)).graph

    def classes(each, **options):
        reference, (entry,), (scores,) = Reference(each, **options), each.inputs, each.outputs
        return [reference.run({entry: to_stored(entry, x)[0]})[scores].argmax() for x in images]

    assert classes(graph, as_nnom=graph.layers) == classes(source)


def test_what_nnom_lacks_is_refused_with_what_would_work(tmp_path):
    net = Builder()
    net.add(net.conv(net.input(1, 4, 4, 4), 4, groups=2), net.random_constant([4]))
    with pytest.raises(mcusplit.UnsupportedError, match=r"(?s)grouped.*constant.*--backend native"):
        deployed(net.save(tmp_path), tmp_path)
    net = Builder(dtype=FLOAT32)
    net.dense(net.input(1, 4), 2)
    with pytest.raises(mcusplit.UnsupportedError, match="--calibration"):
        deployed(net.save(tmp_path), tmp_path)
