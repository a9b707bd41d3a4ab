import numpy as np
import pytest

import mcusplit
from mcusplit.frontends import load_model
from mcusplit.graph import INT8, split
from mcusplit.ops import Reference
from mcusplit.verification import seeded_samples
from mcusplit.verification.expected import expected_values, run_wheel
from mcusplit.verification.samples import load_samples
from support.builder import Builder, quantization, residual_network
from support.cases import INT8_SWEEPS
from support.checks import assert_reference_equals_wheel, wheel_values
from support.environment import MLPERF, shared_model

pytestmark = pytest.mark.usefixtures("wheel")


@pytest.mark.parametrize("name", MLPERF)
def test_every_tensor_of_a_real_model_equals_the_wheel(name):
    assert_reference_equals_wheel(shared_model(name))


@pytest.mark.parametrize("sweep", INT8_SWEEPS)
def test_operators_equal_the_wheel(sweep, tmp_path):
    net = Builder(seed=1)
    for _ in range(6):
        sweep(net)
    assert_reference_equals_wheel(net.save(tmp_path))


@pytest.mark.parametrize("scale_count", [1, 2])
def test_dense_forms_its_multiplier_in_the_wheels_precision(scale_count, tmp_path):
    """A float32 product of the scales changes about one output in 100,000."""
    net = Builder(seed=2)
    source = net.input(4000, 16)
    for _ in range(60):
        net.dense(source, 2, per_channel=scale_count > 1, gain=2)
    assert_reference_equals_wheel(net.save(tmp_path))


def test_dense_with_rows_100_times_apart(tmp_path):
    net = Builder()
    rows = np.array([[1], [100], [1], [100]])
    real = net.random.uniform(-1, 1, (4, 16)) * rows / 100
    for scales in (rows.ravel() / 12700, np.array([1 / 127])):
        weights = net.constant(np.round(real / scales[:, None]), INT8, quantization(scales))
        net.layer(
            "FULLY_CONNECTED",
            [net.input(1, 16), weights, None],
            net.activation((1, 4), 2),
            "FullyConnectedOptions",
        )
    assert_reference_equals_wheel(net.save(tmp_path))


@pytest.mark.parametrize("name", ["resnet", "kws"])
def test_any_cut_equals_the_whole(name):
    graph = load_model(shared_model(name)).graph
    (sample,) = seeded_samples(graph.inputs, 1)
    (whole,) = wheel_values(
        shared_model(name), {t.name for t in graph.tensors() if t.is_activation}, 1
    )
    for cut in range(len(graph.layers) - 1):
        values = dict(sample)
        for group in split(graph, [cut]):
            computed = Reference(group).run({tensor: values[tensor] for tensor in group.inputs})
            for tensor in group.outputs:
                values[tensor] = computed[tensor]
                np.testing.assert_array_equal(values[tensor], whole[tensor.name])


def test_written_groups_run_in_the_wheel_as_the_whole_does(tmp_path):

    path = residual_network().save(tmp_path)
    plan = mcusplit.generate(path, ["host"], tmp_path / "out", split_at=[1, 4])
    (whole,) = wheel_values(path, {t.name for g in plan.groups for t in (*g.inputs, *g.outputs)}, 1)
    for group in plan.groups:
        model = load_model(tmp_path / "out" / "groups" / "tflite" / f"{group.name}.tflite")
        samples = load_samples(
            model.graph.inputs, {t.name: whole[t.name][None] for t in group.inputs}
        )
        with run_wheel(model, model.graph.outputs, samples) as results:
            for tensor, values in next(results).items():
                np.testing.assert_array_equal(values, whole[tensor.name])


def test_numpy_stands_in_when_the_wheel_aborts(tmp_path, caplog):
    """TFLM's softmax aborts where 512 or more classes are equally likely."""
    net = Builder()
    net.softmax(net.input(1, 1000))
    model = load_model(net.save(tmp_path))
    (output,) = model.graph.outputs
    samples = seeded_samples(model.graph.inputs, 2)
    with expected_values(model, [output], samples) as expected:
        assert expected.reference == "numpy"
        assert (list(expected.values)[1][output] == -128).all()
    assert "NumPy reference instead" in caplog.text
