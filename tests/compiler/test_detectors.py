"""Classes and boxes as the graph's last layers, and what users get of them."""

import contextlib
import io

import cv2
import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import mcusplit
from mcusplit.device.verification.precision import measure_precision
from mcusplit.device.verification.predictions import Box, Prediction
from mcusplit.ir.graph import FLOAT32, INT8, INT16
from mcusplit.ir.ops import Reference
from mcusplit.model.samples.box_labels import load_box_labels
from mcusplit.model.samples.files import read_numbers
from support.builder import Builder, residual_network
from support.checks import assert_firmware_is_right, assert_reference_is_right
from support.environment import SANITIZED_HOST, cli, cli_json
from support.user_programs import run_on_host
from support.vision_models import (
    WITH_OWN_OPERATORS,
    add_postprocess,
    decoded_heads,
    detectors,
    postprocesses,
    small_detector,
)

pytestmark = pytest.mark.usefixtures("wheel")
PIXELS = {"scale": (1 / 256,), "mean": (128,), "framing": "letterbox", "interpolation": "bilinear"}


@pytest.fixture
def photos(tmp_path):
    (folder := tmp_path / "photos").mkdir()
    for index, size in enumerate([(50, 90), (70, 40)]):
        pixels = np.random.default_rng(index).integers(0, 256, (*size, 3), np.uint8)
        Image.fromarray(pixels).save(folder / f"{index}.png")
    return folder


def single_shot(dtype):
    net = Builder(1, dtype)
    features = net.conv(net.input(1, 16, 24, 3), 8, stride=(4, 4))
    heads = [net.reshape(net.conv(features, n), 1, 24, n) for n in (4, 3)]
    add_postprocess(net, *heads, 2, max_detections=5, nms_score_threshold=0.1)
    return net


@pytest.mark.parametrize(("seed", "dtype"), [(0, INT8), (1, FLOAT32), (2, INT16)])
def test_every_head_in_c_equals_the_reference(seed, dtype, tmp_path):
    path = detectors(seed, dtype).save(tmp_path)
    result = assert_firmware_is_right(
        path, [SANITIZED_HOST], tmp_path, WITH_OWN_OPERATORS, samples=3
    )
    assert result.devices[0].bit_exact


@pytest.mark.parametrize(("seed", "dtype"), [(0, INT8), (1, FLOAT32)])
def test_tflms_postprocess_equals_the_wheel(seed, dtype, tmp_path):
    path = postprocesses(seed, dtype, 8).save(tmp_path)
    assert_reference_is_right(path)
    assert_firmware_is_right(path, [SANITIZED_HOST], tmp_path)


def test_fomos_boxes_are_opencvs_connected_components():
    graph = decoded_heads(Builder(0, FLOAT32), "fomo", (80, 112), 1, "max=40")[0]
    logits = np.random.default_rng(0).normal(-1, 1, graph.inputs[0].shape).astype(FLOAT32)
    values = Reference(graph).run({graph.inputs[0]: logits})
    boxes, (count, is_cut_short) = (values[tensor] for tensor in graph.outputs)
    is_set = logits[0, ..., 1] > 0
    statistics = cv2.connectedComponentsWithStats(is_set.astype(np.uint8))[2][1:]
    right = [(8 * x, 8 * y, 8 * (x + w), 8 * (y + h)) for x, y, w, h, _ in statistics]
    assert len(right) > 5
    assert (sorted(map(tuple, boxes[:count, :4])), is_cut_short) == (sorted(right), False)


