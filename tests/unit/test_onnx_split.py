"""Cutting ONNX models into ONNX files, at layers and at named tensors."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import mcusplit
from support.environment import cli, cli_json
from support.onnx_models import OnnxBuilder, residual_cnn


def write_config(folder, *regions):
    parts = [{"start_tensor_names": starts, "end_tensor_names": ends} for starts, ends in regions]
    (folder / "config.json").write_text(json.dumps({"compiler": {"sub_configs": parts}}))
    return folder / "config.json"


def test_one_branch_of_a_residual_as_a_part(tmp_path):
    """What is left over both feeds the part and reads it, so it has to be cut in two."""
    net = residual_cnn()
    net.inputs += [
        helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in net.initializers
    ]
    path = net.save(tmp_path, save_as_external_data=True, size_threshold=100)
    np.savez(tmp_path / "in.npz", x=np.ones((2, 3, 16, 16), np.float32))
    config = write_config(tmp_path, (["stem"], ["branch"]))
    flags = [
        "--verify",
        "--input-npz",
        tmp_path / "in.npz",
        "--providers",
        "CPUExecutionProvider",
        "--rtol",
        1e-5,
        "--atol",
        1e-6,
    ]
    result = cli_json(
        "split",
        "--model",
        path,
        "--config",
        config,
        "--output-dir",
        tmp_path / "out",
        *flags,
        "--log",
        tmp_path / "log",
    )
    assert [(g["inputs"], g["outputs"]) for g in result["groups"]] == [
        (["x"], ["stem"]),
        (["stem"], ["branch"]),
        (["stem", "branch"], ["scores"]),
    ]
    assert [(check["files"], check["samples"], check["ok"]) for check in result["checks"]] == [
        ("onnx", 2, True),
        ("tflite", 2, True),
    ]
    folder = tmp_path / "out" / "groups" / "onnx"
    for part in json.loads((folder / "manifest.json").read_text())["parts"]:
        assert [each.name for each in onnx.load(folder / part["file"]).graph.input] == part[
            "inputs"
        ]
    assert "in a chain match" in (tmp_path / "log").read_text()


def test_an_unlisted_tensor_that_is_needed_later_leaves_the_part(tmp_path):
    config = write_config(tmp_path, (["x"], ["middle"]), (["middle"], ["joined"]))
    written = mcusplit.split(residual_cnn().save(tmp_path), tmp_path / "out", config=config)
    assert written.ok
    assert [[t.name for t in group.inputs] for group in written.plan.groups] == [
        ["x"],
        ["middle", "stem"],
        ["joined"],
    ]


@pytest.mark.parametrize(
    ("regions", "message"),
    [
        ([(["stem"], ["brunch"])], "'brunch'.*Nearest: 'branch'"),
        ([(["x"], ["middle"]), (["stem"], ["joined"])], "Parts 0 and 1 .* overlap"),
        ([(["joined"], ["stem"])], "'stem' is not computed from"),
        ([(["stem", "branch"], ["middle", "joined"])], "need their own outputs"),
        ([([], ["stem"])], "needs 'start_tensor_names'"),
    ],
)
def test_a_faulty_configuration_says_which_part(regions, message, tmp_path):
    with pytest.raises(mcusplit.InputError, match=message):
        mcusplit.split(
            residual_cnn().save(tmp_path), tmp_path / "out", config=write_config(tmp_path, *regions)
        )


def test_operators_that_no_board_runs_are_split_all_the_same(tmp_path, caplog):
    net = OnnxBuilder(4)
    x = net.node("Atan", net.linear("x", 4, 4), name="early")

    def body(operator):
        output = helper.make_tensor_value_info(operator, TensorProto.FLOAT, None)
        return helper.make_graph(
            [helper.make_node(operator, [x], [operator])], operator, [], [output]
        )

    condition = net.node("Greater", net.node("ReduceSum", net.node("Asinh", x), keepdims=0), 0.0)
    net.node("If", condition, then_branch=body("Cosh"), else_branch=body("Neg"))
    written = mcusplit.split(net.save(tmp_path), tmp_path / "out", split_at=[1, 4])
    assert [(check.files, check.ok) for check in written.checks] == [("onnx", True)]
    assert "early" in [tensor.name for tensor in written.plan.groups[2].inputs]
    with pytest.raises(
        mcusplit.UnsupportedError,
        match=r"(?s)node 1 \(Atan\).*node 2 \(Asinh\).*node 5 \(If\), in its Cosh",
    ):
        mcusplit.generate(tmp_path / "net.onnx", ["host"], tmp_path / "project")


def test_split_exits_1_when_the_written_files_differ(tmp_path):
    net = OnnxBuilder(50)
    net.node("Add", net.node("RandomUniformLike", "x"), net.node("RandomUniformLike", "x"))
    assert "DIFFER" in cli("split", net.save(tmp_path), "--split-at", 0, status=1).stdout
    assert (tmp_path / "net" / "groups" / "onnx" / "group_1.onnx").is_file()
