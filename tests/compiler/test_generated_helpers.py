import subprocess

import numpy as np
import pytest
from PIL import Image

import mcusplit
from mcusplit.ir.graph import FLOAT32
from mcusplit.model.frontends import load_model
from mcusplit.model.samples import load_samples
from support.builder import Builder
from support.environment import shared_model
from support.user_programs import PROGRAMS, STRICT, prepare

RANDOM = np.random.default_rng(0)
IMAGES = RANDOM.integers(0, 256, (3, 13, 9, 3), np.uint8)
LOG = RANDOM.normal(0, 300, (40, 3)).astype(np.float32)


@pytest.mark.parametrize(
    ("shape", "raw", "settings", "defines"),
    [
        (
            (1, 5, 6, 3),
            IMAGES,
            {"resize": True, "channel_order": "bgr"},
            ["-DWIDTH=9", "-DHEIGHT=13"],
        ),
        ((1, 8, 3), LOG, {"window": 8, "stride": 3}, []),
        ((1, 12), LOG, {"window": 4, "stride": 9}, []),
    ],
)
def test_the_c_helpers_prepare_inputs_as_the_pc_does(
    shape, raw, settings, defines, tmp_path, caplog
):
    net = Builder(dtype=FLOAT32)
    net.dense(net.input(*shape), 2)
    out = tmp_path / "out"
    preprocessing = mcusplit.Preprocessing(
        scale=(1 / 255, 0.01, 0.002), mean=(120, 3, -7), **settings
    )
    plan = mcusplit.generate(
        net.save(tmp_path), ["host"], out, calibration=raw // 2, preprocessing=preprocessing
    ).plan
    done = prepare(out, defines, raw.tobytes())
    graph = load_model(out / "reference.tflite").graph
    expected = b"".join(
        sample[graph.inputs[0]].tobytes() for sample in load_samples(graph, raw, plan.samples)
    )
    assert done.stdout == expected
    assert f"{int(done.stderr) / len(expected):.1%} of the values" in caplog.text


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize(
    ("name", "raw_mode", "pixel_bytes"),
    [
        ("RGB888", "RGB", 3),
        ("GREY8", "L", 1),
        ("RGB565_LITTLE_ENDIAN", "BGR;16", 2),
        ("RGB565_BIG_ENDIAN", "BGR;16", 2),
    ],
)
def test_camera_formats_convert_as_in_pillow(mode, name, raw_mode, pixel_bytes, tmp_path):
    net = Builder(dtype=FLOAT32)
    net.dense(net.input(1, 13, 9, len(mode)), 2)
    mcusplit.generate(net.save(tmp_path), ["host"], tmp_path / "out")
    pixels = IMAGES[0, :, :, :pixel_bytes]
    sent = pixels[..., ::-1] if "BIG" in name else pixels
    defines = ["-DWIDTH=9", "-DHEIGHT=13", f"-DFORMAT=MCS_{name}", f"-DPIXEL_BYTES={pixel_bytes}"]
    ours = np.frombuffer(prepare(tmp_path / "out", defines, sent.tobytes()).stdout, np.float32)
    image = Image.frombytes(
        "L" if raw_mode == "L" else "RGB", (9, 13), pixels.tobytes(), "raw", raw_mode
    )
    np.testing.assert_array_equal(ours, np.asarray(image.convert(mode)).ravel())


def test_group_headers_serve_existing_sketches(tmp_path):
    assert mcusplit.split(
        shared_model("kws"), tmp_path / "out", split_at=range(11), verify=False
    ).ok
    headers = tmp_path / "out" / "groups" / "h"
    subprocess.run(
        [
            "c++",
            "-std=c++11",
            *STRICT,
            "-I",
            headers,
            PROGRAMS / "load_group.cpp",
            "-o",
            tmp_path / "sketch",
        ],
        check=True,
    )
    assert (
        subprocess.check_output([tmp_path / "sketch"])
        == (tmp_path / "out/groups/tflite/group_10.tflite").read_bytes()
    )
    subprocess.run(
        ["cc", "-std=c99", *STRICT, "-x", "c", "-fsyntax-only", headers / "groups.h"], check=True
    )


def test_per_layer_files(tmp_path, wheel):
    written = mcusplit.split(shared_model("ad01"), tmp_path / "out", per_layer=True)
    assert [(check.files, check.ok) for check in written.checks] == [("tflite", True)]
    assert len(list(tmp_path.glob("out/layers/tflite/layer_*.tflite"))) == 10
    assert (
        'layer_name.equals("layer_9")'
        in (tmp_path / "out/layers/h/layers.h").read_text().split("#define LOAD_LAYER()")[1]
    )
