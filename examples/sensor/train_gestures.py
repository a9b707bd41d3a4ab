"""Trains gesture.keras on synthetic readings, and writes some of them to readings.csv."""

import keras
import numpy as np

WINDOW_READINGS = 32
SAMPLES = 1500
CALIBRATION_SAMPLES = 60
# Still, shake and wave.
AMPLITUDE_COUNTS = np.array([0, 200, 120])
CYCLES_PER_WINDOW = np.array([0, 7, 1.5])

keras.utils.set_random_seed(0)
random = np.random.default_rng(0)
labels = random.integers(3, size=SAMPLES)
turns = np.outer(CYCLES_PER_WINDOW[labels], np.arange(WINDOW_READINGS) / WINDOW_READINGS)
motion = np.sin(2 * np.pi * (turns[..., None] + random.random((SAMPLES, 1, 3))))
rest = random.uniform(350, 674, (SAMPLES, 1, 3))
counts = rest + AMPLITUDE_COUNTS[labels, None, None] * motion + random.normal(0, 8, motion.shape)

model = keras.Sequential(
    [
        keras.Input((WINDOW_READINGS, 3)),
        keras.layers.Conv1D(8, 5, activation="relu"),
        keras.layers.Conv1D(8, 5, strides=2, activation="relu"),
        keras.layers.GlobalAveragePooling1D(),
        keras.layers.Dense(3, activation="softmax"),
    ]
)
model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics=["accuracy"])
model.fit((counts - 512) / 256, labels, epochs=12, validation_split=0.2, verbose=2)
model.save("gesture.keras")
log = counts[:CALIBRATION_SAMPLES].reshape(-1, 3).round()
np.savetxt("readings.csv", log, "%d", ",", header="x,y,z", comments="")
