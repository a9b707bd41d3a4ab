"""What Keras, TensorFlow's converter and onnxruntime answer, in float and once they quantise."""

import contextlib
import io
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mcusplit.ir.graph import Array
from quantising_cases import Case


def peer_answers(case: Case) -> Iterator[tuple[str, Array]]:
    """The float model's come first."""
    return _onnxruntime(case) if case.path.suffix == ".onnx" else _tensorflow(case)


def _onnxruntime(case: Case) -> Iterator[tuple[str, Array]]:
    import onnxruntime
    from onnxruntime import quantization

    # Its fused integer kernels saturate on processors that have AVX2 but not VNNI.
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    name = onnxruntime.InferenceSession(case.path).get_inputs()[0].name

    def answers(path: Path) -> Array:
        session = onnxruntime.InferenceSession(path, options)
        return np.array([session.run(None, {name: x[None]})[0] for x in case.unseen])

    class Feed:
        def __init__(self) -> None:
            self._batches = ({name: sample[None]} for sample in case.calibration)

        def get_next(self) -> dict[str, Array] | None:
            return next(self._batches, None)

    yield "float", answers(case.path)
    for title, kind in (("int8", "QInt8"), ("16x8", "QInt16")):
        with tempfile.TemporaryDirectory() as folder:
            path, activations = Path(folder) / "model.onnx", quantization.QuantType[kind]
            quantization.quantize_static(
                case.path, path, Feed(), per_channel=True, activation_type=activations
            )
            yield f"onnxruntime, {title}", answers(path)


def _tensorflow(case: Case) -> Iterator[tuple[str, Array]]:
    import keras
    import tensorflow as tf
    import tf_keras

    library = tf_keras if case.path.suffix == ".h5" else keras
    model = library.models.load_model(case.path, compile=False)
    yield "float", model.predict(case.unseen, verbose=0)[:, None]
    wide = tf.lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
    for title, operators in (("int8", tf.lite.OpsSet.TFLITE_BUILTINS_INT8), ("16x8", wide)):
        converter = tf.lite.TFLiteConverter.from_keras_model(model)
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: ([x[None]] for x in case.calibration)
        converter.target_spec.supported_ops = [operators]
        with contextlib.redirect_stdout(io.StringIO()):
            content = converter.convert()
        yield f"TensorFlow, {title}", _interpreted(tf.lite.Interpreter(model_content=content), case)


def _interpreted(interpreter: Any, case: Case) -> Array:
    interpreter.allocate_tensors()
    (entry,), (output,) = interpreter.get_input_details(), interpreter.get_output_details()
    answers = []
    for sample in case.unseen:
        interpreter.set_tensor(entry["index"], sample[None])
        interpreter.invoke()
        answers.append(interpreter.get_tensor(output["index"]))
    return np.array(answers)
