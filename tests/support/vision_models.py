"""Seeded cameras, detectors' heads and TFLM's post-processing."""

from dataclasses import replace

import numpy as np
from flatbuffers import flexbuffers

from mcusplit.ir.graph import FLOAT32, INT8, INT16, UINT8, Graph
from mcusplit.ir.ops.blending import INTERPOLATIONS, Extent
from mcusplit.ir.ops.postprocess import POSTPROCESS
from mcusplit.model.samples import Preprocessing
from mcusplit.model.samples.pictures import PIXEL_FORMATS, Camera
from mcusplit.model.simplify.joining import rewire
from mcusplit.model.vision.camera import behind_camera
from mcusplit.model.vision.decoding import Decoding
from support.builder import Builder

WITH_OWN_OPERATORS = "tflite-micro+numpy"
HEADS = (
    *("fomo", "blazeface", "ssd", "yolov2", "yolov3", "yolov5", "yolov5 grids", "yolov8"),
    *("yolov8 grids", "yolov8 pairs", "yolov10", "yolo26 grids"),
)


def merge(net, graph):
    """Adds a graph's layers and inputs, under names of their own."""
    renamed = {t: replace(t, name=net.tensor((), t.dtype).name) for t in graph.tensors()}
    net.layers += [rewire(layer, renamed) for layer in graph.layers]
    net.inputs += [renamed[tensor] for tensor in graph.inputs]


