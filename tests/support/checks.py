import numpy as np

import mcusplit
from mcusplit.frontends import load_model
from mcusplit.ops import Reference
from mcusplit.verification import seeded_samples
from mcusplit.verification.expected import run_wheel


def wheel_values(path, names, sample_count=8):
    """The wheel's values of the named tensors, for each seeded sample."""
    model = load_model(path)
    wanted = [tensor for tensor in model.graph.tensors() if tensor.name in names]
    with run_wheel(model, wanted, seeded_samples(model.graph.inputs, sample_count)) as results:
        return [{tensor.name: values for tensor, values in result.items()} for result in results]


def assert_reference_equals_wheel(path, sample_count=8):
    graph = load_model(path).graph
    writers = {tensor: layer for layer in graph.layers for tensor in layer.outputs}
    expected = wheel_values(path, {tensor.name for tensor in writers}, sample_count)
    reference = Reference(graph)
    for sample, right in zip(seeded_samples(graph.inputs, sample_count), expected, strict=True):
        ours = reference.run(sample)
        for tensor, layer in writers.items():
            np.testing.assert_array_equal(ours[tensor], right[tensor.name], err_msg=layer.label)


def assert_firmware_equals_wheel(path, boards, folder, **options):
    result = mcusplit.run(path, boards, folder / "project", **options)
    assert result.reference == "tflite-micro"
    assert result.ok, [device.difference for device in result.devices]
    return result
