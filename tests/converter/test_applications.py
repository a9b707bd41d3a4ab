import keras
import numpy as np
import pytest

import mcusplit
from mcusplit.ir.ops import Reference
from mcusplit.model.frontends import load_model
from mcusplit.model.samples import seeded_samples
from support.checks import (
    assert_firmware_is_right,
    assert_reference_is_right,
    assert_runs_whole_and_split,
)
from support.keras_models import APPLICATIONS, calibration_data, convert, convert_application

CASES = [(name, "int8") for name in APPLICATIONS if name != "efficientnet_b0"] + [
    pytest.param("efficientnet_b0", "int8", marks=pytest.mark.sweep(keep=0)),
    ("unet", "float"),
    ("transformer", "float"),
    ("tcn", "int16"),
]


@pytest.mark.sweep(per="mode")
@pytest.mark.parametrize(("name", "mode"), CASES)
def test_an_application_runs_unedited(name, mode, tmp_path):
    path = convert_application(name, tmp_path, mode)
    graph = load_model(path).graph
    values = Reference(graph).run(next(iter(seeded_samples(graph, 1))))
    # The comparison means little if activations have collapsed to a few values.
    varieties = [len(np.unique(array)) for array in values.values() if array.size >= 256]
    assert np.quantile(varieties, 0.1) >= 20

    assert_reference_is_right(path, 2)
    if name.startswith(
        ("mobilenet", "efficientnet")
    ):  # Sanitizers take a minute to build for these.
        # EfficientNet-B0's weights alone fill a board's 4 MiB.
        boards = ["qemu-m4"] * (1 + (name == "efficientnet_b0"))
        result = assert_firmware_is_right(path, boards, tmp_path, samples=2)
    else:
        result = assert_runs_whole_and_split(path, tmp_path, samples=2)
    (outputs,) = result.outputs.values()
    assert (outputs[0] != outputs[1]).any()


@pytest.mark.sweep(keep=0)
def test_mobilenet_v2_with_a_streamed_image_needs_under_48_kb(tmp_path):
    keras.utils.set_random_seed(0)
    model = keras.applications.MobileNetV2(
        (144, 144, 3), 0.35, weights=None, classifier_activation=None
    )
    path = convert(model, tmp_path / "m.tflite", data=[calibration_data(model)[0][:4]])
    result = assert_firmware_is_right(
        path, ["qemu-m4:ram=48000"], tmp_path, stream_input=True, samples=1
    )
    assert len(np.unique(next(iter(result.outputs.values())))) > 20


@pytest.mark.parametrize("name", ["unet", "tcn"])
def test_an_application_runs_in_its_smallest_schedule(name, tmp_path):
    path = convert_application(name, tmp_path)
    options = {"optimize": "ram", "stream_input": True, "samples": 2}
    (device,) = assert_firmware_is_right(path, ["qemu-m4"], tmp_path, **options).devices
    assert device.arena_bytes < 0.6 * mcusplit.analyze(path, ["qemu-m4"]).devices[0].arena_bytes


@pytest.mark.sweep(keep=0)
def test_mobilenet_v2_at_full_size_runs_on_boards_of_a_megabyte(tmp_path, caplog):
    keras.utils.set_random_seed(0)
    model = keras.applications.MobileNetV2(weights=None, classifier_activation=None)
    path = convert(model, tmp_path / "m.tflite", data=[calibration_data(model)[0][:4]])
    result = assert_firmware_is_right(
        path, ["qemu-m4:flash=1M"] * 6, tmp_path, link="chain", samples=1
    )
    assert sum(device.model_flash_bytes for device in result.devices) > 3_500_000
    assert "split by channels" in caplog.text
    assert len(np.unique(next(iter(result.outputs.values())))) > 20
