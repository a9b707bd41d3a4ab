"""Golden data for training. Only `training.keras` imports TensorFlow. See docs/training.md."""
