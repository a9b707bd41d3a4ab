"""Each head's boxes against its usual decoding in TensorFlow, and TensorFlow's suppression."""

import numpy as np
import pytest
import tensorflow as tf

from mcusplit.ir.graph import FLOAT32
from mcusplit.ir.ops import Reference
from support.builder import Builder
from support.vision_models import decoded_heads

SIZE, CLASSES, THRESHOLD, OVERLAP = (32, 48), 2, 0.3, 0.4
EXTENT = np.array(SIZE[::-1])


def cells(grid):
    return np.stack(np.meshgrid(range(grid.shape[1]), range(grid.shape[0])), -1)[:, :, None]


def centred(centres, sizes):
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], -1)


def anchored(kind, heads, anchors):
    for grid, sizes in zip(
        sorted(heads, key=len)[::-1], np.split(anchors, len(heads)), strict=True
    ):
        raw, stride = grid.reshape(*grid.shape[:2], len(sizes), -1), SIZE[0] / len(grid)
        shares = tf.sigmoid(raw).numpy()
        places, growth, classes = shares[..., :2], np.exp(raw[..., 2:4]), shares[..., 5:]
        if kind == "yolov5 grids":
            places, growth = 2 * places - 0.5, (2 * shares[..., 2:4]) ** 2
        if kind == "yolov2":
            growth, classes = growth * stride, tf.nn.softmax(raw[..., 5:]).numpy()
        yield centred((cells(grid) + places) * stride, growth * sizes), classes * shares[..., 4:5]


def by_distances(_, heads, __):
    for grid in heads:
        bins = tf.nn.softmax(grid[..., :-CLASSES].reshape(*grid.shape[:2], 1, 4, -1)).numpy()
        sides = bins @ np.arange(bins.shape[-1]) * [-1, -1, 1, 1]
        corners = np.tile(cells(grid) + 0.5, 2) + sides
        yield corners * SIZE[0] / len(grid), tf.sigmoid(grid[..., -CLASSES:]).numpy()


def single_shot(_, heads, anchors):
    codes, logits = heads
    centres = anchors[:, :2] + codes[:, :2] / 10 * anchors[:, 2:]
    sizes = anchors[:, 2:] * np.exp(codes[:, 2:] / 5)
    yield centred(centres[:, ::-1] * EXTENT, sizes[:, ::-1] * EXTENT), tf.sigmoid(logits[:, 1:])


def blazeface(_, heads, __):
    for codes, logits, stride in zip(heads[::2], heads[1::2], (8, 16), strict=True):
        grid = codes.reshape(SIZE[0] // stride, SIZE[1] // stride, -1, 6)
        yield (
            centred((cells(grid) + 0.5) * stride + grid[..., :2], grid[..., 2:4]),
            tf.sigmoid(logits),
        )


def in_one_table(kind, heads, _):
    rows = heads[0].T if kind == "yolov8" else heads[0]
    scores = rows[:, 4:] if kind == "yolov8" else rows[:, 5:] * rows[:, 4:5]
    yield centred(rows[:, :2] * EXTENT, rows[:, 2:4] * EXTENT), scores


DECODINGS = {
    **dict.fromkeys(("yolov2", "yolov3", "yolov5 grids"), anchored),
    **dict.fromkeys(("yolov5", "yolov8"), in_one_table),
    "yolov8 grids": by_distances,
    "ssd": single_shot,
    "blazeface": blazeface,
}


@pytest.mark.parametrize("kind", DECODINGS)
def test_the_boxes_are_tensorflows(kind):
    settings = f"threshold={THRESHOLD},iou={OVERLAP},max=200"
    graph, anchors = decoded_heads(Builder(0, FLOAT32), kind, SIZE, CLASSES, settings)
    low, high = {"yolov5": (0, 1), "yolov8": (0, 1), "blazeface": (-1, 20)}.get(kind, (-2, 2))
    random = np.random.default_rng(0)
    heads = {x: random.uniform(low, high, x.shape).astype(FLOAT32) for x in graph.inputs}
    for logits in list(heads.values())[1::2] if kind == "blazeface" else ():
        logits /= 8
    parts = list(DECODINGS[kind](kind, [x[0] for x in heads.values()], anchors))
    corners = np.vstack([x.reshape(-1, 4) for x, _ in parts])
    every = np.vstack([np.reshape(x, (-1, x.shape[-1])) for _, x in parts])
    scores, classes = every.max(1), every.argmax(1)
    apart = np.float32(corners + 500 * classes[:, None])
    kept = tf.image.non_max_suppression(apart, scores, 200, OVERLAP, THRESHOLD).numpy()
    assert 3 < len(kept) < (scores > THRESHOLD).sum()
    values = Reference(graph).run(heads)
    boxes, (count, is_cut_short) = (values[tensor] for tensor in graph.outputs)
    right = np.column_stack([corners.clip(0, np.tile(EXTENT, 2)), scores, classes])[kept]
    np.testing.assert_allclose(boxes[:count], right, atol=1e-4)
    assert not is_cut_short
