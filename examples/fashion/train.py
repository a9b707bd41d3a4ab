"""Trains the model that `mcusplit demo` runs, and picks its test images.

Needs TensorFlow and Debian's dataset-fashion-mnist package. Writes into the package's demo folder.
"""

import argparse
import gzip
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

DEMO_FOLDER = Path(__file__).resolve().parents[2] / "codegen" / "mcusplit" / "cli" / "demo"
DEMO_IMAGE_COUNT = 10
CALIBRATION_IMAGE_COUNT = 500
IMAGE_HEADER_BYTES = 16
LABEL_HEADER_BYTES = 8


def read_split(folder: Path, split: str) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    images = gzip.decompress((folder / f"{split}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((folder / f"{split}-labels-idx1-ubyte.gz").read_bytes())
    return (
        np.frombuffer(images, np.uint8, offset=IMAGE_HEADER_BYTES).reshape(-1, 28, 28, 1),
        np.frombuffer(labels, np.uint8, offset=LABEL_HEADER_BYTES),
    )


def brightness(images: NDArray[np.uint8]) -> NDArray[np.float32]:
    return images.astype(np.float32) / np.float32(255)


def build_network() -> keras.Model:
    """Convolutions and dense layers hold about half the weights each, so two boards share it."""
    layers = keras.layers
    return keras.Sequential(
        [
            keras.Input((28, 28, 1), name="image"),
            layers.Conv2D(16, 3, padding="same", activation="relu"),
            layers.MaxPooling2D(),
            layers.Conv2D(32, 3, padding="same", activation="relu"),
            layers.MaxPooling2D(),
            layers.Conv2D(64, 3, activation="relu"),
            layers.AveragePooling2D(3, strides=2),
            layers.Flatten(),
            layers.Dropout(0.2),
            layers.Dense(96, activation="relu"),
            layers.Dense(10, activation="softmax"),
        ],
        name="fashion",
    )


def convert_to_int8(network: keras.Model, calibration: NDArray[np.float32]) -> bytes:
    image = keras.Input(batch_shape=(1, 28, 28, 1), name="image")
    converter = tf.lite.TFLiteConverter.from_keras_model(keras.Model(image, network(image)))
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([sample[None]] for sample in calibration)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = converter.inference_output_type = tf.int8
    return bytes(converter.convert())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--epochs", type=int, default=12)
    parser.add_argument("--save-float", type=Path, help="also keep the float model (.keras)")
    arguments = parser.parse_args()

    keras.utils.set_random_seed(0)
    train_images, train_labels = read_split(arguments.dataset, "train")
    test_images, test_labels = read_split(arguments.dataset, "t10k")
    network = build_network()
    batch_size = 128
    steps = arguments.epochs * len(train_labels) // batch_size
    optimizer = keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(3e-3, steps))
    network.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
    network.fit(brightness(train_images), train_labels, batch_size, arguments.epochs, verbose=2)
    _, accuracy = network.evaluate(brightness(test_images), test_labels, verbose=0)

    model = convert_to_int8(network, brightness(train_images[:CALIBRATION_IMAGE_COUNT]))
    (DEMO_FOLDER / "fashion.tflite").write_bytes(model)
    np.savez_compressed(
        DEMO_FOLDER / "test_images.npz",
        images=test_images[:DEMO_IMAGE_COUNT],
        labels=test_labels[:DEMO_IMAGE_COUNT],
    )
    if arguments.save_float:
        network.save(arguments.save_float)
    print(f"float accuracy on the test set: {accuracy:.2%}")


if __name__ == "__main__":
    main()