def cameras(seed, count, longest=24):
    net = Builder(seed)
    for _ in range(count):
        pick, own = (
            net.pick,
            Builder(net.random.integers(1 << 30), net.pick(INT8, INT8, FLOAT32, INT16)),
        )
        rows, columns, height, width = net.random.integers(2, [longest // 2] * 2 + [longest] * 2)
        source = own.input(1, rows, columns, pick(1, 3, 3), **pick({}, {"dtype": UINT8}))
        own.reshape(source, 1, source.elements)
        channels = source.shape[3]
        usual = {"scale": (source.scale or 1,), "mean": (128,) if source.dtype != UINT8 else (0,)}
        preprocessing = Preprocessing(
            **pick(
                usual,
                {"scale": tuple(net.random.uniform(0.003, 0.01, pick(1, channels))), "mean": (99,)},
            ),
            channel_order=pick("rgb", "bgr") if channels > 1 else "rgb",
            interpolation=pick(*INTERPOLATIONS),
            framing=pick("stretch", "crop", "crop:0.8", "letterbox"),
        )
        camera = Camera(int(width + width % 2), int(height), pick(*PIXEL_FORMATS.values()))
        merge(net, behind_camera(own.graph(), camera, preprocessing))
    return net


def head_shapes(kind, size, classes):
    """Of a detector's outputs, with its --decode and --anchors."""
    grids = [(1, size[0] // stride, size[1] // stride) for stride in (8, 16)]
    cells = sum(rows * columns for _, rows, columns in grids)
    sizes = np.array([[15, 17], [19, 14], [22, 30], [31, 25]], float)
    priors = np.random.default_rng(0).uniform([0, 0, 0.1, 0.1], [1, 1, 0.5, 0.5], (cells, 4))
    counts = [each * rows * columns for each, (_, rows, columns) in zip((2, 6), grids, strict=True)]
    shapes, settings, anchors = {
        "fomo": ([(*grids[0], 1 + classes)], "scores=logits", None),
        "blazeface": ([(1, n, values) for n in counts for values in (6, 1)], "", None),
        "ssd": ([(1, cells, 4), (1, cells, 1 + classes)], "", priors),
        "yolov2": ([(*grids[0], 4 * (5 + classes))], "", sizes / 8),
        "yolov3": ([(*x, 2 * (5 + classes)) for x in grids], "", sizes),
        "yolov5": ([(1, 3 * cells, 5 + classes)], "units=shares", None),
        "yolov5 grids": ([(*x, 2 * (5 + classes)) for x in grids[::-1]], "", sizes),
        "yolov8": ([(1, 4 + classes, cells)], "units=shares", None),
        "yolov8 grids": ([(*x, 12 + classes) for x in grids], "bins=3", None),
        "yolov8 pairs": ([(*x, values) for x in grids for values in (classes, 8)], "bins=2", None),
        "yolov10": ([(1, cells, 6)], "units=shares", None),
        "yolo26 grids": ([(*x, 4 + classes) for x in grids], "", None),
    }[kind]
    return shapes, f"{kind.split()[0]}:{settings}", anchors


def decoded_heads(net, kind, size, classes, settings="", reach=2):
    """A graph whose inputs are the heads themselves."""
    shapes, text, anchors = head_shapes(kind, size, classes)
    own = Builder(net.random.integers(1 << 30), net.dtype)
    heads = [own.input(*shape, reach=reach, zero_point=0) for shape in shapes]
    outputs = [own.reshape(head, *head.shape) for head in heads]
    picture = own.tensor((1, *size, 3), INT8)
    graph = Graph("net", own.graph().layers, (picture,), tuple(outputs))
    extents = [Extent(side, side, 0, side) for side in size[::-1]]
    ended = Decoding(f"{text},{settings}", anchors).decoded(graph, extents)[0]
    return replace(ended, inputs=tuple(heads)), anchors


def detectors(seed, dtype, kinds=HEADS, thresholds=(0.1, 0.3, 0.6), longest=48):
    net = Builder(seed, dtype)
    for kind in kinds:
        pick = net.pick
        size = pick((32, longest), (longest, 32), (32, 32))
        settings = f"threshold={pick(*thresholds)},max={pick(2, 5, 12)},candidates={pick(3, 9, 30)}"
        settings += pick("", ",agnostic=yes") if kind not in ("fomo", "blazeface") else ""
        merge(net, decoded_heads(net, kind, size, pick(1, 2, 5), settings)[0])
    return net


def add_postprocess(net, encodings, scores, classes, *, has_shapes=True, **settings):
    """As TensorFlow's converter writes it, which may leave the outputs' shapes open."""
    real = [
        x if x.dtype == FLOAT32 else net.layer("DEQUANTIZE", [x], net.tensor(x.shape, FLOAT32))
        for x in (encodings, scores)
    ]
    count, pick = encodings.shape[1], net.pick
    centres = np.stack(np.divmod(np.arange(count), 4), 1) / [count / 4, 4]
    anchors = np.hstack([centres, net.random.choice([0.25, 0.375, 0.75], (count, 2))])
    settings = {
        "max_detections": pick(1, 4, 10),
        "max_classes_per_detection": 1,
        "use_regular_nms": pick(False, True),
        "detections_per_class": pick(1, 3, 100),
        "nms_score_threshold": pick(1e-8, 0.3, 0.8),
        "nms_iou_threshold": pick(0.2, 0.5, 0.6),
        "num_classes": classes,
        **{
            f"{name}_scale": scale
            for name, scale in zip("yxhw", (10.0, 9.0, 5.0, 4.0), strict=True)
        },
        **settings,
    }
    most = settings["max_detections"]
    shapes = [(1, most, 4), (1, most), (1, most), (1,)] if has_shapes else [()] * 4
    outputs = [net.tensor(shape, FLOAT32) for shape in shapes]
    net.layer(POSTPROCESS, [*real, net.constant(anchors, FLOAT32)], outputs)
    net.layers[-1] = replace(net.layers[-1], custom_options=bytes(flexbuffers.Dumps(settings)))


def postprocesses(seed, dtype, count, most_anchors=40):
    net = Builder(seed, dtype)
    for _ in range(count):
        anchors, classes = net.pick(5, most_anchors // 2, most_anchors), net.pick(1, 3, 6)
        encodings = net.input(1, anchors, net.pick(4, 4, 6), reach=3)
        scores = net.input(1, anchors, classes + net.pick(0, 1), zero_point=0)
        add_postprocess(net, encodings, scores, classes)
    return net


def small_detector(seed=0, dtype=INT8, size=(32, 48), classes=2):
    """Two grids as yolo26 has them, the finer by way of upsampling and a concatenation."""
    net = Builder(seed, dtype)
    fine = net.input(1, *size, 3)
    for channels in (8, 8, 16):
        fine = net.conv(fine, channels, stride=(2, 2))
    coarse = net.conv(fine, 16, stride=(2, 2))
    sizes = net.constant(fine.shape[1:3])
    enlarged = net.layer(
        "RESIZE_NEAREST_NEIGHBOR",
        [coarse, sizes],
        net.like(coarse, fine.shape),
        "ResizeNearestNeighborOptions",
    )
    side = net.like(coarse, fine.shape)
    net.layer("QUANTIZE" if dtype != FLOAT32 else "ABS", [fine], side)
    joined = net.like(coarse, (*fine.shape[:3], 32))
    net.layer("CONCATENATION", [enlarged, side], joined, "ConcatenationOptions", axis=3)
    for features in (joined, coarse):
        net.conv(features, 4 + classes)
    return net