def test_boxes_do_not_depend_on_the_schedule_or_the_split(photos, tmp_path):
    path, found = small_detector().save(tmp_path), []
    preprocessing = mcusplit.Preprocessing(**PIXELS, camera="96x64:rgb565")
    shared = {"decode": "yolo26", "inputs": photos, "preprocessing": preprocessing}
    for boards, options in (
        (["host:cores=2"], {}),
        ([SANITIZED_HOST], {"optimize": "ram", "stream_input": True, "trace": True}),
        (["host", "host"], {"split_at": [1]}),
    ):
        result = mcusplit.run(path, boards, tmp_path / "project", **shared, **options)
        assert result.ok
        found.append(result.predictions)
    assert found[0][0].found
    assert found[0] == found[1] == found[2]


def test_a_detector_fuses_through_upsampling_and_both_heads(tmp_path):
    path = small_detector(size=(320, 64)).save(tmp_path)
    preprocessing = mcusplit.Preprocessing(**PIXELS, camera="96x480:yuyv")
    (device,) = mcusplit.analyze(
        path,
        ["qemu-m4"],
        decode="yolo26:max=5",
        preprocessing=preprocessing,
        optimize="ram",
        stream_input=True,
    ).devices
    joined_bytes = 40 * 8 * 32
    assert device.arena_bytes < joined_bytes


@pytest.mark.parametrize("decode", ["yolo26", None])
def test_the_library_gives_the_boxes_that_run_prints(decode, photos, tmp_path):
    path = (small_detector() if decode else single_shot(INT8)).save(tmp_path)
    (labels := tmp_path / "classes.txt").write_text("cat\ndog\n")
    options = {"preprocessing": mcusplit.Preprocessing(**PIXELS), "class_labels": labels}
    result = mcusplit.run(path, ["host"], tmp_path / "out", decode=decode, inputs=photos, **options)
    picture, boxes = Image.open(photos / "0.png"), result.predictions[0].found
    defines = [f"-DWIDTH={picture.width}", f"-DHEIGHT={picture.height}"]
    printed = run_on_host("results.c", tmp_path / "out", defines, picture.tobytes()).stdout
    rows = np.array([line.split() for line in printed.decode().splitlines()])
    assert list(rows[:, 0]) == [box.label for box in boxes] != []
    right = [(x.score, x.left, x.top, x.right, x.bottom) for x in boxes]
    np.testing.assert_allclose(rows[:, 1:].astype(float), right, atol=1e-3)


@pytest.mark.parametrize("decode", ["yolo26", None])
def test_a_float_detector_is_scored_beside_the_board_and_drawn(decode, photos, tmp_path):
    path = (small_detector(dtype=FLOAT32) if decode else single_shot(FLOAT32)).save(tmp_path)
    given = [path, "--board=host", f"--inputs={photos}", "--scale=1/255", "--framing=letterbox"]
    given += [f"--output={tmp_path / 'out'}", *([f"--decode={decode}"] if decode else [])]
    (labels := tmp_path / "labels").mkdir()
    for index, each in enumerate(cli_json("run", *given)["predictions"]):
        size, lines = Image.open(each["file"]).size, []
        for box in each["found"]:
            first, last = np.divide(
                [[box["left"], box["top"]], [box["right"], box["bottom"]]], size
            )
            if (last > first).all():
                lines.append(
                    " ".join(map(str, [box["index"], *(first + last) / 2, *(last - first)]))
                )
        (labels / f"{index}.txt").write_text("\n".join(lines))
    given += [
        f"--calibration={photos}",
        f"--labels={labels}",
        f"--save-pictures={tmp_path / 'drawn'}",
    ]
    result = cli_json("run", *given, f"--report={tmp_path / 'report.html'}")
    assert result["float_precision"]["map50"] >= result["precision"]["map50"] > 0.2
    assert result["float_precision"]["map50_95"] == pytest.approx(
        result["float_precision"]["map50"]
    )
    assert Image.open(tmp_path / "drawn/0.png") != Image.open(photos / "0.png")
    assert (tmp_path / "report.html").read_text().count("data:image/") >= 2


