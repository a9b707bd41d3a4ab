import numpy as np

from support.environment import cli_json
from support.onnx_models import residual_cnn, run_onnx


def test_a_pytorch_style_cnn_on_two_boards(tmp_path, wheel):
    model = residual_cnn().save(tmp_path)
    samples = np.random.default_rng(0).normal(size=(20, 3, 16, 16))
    np.save(tmp_path / "samples.npy", samples)
    data = [
        "--calibration",
        tmp_path / "samples.npy",
        "--inputs",
        tmp_path / "samples.npy",
        "--save-outputs",
        tmp_path / "y.npz",
    ]
    result = cli_json(
        "run", model, *["--board", "qemu-m4"] * 2, "--split-at", 5, *data, "-o", tmp_path / "out"
    )
    assert (result["ok"], result["reference"], len(result["devices"])) == (True, "tflite-micro", 2)
    np.testing.assert_allclose(
        (np.load(tmp_path / "y.npz")["scores"] + 128.0) / 256, run_onnx(model, samples), atol=0.03
    )
