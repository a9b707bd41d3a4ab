import re

import numpy as np

import mcusplit
from mcusplit.device.verification import Tolerance
from mcusplit.device.verification.right_answers import right_answers
from mcusplit.ir.graph import FLOAT32
from mcusplit.ir.ops import Reference
from mcusplit.model.frontends import load_model
from mcusplit.model.samples import load_samples, seeded_samples
from support.builder import Builder
from support.environment import SANITIZED_HOST


def judged_values(path, names, samples=8, reference="tflite-micro"):
    """The judges' values of the named tensors; `samples` is a count of seeded ones, or arrays."""
    model = load_model(path)
    wanted = [tensor for tensor in model.graph.tensors() if tensor.name in names]
    samples = (
        seeded_samples(model.graph, samples)
        if isinstance(samples, int)
        else load_samples(model.graph, samples)
    )
    with right_answers(model, wanted, samples) as expected:
        assert expected.reference == reference
        return [
            {tensor.name: np.array(values) for tensor, values in each.items()}
            for each in expected.values
        ]


def assert_same(ours, right, label=""):
    if right.dtype == FLOAT32:
        np.testing.assert_allclose(
            ours, right, Tolerance.rtol, Tolerance.atol, equal_nan=False, err_msg=label
        )
    else:
        np.testing.assert_array_equal(ours, right, err_msg=label, strict=True)


def assert_reference_is_right(path, sample_count=8, reference="tflite-micro"):
    graph = load_model(path).graph
    writers = {tensor: layer for layer in graph.layers for tensor in layer.outputs}
    expected = judged_values(path, {tensor.name for tensor in writers}, sample_count, reference)
    numpy_reference = Reference(graph)
    for sample, right in zip(seeded_samples(graph, sample_count), expected, strict=True):
        ours = numpy_reference.run(sample)
        for tensor, layer in writers.items():
            assert_same(ours[tensor], right[tensor.name], layer.label)


def assert_firmware_is_right(path, boards, folder, reference="tflite-micro", **options):
    result = mcusplit.run(path, boards, folder / "project", **options)
    assert result.reference == reference
    assert result.ok, [device.difference for device in result.devices]
    return result


def assert_prediction_holds(path, board, device, **options):
    (estimate,) = mcusplit.analyze(path, [board], **options).devices
    sizes = (estimate.flash_bytes, device.flash_bytes), (estimate.ram_bytes, device.ram_bytes)
    for predicted, real in () if device.twin else sizes:
        assert real <= predicted <= real + max(0.03 * real, 2048)
    if instructions := device.instructions or device.twin_instructions:
        assert abs(estimate.instructions - instructions) <= 0.05 * instructions
    if device.cycles:
        assert abs(estimate.cycles - device.cycles) <= 0.05 * device.cycles


def assert_runs_whole_and_split(path, folder, reference="tflite-micro", **options):
    """Split on the host under sanitizers, and with no cuts on Cortex-M4, whose result it returns."""
    cuts = mcusplit.analyze(path).cuts
    thirds = sorted({cuts[len(cuts) * third // 3].after for third in (1, 2)}) if cuts else []
    runs = [([SANITIZED_HOST], thirds), (["qemu-m4"], [])]
    for boards, split_at in runs:
        result = assert_firmware_is_right(
            path, boards, folder, reference, split_at=split_at, **options
        )
    return result


def swept(sweeps, seed, folder):
    net = Builder(seed)
    for sweep in sweeps:
        sweep(net)
    return net.save(folder)


def kernels_in(folder):
    (source,) = folder.glob("project/src/*/net_model.c")
    return set(re.findall(r"mcs_(\w+)_row\(&layer", source.read_text()))
