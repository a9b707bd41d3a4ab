import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import mcusplit
from mcusplit.ir.graph import FLOAT32, INT8
from support.builder import Builder, quantization, residual_network
from support.environment import CHECKOUT


@pytest.mark.slow
def test_seeded_damage_is_refused_or_harmless_under_a_memory_cap():
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "support.damage", "0", "500"]
    done = subprocess.run(
        command, cwd=CHECKOUT / "tests", env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-30:] + done.stderr
    assert done.stdout.count("refused") > 250


def with_output(net, **changes):
    last = net.layers[-1]
    net.layers[-1] = replace(last, outputs=(replace(last.outputs[0], **changes),))


def make_cycle(net):
    net.layers[3] = replace(
        net.layers[3], inputs=(net.layers[3].inputs[0], net.layers[4].outputs[0])
    )


def make_bad_index(net):
    indices = net.constant([9])
    net.layer(
        "GATHER",
        [net.layers[-1].outputs[0], indices],
        net.activation((1, 1)),
        "GatherOptions",
        axis=1,
    )


def make_huge_fill(net):
    huge = net.layer(
        "FILL", [net.constant([2**15, 2**15]), net.constant(1, FLOAT32)], net.tensor((), FLOAT32)
    )
    net.layer("ABS", [huge], net.tensor((), FLOAT32))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (make_cycle, "before it is written"),
        (make_bad_index, r"GATHER\) is not defined for the values"),
        (make_huge_fill, r"FILL\) needs tensor .* \(32768, 32768\)"),
        (lambda net: with_output(net, shape=(2**20, 2**20)), "limit of 64 MiB. Use a model that"),
        (lambda net: with_output(net, shape=(1, -5)), "impossible shape"),
        (lambda net: with_output(net, shape=(1, 6)), r"shape \(1, 5\), not \(1, 6\)"),
        (lambda net: with_output(net, quantization=quantization(0.0)), "scale that is zero"),
        (lambda net: with_output(net, quantization=quantization(np.nan)), "not a number"),
        (lambda net: with_output(net, quantization=quantization(1.0, 300)), "zero point outside"),
    ],
)
def test_each_kind_of_damage_is_named(damage, message, tmp_path):
    net = residual_network()
    damage(net)
    with pytest.raises(mcusplit.InputError, match=message):
        mcusplit.generate(net.save(tmp_path), ["host"], tmp_path / "out")


def test_the_operator_count_has_a_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("mcusplit.model.frontends.tflite.reader.MAX_LAYERS", 8)
    with pytest.raises(
        mcusplit.InputError, match=r"operators than the limit of 8\. Use a model that"
    ):
        mcusplit.analyze(residual_network().save(tmp_path))


def test_one_buffer_used_many_times_counts_each_time(tmp_path):
    net = Builder()
    x = net.input(1, 2048)
    weights = net.constant(np.zeros((2048, 2048)), INT8, quantization(1.0))
    for _ in range(300):
        x = net.layer(
            "FULLY_CONNECTED", [x, weights], net.like(x, x.shape), "FullyConnectedOptions"
        )
    with pytest.raises(mcusplit.InputError, match=r"limit of 1024 MiB\. Use a model that"):
        mcusplit.analyze(net.save(tmp_path))
