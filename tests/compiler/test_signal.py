"""TFLM's Signal operators and our own front ends, in NumPy and in C."""

import numpy as np
import pytest
from tflite_micro.python.tflite_micro import runtime

import mcusplit
from mcusplit.ir.graph import INT16, UINT32, UINT64
from mcusplit.ir.ops import Reference
from mcusplit.model.frontends import load_model
from mcusplit.model.samples import seeded_samples
from support.builder import Builder
from support.checks import assert_firmware_is_right, assert_reference_is_right
from support.environment import SANITIZED_HOST
from support.signal_models import add_delays, front_ends, plain_input, signal, signal_operators

pytestmark = pytest.mark.usefixtures("wheel")


@pytest.mark.parametrize(("seed", "lengths"), [(0, (16, 32, 512)), (1, (128, 16, 64))])
def test_signal_operators_equal_the_wheel(seed, lengths, tmp_path):
    path = signal_operators(seed, lengths).save(tmp_path)
    assert_reference_is_right(path, 12)
    result = assert_firmware_is_right(path, [SANITIZED_HOST], tmp_path, samples=12, state="keep")
    assert result.devices[0].bit_exact


@pytest.mark.parametrize("seed", range(8))
def test_operators_that_keep_samples_equal_the_wheel_wherever_it_writes(seed, tmp_path):
    add_delays(net := Builder(seed))
    model = load_model(net.save(tmp_path))
    graph, wheel = model.graph, runtime.Interpreter.from_bytes(model.content, arena_size=1 << 18)
    reference, pairs = Reference(graph), {x.outputs[0].name: x.outputs[-1].name for x in net.layers}
    for sample in seeded_samples(graph, 14):
        for place, tensor in enumerate(graph.inputs):
            wheel.set_input(sample[tensor], place)
        wheel.invoke()
        ours = {tensor.name: values for tensor, values in reference.run(sample).items()}
        for place, tensor in enumerate(graph.outputs):
            flag = pairs.get(tensor.name, tensor.name)
            if flag == tensor.name or ours[flag]:
                np.testing.assert_array_equal(ours[tensor.name], wheel.get_output(place))


def test_they_run_natively_and_an_energys_other_bins_do_not_unseat_the_judge(tmp_path):
    net = Builder(3)
    signal(net, "Delay", [plain_input(net, 2, 6)], ((2, 6), INT16), delay_length=8)
    signal(net, "Energy", [plain_input(net, 18)], ((9,), UINT32), start_index=2, end_index=7)
    assert_firmware_is_right(net.save(tmp_path), ["host"], tmp_path, state="keep")


def test_roots_round_as_the_wheels_do_at_every_edge(tmp_path):
    roots = [
        0,
        1,
        2,
        255,
        65535,
        65536,
        2**31,
        2**32 - 1,
        *np.geomspace(3, 2**32 - 2, 90).astype(int),
    ]
    values = np.array(
        [
            min(max(r * r + x, 0), 2**64 - 1)
            for r in map(int, roots)
            for x in (-1, 0, r, r + 1, 2 * r)
        ],
        UINT64,
    )
    net = Builder()
    source = plain_input(net, values.size, dtype=UINT64)
    signal(net, "FilterBankSquareRoot", [source, net.constant(0)], (source.shape, UINT32))
    assert_firmware_is_right(net.save(tmp_path), [SANITIZED_HOST], tmp_path, inputs=values[None])


@pytest.mark.parametrize("seed", range(2))
def test_front_ends_in_c_equal_the_reference_to_the_bit(seed, tmp_path):
    path = front_ends(seed, 14, longest=(128, 512)[seed]).save(tmp_path)
    result = assert_firmware_is_right(path, [SANITIZED_HOST], tmp_path, "numpy", state="keep")
    assert result.devices[0].bit_exact


def test_a_transform_that_cannot_run_is_refused_by_name(tmp_path):
    net = Builder()
    signal(net, "Rfft", [plain_input(net, 20)], ((26,), INT16), T=7, fft_length=24)
    assert "no power of two" in mcusplit.analyze(net.save(tmp_path), ["host"]).problem
