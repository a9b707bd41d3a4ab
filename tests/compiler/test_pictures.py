"""From a camera's bytes to an image input: on the PC, in the helper and in the graph."""

import cv2
import numpy as np
import pytest
from PIL import Image

import mcusplit
from mcusplit.ir.graph import FLOAT32, INT8, UINT8
from mcusplit.ir.ops.blending import INTERPOLATIONS
from mcusplit.ir.ops.colours import decoded
from mcusplit.model.frontends import load_model
from mcusplit.model.samples import load_samples
from mcusplit.model.samples.pictures import Framing
from support.builder import Builder
from support.checks import assert_firmware_is_right
from support.environment import SANITIZED_HOST
from support.user_programs import prepare
from support.vision_models import WITH_OWN_OPERATORS, cameras

SIZES = [((240, 320), (96, 96)), ((37, 23), (16, 20)), ((9, 14), (20, 31)), ((100, 61), (7, 5))]


def noise(*shape):
    return np.random.default_rng(sum(shape)).integers(0, 256, shape, UINT8)


def by_pillow(how):
    return lambda picture, size: np.asarray(Image.fromarray(picture).resize(size[::-1], how))


def by_opencv(how):
    return lambda picture, size: cv2.resize(picture, size[::-1], interpolation=how)


JUDGES = {
    "bilinear": by_opencv(cv2.INTER_LINEAR),
    "area": by_opencv(cv2.INTER_AREA),
    "antialias": by_pillow(Image.Resampling.BILINEAR),
}


def assert_within_a_level(ours, right):
    np.testing.assert_allclose(ours.astype(int), right, atol=1, rtol=0)


@pytest.mark.parametrize("interpolation", JUDGES)
@pytest.mark.parametrize(("source", "size"), SIZES)
def test_resizing_is_within_a_level_of_the_library(interpolation, source, size):
    picture = noise(*source, 3)
    ours = Framing().fitted(picture, size, interpolation)
    assert_within_a_level(ours, JUDGES[interpolation](picture, size))


@pytest.mark.parametrize(
    ("framing", "size", "resized", "corner"),
    [
        ("crop", (96, 96), (96, 128), (0, -16)),
        ("crop:0.875", (224, 224), (256, 341), (-16, -58)),
        ("letterbox", (96, 96), (72, 96), (12, 0)),
        ("letterbox:0", (45, 99), (45, 60), (0, 19)),
    ],
)
def test_crops_and_letterboxes_lie_where_training_puts_them(framing, size, resized, corner):
    picture, right = (
        noise(240, 320, 3),
        Image.new("RGB", size[::-1], (114 * (":" not in framing),) * 3),
    )
    right.paste(Image.fromarray(JUDGES["bilinear"](picture, resized)), corner[::-1])
    assert_within_a_level(Framing.read(framing).fitted(picture, size, "bilinear"), right)


@pytest.mark.parametrize(
    ("format", "code"), [("YUYV", cv2.COLOR_YUV2RGB_YUYV), ("UYVY", cv2.COLOR_YUV2RGB_UYVY)]
)
def test_yuv_is_read_as_in_opencv(format, code):
    frame = noise(60, 80, 2)
    assert_within_a_level(decoded(frame, format), cv2.cvtColor(frame, code))


def test_full_range_yuv_is_read_as_in_pillow():
    frame = noise(60, 80, 2)
    chroma = frame[..., 1].reshape(60, 40, 2).repeat(2, 1)
    right = Image.frombytes("YCbCr", (80, 60), np.dstack([frame[..., 0], chroma]).tobytes())
    assert_within_a_level(decoded(frame, "YUYV_FULL_RANGE"), right.convert("RGB"))


@pytest.mark.parametrize(
    ("interpolation", "framing", "source", "dtype"),
    list(
        zip(
            INTERPOLATIONS * 2,
            [
                "letterbox",
                "crop:0.8",
                "stretch",
                "crop",
                "crop",
                "letterbox:7",
                "letterbox",
                "stretch",
            ],
            [(13, 30), (41, 19), (50, 33), (5, 4), (6, 9), (5, 3), (29, 64), (64, 31)],
            [INT8, FLOAT32] * 4,
            strict=True,
        )
    ),
)
@pytest.mark.sweep(keep=4)
def test_the_helper_gives_the_pcs_bytes(interpolation, framing, source, dtype, tmp_path):
    net, pictures, out = Builder(dtype=dtype), noise(2, *source, 3), tmp_path / "out"
    net.conv(net.input(1, 10, 12, 3), 2)
    preprocessing = mcusplit.Preprocessing(
        scale=(0.005, 0.004, 0.003), mean=(128,), interpolation=interpolation, framing=framing
    )
    plan = mcusplit.generate(net.save(tmp_path), ["host"], out, preprocessing=preprocessing).plan
    defines = [f"-DHEIGHT={source[0]}", f"-DWIDTH={source[1]}"]
    graph = load_model(out / "reference.tflite").graph
    samples = load_samples(graph, pictures, plan.samples)
    assert prepare(out, defines, pictures.tobytes()).stdout == b"".join(
        sample[graph.inputs[0]].tobytes() for sample in samples
    )


@pytest.mark.parametrize("seed", range(2))
def test_cameras_in_c_equal_the_reference(seed, tmp_path):
    path = cameras(seed, 16).save(tmp_path)
    result = assert_firmware_is_right(
        path, [SANITIZED_HOST], tmp_path, WITH_OWN_OPERATORS, samples=2
    )
    assert result.devices[0].bit_exact


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"camera": "320x240"}, "WIDTHxHEIGHT:FORMAT"),
        ({"camera": "321x240:yuyv"}, "even width"),
        ({"framing": "crop:2"}, "crop:0.875"),
    ],
)
def test_unusable_settings_are_refused(setting, cause, tmp_path):
    net = Builder()
    net.conv(net.input(1, 10, 12, 3), 2)
    with pytest.raises(mcusplit.InputError, match=cause):
        mcusplit.analyze(net.save(tmp_path), preprocessing=mcusplit.Preprocessing(**setting))
