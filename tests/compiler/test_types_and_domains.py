import numpy as np
import pytest

import mcusplit
from mcusplit.device.link import connect
from mcusplit.ir.graph import FLOAT32, INT8, INT32, INT64
from mcusplit.target.plan import read_plan
from support.builder import Builder
from support.checks import assert_firmware_is_right
from support.damage import damaged_model, is_accepted
from support.environment import SANITIZED_HOST, cli, replace_in_file, shared_model
from support.random_layers.reductions import arg_max

pytestmark = pytest.mark.usefixtures("wheel")


@pytest.mark.parametrize("name", ["resnet_float", "kws_hybrid"])
@pytest.mark.slow
def test_real_float_models_whole_and_split(name, tmp_path):
    for split_at in ([], [2, 5]):
        assert_firmware_is_right(
            shared_model(name), [SANITIZED_HOST], tmp_path, split_at=split_at, samples=4
        )


def test_layers_that_tflm_gets_wrong_or_lacks(tmp_path):
    net = Builder()
    source = net.input(4, 64)
    net.layer("DIV", [source, net.input(64)], net.activation((4, 64), 80), "DivOptions")
    arg_max(net, net.layer("NEG", [source], net.activation((4, 64))), "ARG_MAX", INT64)
    net.layer(
        "CAST", [net.layers[-1].outputs[0]], net.tensor(net.layers[-1].outputs[0].shape, FLOAT32)
    )
    net.softmax(net.input(1, 5000))
    assert_firmware_is_right(net.save(tmp_path), [SANITIZED_HOST], tmp_path, "litert+numpy")


def test_a_value_outside_a_domain_gives_an_error_and_no_tensor(tmp_path):
    net = Builder()
    net.inputs = [net.tensor((2,), INT32, name="picks")]
    table = net.random_constant((5, 3))
    net.layer("GATHER", [table, net.inputs[0]], net.like(table, (2, 3)), "GatherOptions")
    net.layer("RSQRT", [net.input(2, zero_point=0, name="x")], net.activation((2,)))
    net.layer(
        "DIV",
        [net.inputs[1], net.input(2, zero_point=3, name="y")],
        net.activation((2,)),
        "DivOptions",
    )
    out = tmp_path / "project"
    assert_firmware_is_right(net.save(tmp_path), [SANITIZED_HOST], tmp_path)

    plan = read_plan(out)
    good = {
        "picks": np.array([0, 4], INT32),
        "x": np.array([0, 9], INT8),
        "y": np.array([2, 4], INT8),
    }
    with connect(out, plan, [None]) as sessions:
        (session,) = sessions.values()
        for name, value in [("picks", 5), ("picks", -1), ("x", -1), ("y", 3)]:
            bad = good | {name: np.full(2, value, good[name].dtype)}
            with pytest.raises(mcusplit.DeviceError, match="the inference failed"):
                session.infer(plan.groups[0], list(bad.values()))
            with pytest.raises(mcusplit.InputError, match="outside its domain"):
                mcusplit.verify(out, inputs={key: values[None] for key, values in bad.items()})
        assert len(session.infer(plan.groups[0], list(good.values())).outputs) == 3


def test_floats_pass_within_the_tolerance_only_and_nan_never(tmp_path):
    net = Builder(dtype=FLOAT32)
    net.layer(
        "SQRT", [net.add(net.input(1, 4), net.constant(2.0, FLOAT32))], net.activation((1, 4))
    )
    out = tmp_path / "out"
    mcusplit.generate(net.save(tmp_path), ["host"], out)
    replace_in_file(out / "src/device0_host/net_model.c", "2.0f,", "2.01f,")
    mcusplit.build(out)
    assert "DIFFERS" in cli("verify", out, status=1).stdout
    assert "within tolerance" in cli("verify", out, "--rtol", 0.01).stdout
    assert not mcusplit.verify(out, inputs=np.full((1, 4), -5.0), rtol=1, atol=1).ok


def test_damaged_files_that_are_accepted_run_cleanly(tmp_path):
    """Their numbers may be nonsense, but neither the sanitizers nor the comparison may object."""
    accepted = (seed for seed in range(1000, 2000, 7) if is_accepted(seed, tmp_path))
    for _, seed in zip(range(4), accepted, strict=False):
        (tmp_path / "net.tflite").write_bytes(damaged_model(seed))
        assert mcusplit.run(
            tmp_path / "net.tflite", [SANITIZED_HOST], tmp_path / "project", samples=3
        ).ok