def test_the_best_classes_are_printed_with_their_labels(photos, tmp_path):
    path, labels = residual_network().save(tmp_path), tmp_path / "classes.txt"
    labels.write_text("ant\nbee\ncat\ndog\neel\n")
    given = ["run", path, "--board=host", f"--inputs={photos}", f"--class-labels={labels}"]
    given += ["--scale=1/255", "--resize", f"--output={tmp_path / 'out'}"]
    (best,) = cli_json(*given)["predictions"][0]["found"]
    printed = cli(*given, "--decode=top:k=3").stdout
    assert [x.split()[1] for x in printed.splitlines() if "0.png" in x][::3] == [best["label"]]


def test_mean_average_precision_is_cocos(photos):
    random, files = np.random.default_rng(0), sorted(photos.iterdir())
    truths, predictions, annotations, detections = [], [], [], []
    for image, file in enumerate(files):
        size = np.tile(Image.open(file).size, 2)
        starts, classes = random.uniform(0, 0.6, (12, 2)), random.integers(0, 3, 12)
        corners = np.hstack([starts, starts + random.uniform(0.1, 0.4, (12, 2))])
        truths.append(np.column_stack([classes, corners]))
        picks, scores = random.integers(0, 12, 25), np.sort(random.random(25))[::-1]
        guesses = (corners[picks] + random.normal(0, 0.02, (25, 4))) * size
        found = [Box(c, "", s, *x) for c, s, x in zip(classes[picks], scores, guesses, strict=True)]
        predictions.append(Prediction(file, found))

        def entry(index, box, image=image):
            return {"image_id": image, "category_id": index, "bbox": [*box[:2], *box[2:] - box[:2]]}

        annotations += map(entry, classes, corners * size)
        detections += [
            entry(x.index, at) | {"score": x.score} for x, at in zip(found, guesses, strict=True)
        ]
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO()
        coco.dataset = {
            "info": {},
            "images": [{"id": x} for x in range(2)],
            "categories": [{"id": x} for x in range(3)],
            "annotations": [
                x | {"id": i, "area": 1, "iscrowd": 0} for i, x in enumerate(annotations, 1)
            ],
        }
        coco.createIndex()
        judge = COCOeval(coco, coco.loadRes(detections), "bbox")
        judge.evaluate()
        judge.accumulate()
        judge.summarize()
    ours = measure_precision(predictions, truths, of_centroids=False)
    assert (ours.map50_95, ours.map50) == pytest.approx(tuple(judge.stats[:2]))


@pytest.mark.parametrize(
    ("line", "cause"),
    [("0 50 40 20 20", "shares of the picture"), ("2 .5 .5 .1 .1", "has class 2"), ("", "no box")],
)
def test_unusable_labels_are_refused(line, cause, photos):
    (photos / "0.txt").write_text(line)
    with pytest.raises(mcusplit.InputError, match=cause):
        load_box_labels(photos, [photos / "0.png"], 2)


@pytest.mark.parametrize(
    ("decode", "cause"),
    [
        ("yolov99", "Choose from"),
        ("yolov8", "bins=16"),
        ("yolov5", "--anchors"),
        ("yolo26:iou=2", "iou=2"),
        ("top", "shape"),
    ],
)
def test_a_decoder_that_does_not_suit_the_model_is_refused(decode, cause, tmp_path):
    with pytest.raises(mcusplit.InputError, match=cause):
        mcusplit.analyze(small_detector().save(tmp_path), decode=decode)


def test_anchors_may_be_in_brackets_but_may_have_no_gaps(tmp_path):
    (path := tmp_path / "anchors.txt").write_text("# P3\n[[10,13, 16,30],\n (1.5 2)]  #P4\n")
    assert read_numbers(path).tolist() == [10, 13, 16, 30, 1.5, 2]
    for line in (",13", "10,,16", "#DIV/0!,13", "10,#N/A"):
        path.write_text(f"1,2\n{line}\n")
        with pytest.raises(mcusplit.InputError, match="line 2"):
            read_numbers(path)
