"""Trains coins.tflite on drawn scenes, so that it owes nothing to anyone's data."""

import shutil
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from PIL import Image

import mcusplit

Array = NDArray[np.float64]
HEIGHT, WIDTH, CELL_PIXELS = 96, 128, 8
SCENES, EPOCHS = 3000, 14
random = np.random.default_rng(0)
Y, X = np.mgrid[:HEIGHT, :WIDTH] + 0.5
CELL_Y, CELL_X = (np.mgrid[: HEIGHT // CELL_PIXELS, : WIDTH // CELL_PIXELS] + 0.5) * CELL_PIXELS


def mottling(blob_pixels: int) -> Array:
    coarse = random.normal(size=(HEIGHT // blob_pixels + 1, WIDTH // blob_pixels + 1))
    return np.asarray(Image.fromarray(coarse.astype(np.float32)).resize((WIDTH, HEIGHT)), float)


def scene() -> tuple[Array, Array]:
    """A picture, and for each cell the distances to its coin's four sides and whether it has one."""
    picture = random.uniform(20, 130) + random.uniform(0, 25) * mottling(64)
    picture += random.uniform(0, 8) * mottling(int(random.integers(1, 6)))
    truth, taken = np.zeros((*CELL_X.shape, 5)), np.zeros(picture.shape, bool)
    for _ in range(random.choice([2, 8, 30, 80])):
        x, y, radius = random.uniform([4, 4, 5], [WIDTH - 4, HEIGHT - 4, 13])
        across, down = radius * random.uniform(0.9, 1.1, 2)
        inside = (radius * (1 - np.hypot((X - x) / across, (Y - y) / down)) + 0.5).clip(0, 1)
        if is_other := random.random() < 0.1:
            inside = (abs(X - x) < 3 * across) * (abs(Y - y) < random.uniform(1, 4))
        if (taken & (inside > 0)).any():
            continue
        taken |= inside > 0
        relief = random.uniform(0, 28) * mottling(int(random.integers(1, 4)))
        picture += inside * (random.uniform(35, 120) + relief)
        if not is_other:
            sides = np.stack([CELL_X - x + across, CELL_Y - y + down], -1)
            sides = np.concatenate([sides, [2 * across, 2 * down] - sides], -1) / CELL_PIXELS
            is_near = np.hypot(CELL_X - x, CELL_Y - y) < 0.72 * CELL_PIXELS
            truth[is_near] = np.column_stack([sides[is_near], np.ones(is_near.sum())])
    return picture.clip(0, 255)[..., None] / 255, truth


def loss(truth: tf.Tensor, said: tf.Tensor) -> tf.Tensor:
    errors = tf.reduce_sum(tf.abs(truth - said)[..., :4], -1) * truth[..., 4]
    return errors + tf.nn.sigmoid_cross_entropy_with_logits(truth[..., 4], said[..., 4])


keras.utils.set_random_seed(0)
features = frame = keras.Input((HEIGHT, WIDTH, 1), name="picture")
for channels, stride in ((8, 2), (16, 2), (24, 2), (24, 1), (24, 1)):
    features = keras.layers.Conv2D(channels, 3, stride, "same", activation="relu")(features)
# A score of its own output has a scale of its own, which leaves the distances their precision.
heads = [keras.layers.Conv2D(n, 1, name=name)(features) for name, n in (("box", 4), ("score", 1))]
trained = keras.Model(frame, keras.layers.Concatenate()(heads))
scenes = [scene() for _ in range(SCENES)]
pictures, truths = (np.array(each, np.float32) for each in zip(*scenes, strict=True))
rate = keras.optimizers.schedules.CosineDecay(0.006, EPOCHS * SCENES // 32)
trained.compile(keras.optimizers.Adam(rate), loss)
trained.fit(pictures, truths, epochs=EPOCHS, verbose=2)
keras.Model(frame, heads).save("coins.keras")
mcusplit.split("coins.keras", "out", calibration=pictures[:200])
shutil.copy(next(Path("out/groups").rglob("*.tflite")), "coins.tflite")
