"""ONNX graphs of the form that PyTorch exports."""

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper


class OnnxBuilder:
    def __init__(self, *input_shape, opset=17):
        self.random, self.opset = np.random.default_rng(0), opset
        self.nodes, self.initializers = [], []
        self.inputs = [
            helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", *input_shape])
        ]

    def constant(self, values, dtype=None):
        array = np.asarray(values, dtype)
        name = f"c{len(self.initializers)}"
        self.initializers.append(
            numpy_helper.from_array(
                array.astype(np.float32) if array.dtype.kind == "f" else array, name
            )
        )
        return name

    def weights(self, *shape):
        return self.constant(self.random.normal(0, (np.prod(shape[1:]) + 4) ** -0.5, shape))

    def node(self, operator, *inputs, name=None, outputs=1, **settings):
        names = [name or f"{operator.lower()}{len(self.nodes)}_{index}" for index in range(outputs)]
        inputs = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.nodes.append(helper.make_node(operator, inputs, names, **settings))
        return names if outputs > 1 else names[0]

    def conv(self, x, inputs, outputs, *kernel, group=1, **settings):
        return self.node(
            "Conv",
            x,
            self.weights(outputs, inputs // group, *kernel),
            self.weights(outputs),
            group=group,
            **settings,
        )

    def normalized(self, x, channels, **settings):
        positive = self.random.uniform(0.5, 1.5, (2, channels))
        return self.node(
            "BatchNormalization",
            x,
            positive[0],
            self.weights(channels),
            self.weights(channels),
            positive[1],
            **settings,
        )

    def linear(self, x, inputs, outputs, **settings):
        return self.node(
            "Gemm", x, self.weights(outputs, inputs), self.weights(outputs), transB=1, **settings
        )

    def view(self, x):
        """x.view(x.size(0), -1)"""
        batch = self.node("Unsqueeze", self.node("Gather", self.node("Shape", x), 0), [0])
        return self.node("Reshape", x, self.node("Concat", batch, [-1], axis=0))

    def model(self, *outputs):
        described = [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, None)
            for name in outputs or self.nodes[-1].output
        ]
        graph = helper.make_graph(self.nodes, "net", self.inputs, described, self.initializers)
        return helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=8
        )

    def save(self, folder, *outputs, **options):
        onnx.save(self.model(*outputs), folder / "net.onnx", **options)
        return folder / "net.onnx"


def residual_cnn():
    net = OnnxBuilder(3, 16, 16)
    x = net.node("Relu", net.normalized(net.conv("x", 3, 8, 3, 3, pads=[1] * 4, strides=[2, 2]), 8))
    stem = net.node("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2], name="stem")
    branch = net.node(
        "Clip", net.conv(stem, 8, 8, 3, 3, group=8, pads=[1] * 4), 0.0, 6.0, name="middle"
    )
    branch = net.conv(branch, 8, 8, 1, 1, name="branch")
    joined = net.node("Relu", net.node("Add", stem, branch), name="joined")
    net.node("Softmax", net.linear(net.view(joined), 128, 10), name="scores")
    return net


def run_onnx(model, samples):
    # Its fused integer kernels saturate on processors that have AVX2 but not VNNI.
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(str(model), options)
    return np.stack(
        [session.run(None, {"x": sample[None].astype(np.float32)})[0] for sample in samples]
    )
