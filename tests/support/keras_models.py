"""Keras models with random weights, and TensorFlow's converter. Importing this takes a while."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers

CALIBRATION_SAMPLES = 16


def calibration_data(model, low=-1.0, high=1.0):
    """Noise of varied strength and offset, as the seeded samples have."""
    random = np.random.default_rng(0)
    arrays = []
    for each in model.inputs:
        shape = (CALIBRATION_SAMPLES, *each.shape[1:])
        per_sample = (CALIBRATION_SAMPLES,) + (1,) * (len(shape) - 1)
        strength = random.uniform(0, 1, per_sample)
        unit = random.uniform(0, 1, shape) * strength + random.uniform(0, 1, per_sample) * (
            1 - strength
        )
        arrays.append((low + (high - low) * unit).astype(np.float32))
    return arrays


def settle_normalization(model, data):
    """Untrained batch normalisation lets activations fade to nothing; this gives it real statistics."""
    for layer in model.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.0
    model(data if len(data) > 1 else data[0], training=True)


def convert(model, path, mode="int8", *, data=None, io=None, open_batch=False, per_tensor=False):
    """`mode` is float, float16, hybrid, int8 or int16."""
    data = calibration_data(model) if data is None else data
    if isinstance(model, keras.Model):
        settle_normalization(model, data)
        if not open_batch:
            inputs = [keras.Input(batch_shape=(1, *x.shape[1:]), name=x.name) for x in model.inputs]
            model = keras.Model(inputs, model(inputs if len(inputs) > 1 else inputs[0]))
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    if mode != "float":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if mode == "float16":
        converter.target_spec.supported_types = [tf.float16]
    if mode in ("int8", "int16"):
        converter.representative_dataset = lambda: (
            [x[i : i + 1] for x in data] for i in range(len(data[0]))
        )
        converter.inference_input_type = converter.inference_output_type = tf.as_dtype(io or mode)
        converter._experimental_disable_per_channel_quantization_for_dense_layers = per_tensor
    if mode == "int16":
        operators = tf.lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
        converter.target_spec.supported_ops = [operators]
    path.write_bytes(converter.convert())
    return path


def chain(input_shape, *steps):
    x = source = keras.Input(input_shape, name="x")
    for step in steps:
        x = step(x)
    return keras.Model(source, x)


def normalized_conv(x, filters, kernel=3, **options):
    x = layers.Conv2D(filters, kernel, padding="same", use_bias=False, **options)(x)
    return layers.ReLU()(layers.BatchNormalization()(x))


def application(constructor, **options):
    return constructor(
        input_shape=(64, 64, 3), weights=None, classes=10, classifier_activation=None, **options
    )


def unet():
    source = keras.Input((32, 32, 3), name="image")
    fine = normalized_conv(source, 8)
    middle = normalized_conv(layers.MaxPooling2D()(fine), 16)
    x = normalized_conv(layers.MaxPooling2D()(middle), 24)
    x = layers.Conv2DTranspose(16, 3, strides=2, padding="same", activation="relu")(x)
    x = normalized_conv(layers.Concatenate()([x, middle]), 16)
    x = layers.UpSampling2D(interpolation="bilinear")(x)
    x = normalized_conv(layers.Concatenate()([x, fine]), 8)
    return keras.Model(source, layers.Conv2D(2, 1, activation="sigmoid")(x))


def fomo():
    """A MobileNetV2 trunk cut at an eighth of the input, and a class map on top."""
    trunk = keras.applications.MobileNetV2((64, 64, 1), alpha=0.35, weights=None, include_top=False)
    x = layers.Conv2D(32, 1, activation="relu")(trunk.get_layer("block_6_expand_relu").output)
    return keras.Model(trunk.input, layers.Softmax()(layers.Conv2D(4, 1)(x)))


def tcn():
    source = keras.Input((64, 3), name="window")
    x = layers.Conv1D(12, 1)(source)
    for dilation in (1, 2, 4, 8):
        branch = layers.Conv1D(12, 3, padding="causal", dilation_rate=dilation, activation="relu")(
            x
        )
        x = x + layers.Conv1D(12, 3, padding="causal", dilation_rate=dilation)(branch)
    return keras.Model(source, layers.Dense(6)(x[:, -1]))


def transformer():
    source = keras.Input((16, 8), name="window")
    x = layers.Dense(24)(source)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 12)(x, x))
    x = layers.LayerNormalization()(x + layers.Dense(24)(layers.Dense(48, activation="relu")(x)))
    return keras.Model(source, layers.Dense(5)(layers.GlobalAveragePooling1D()(x)))


def inverted_residual():
    source = keras.Input((12, 12, 8), name="x")
    x = layers.DepthwiseConv2D(3, padding="same", activation="relu6")(
        normalized_conv(source, 32, 1)
    )
    return keras.Model(source, source + layers.Conv2D(8, 1)(x))


APPLICATIONS = {
    "mobilenet_v1": lambda: application(keras.applications.MobileNet, alpha=0.25),
    "mobilenet_v2": lambda: application(keras.applications.MobileNetV2, alpha=0.35),
    "mobilenet_v3": lambda: application(
        keras.applications.MobileNetV3Small, alpha=0.75, include_preprocessing=False
    ),
    "efficientnet_b0": lambda: application(keras.applications.EfficientNetB0),
    "unet": unet,
    "fomo": fomo,
    "tcn": tcn,
    "transformer": transformer,
}


def convert_application(name, folder, mode="int8"):
    keras.utils.set_random_seed(0)
    model = APPLICATIONS[name]()
    # EfficientNet scales pixels itself.
    data = calibration_data(model, 0, 255) if name == "efficientnet_b0" else None
    return convert(model, folder / f"{name}.tflite", mode, data=data)
