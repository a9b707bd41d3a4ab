import numpy as np
import pytest

import mcusplit
from mcusplit.ir.graph import INT8, INT16, split
from mcusplit.ir.ops import OPERATORS, Reference
from mcusplit.model.frontends import load_model
from mcusplit.model.samples import seeded_samples
from support.builder import Builder, quantization, residual_network
from support.cases import INT8_SWEEPS
from support.checks import assert_reference_is_right, judged_values
from support.environment import MLPERF, shared_model
from support.random_graphs import OPERATOR_SHARES, RUNS_OF_LAYERS, operator_model
from support.random_layers import GENERATORS, add_layer

pytestmark = pytest.mark.usefixtures("wheel")


@pytest.mark.parametrize("name", MLPERF)
def test_every_tensor_of_a_real_model_equals_the_wheel(name):
    assert_reference_is_right(shared_model(name))


@pytest.mark.slow
@pytest.mark.parametrize("sweep", INT8_SWEEPS)
def test_operators_equal_the_wheel(sweep, tmp_path):
    net = Builder(seed=1)
    for _ in range(6):
        sweep(net)
    assert_reference_is_right(net.save(tmp_path))


@pytest.mark.parametrize("scale_count", [1, 2])
def test_dense_forms_its_multiplier_in_the_wheels_precision(scale_count, tmp_path):
    """A float32 product of the scales changes about one output in 100,000."""
    net = Builder(seed=2)
    source = net.input(4000, 16)
    for _ in range(60):
        net.dense(source, 2, per_channel=scale_count > 1, gain=2)
    assert_reference_is_right(net.save(tmp_path))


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
    assert_reference_is_right(net.save(tmp_path))


@pytest.mark.parametrize("name", ["resnet", "kws"])
def test_any_cut_equals_the_whole(name):
    graph = load_model(shared_model(name)).graph
    (sample,) = seeded_samples(graph, 1)
    (whole,) = judged_values(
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
    plan = mcusplit.generate(path, ["host"], tmp_path / "out", split_at=[1, 4]).plan
    (whole,) = judged_values(
        path, {t.name for g in plan.groups for t in (*g.inputs, *g.outputs)}, 1
    )
    for group in plan.groups:
        part = tmp_path / "out" / "groups" / "tflite" / f"{group.name}.tflite"
        inputs = {tensor.name: whole[tensor.name][None] for tensor in group.inputs}
        (result,) = judged_values(part, {tensor.name for tensor in group.outputs}, inputs)
        np.testing.assert_equal(
            result, {tensor.name: whole[tensor.name] for tensor in group.outputs}
        )


@pytest.mark.sweep(per="dtype")
@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "share"), OPERATOR_SHARES)
def test_every_operator_equals_its_judge(dtype, share, tmp_path):
    path, judges = operator_model(dtype, share, seed=8, count=15, folder=tmp_path)
    assert_reference_is_right(path, 5, judges)


def test_every_operator_has_a_generator():
    """Those on booleans alone follow the comparisons."""
    numeric = {name for name, x in OPERATORS.items() if x.float32 or x.int8 or x.int16}
    assert set(GENERATORS) == {*numeric, *RUNS_OF_LAYERS}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("operator", "dtype", "shape", "count"),
    [
        *(
            (name, INT16, (4000,), 12)
            for name in ("ABS", "LEAKY_RELU", "PRELU", "QUANTIZE", "RELU", "SUB")
        ),
        ("DIV", INT8, (4000,), 30),
        ("SVDF", INT8, (4000, 4), 100),
    ],
)
def test_scales_are_combined_in_the_wheels_precision(operator, dtype, shape, count, tmp_path):
    """Float32 in place of double changes very few outputs, so this takes many."""
    net = Builder(3, dtype)
    for _ in range(count):
        add_layer(net, operator, net.input(*shape))
    assert_reference_is_right(net.save(tmp_path), 5)


def test_tables_at_scales_where_the_precision_shows(tmp_path):
    net = Builder()
    for operator, zero_point, source_scale, output_scale in [
        ("HARD_SWISH", 0, 0.07765916, 0.06993914),
        ("HARD_SWISH", 0, 0.017798232, 0.012878143),
        ("RSQRT", -128, 0.06575362, 0.0056925737),
        ("RSQRT", -128, 0.038954034, 0.0035455865),
        ("ELU", 0, 0.053891294, 0.037697747),
        ("ELU", 0, 0.010349749, 0.009343533),
    ]:
        net.inputs.append(net.tensor((4000,), INT8, quantization(source_scale, zero_point)))
        net.layer(operator, net.inputs[-1:], net.tensor((4000,), INT8, quantization(output_scale)))
    assert_reference_is_right(net.save(tmp_path), 1)
