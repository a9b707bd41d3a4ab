"""Advice is tried before it is given, and no option is ignored without a word."""

import re

import pytest

import mcusplit
from support.builder import Builder, residual_network
from support.environment import shared_model

PICO = "pico:flash=214K"


def test_more_boards_are_advised_with_a_link_that_they_have():
    model = shared_model("ad01")
    problem = mcusplit.analyze(model, [PICO] * 2, link="chain").problem
    assert "1 more pico of the same limits, --link host, and no cuts" in problem
    assert mcusplit.analyze(model, [PICO] * 3).fits
    assert "It fits as it is with --bits 4" in problem
    assert mcusplit.analyze(model, [PICO] * 2, link="chain", bits=4).fits


def test_compression_is_not_advised_where_it_falls_short():
    model, boards = shared_model("ad01"), ["qemu-m4:flash=141K"]
    assert not mcusplit.analyze(model, boards, bits=4).fits
    assert "--bits" not in mcusplit.analyze(model, boards).problem


@pytest.mark.slow
@pytest.mark.parametrize(("ram", "helps"), [("20K", True), ("8K", False)])
def test_streaming_is_advised_only_where_it_is_enough(ram, helps):
    model, boards = shared_model("vww"), [f"qemu-m4:ram={ram}"]
    assert ("--stream-input" in mcusplit.analyze(model, boards).problem) == helps
    assert mcusplit.analyze(model, boards, stream_input=True).fits == helps


def test_the_native_back_end_is_advised_where_it_fits():
    model = shared_model("resnet")
    assert "native" in mcusplit.analyze(model, ["qemu-m4:ram=32K"], backend="tflm").problem
    assert "native" not in mcusplit.analyze(model, ["qemu-m4:ram=8K"], backend="tflm").problem


@pytest.mark.parametrize("board_count", [1, 2])
def test_a_cut_that_holds_a_wide_tensor_takes_the_blame(board_count, tmp_path):
    net = Builder()
    net.conv(net.conv(net.input(1, 40, 24, 1), 32), 1)
    model, boards = net.save(tmp_path), ["qemu-m4:ram=12K"] * board_count
    problem = mcusplit.analyze(model, boards, split_at=[0]).problem
    assert "the cut after layer 0 sets the floor, as the 30,720 bytes that cross it" in problem
    assert "Leave out the cuts" in problem
    assert not re.search(r"\(CONV_2D\) sets the floor", problem)
    assert mcusplit.analyze(model, boards).fits


def long_sequence(rows):
    net = Builder()
    net.conv(net.conv(net.input(1, rows, 1, 3), 16, kernel=(3, 1)), 1, kernel=(3, 1))
    return net


@pytest.mark.parametrize(
    ("rows", "options", "said"),
    [
        (1025, {"optimize": "ram", "stream_input": True}, "held, as it has 1,025 rows"),
        (1025, {"optimize": "ram"}, "runs whole, as it has 1,025 rows"),
        (1024, {"optimize": "ram", "stream_input": True}, None),
        (40, {"stream_input": True}, "held, as the fastest schedule fits"),
        (40, {"objective": "throughput"}, "--objective throughput changes nothing"),
        (40, {"link": "chain"}, "--link chain changes nothing"),
    ],
)
def test_an_option_that_does_not_take_effect_says_why(rows, options, said, tmp_path, caplog):
    assert mcusplit.analyze(long_sequence(rows).save(tmp_path), ["qemu-m4"], **options).fits
    assert said in caplog.text if said else not caplog.text


def test_analyze_compresses_with_no_board(tmp_path, caplog):
    report = mcusplit.analyze(shared_model("kws"), bits=4).compression
    assert report.stored_bytes < 0.7 * report.plain_bytes
    assert "No effect" not in caplog.text
    assert not mcusplit.analyze(residual_network().save(tmp_path), bits=4).compression.tensors
    assert "No effect from --bits 4" in caplog.text


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"optimize": "ram", "baud": 9600}, "--baud, --optimize: there is no --board"),
        ({"backend": "tflm"}, "--backend: there is no --board"),
        ({"providers": ["CPUExecutionProvider"]}, "--providers: the model is not ONNX"),
    ],
)
def test_options_with_nothing_to_act_on_are_named(options, said, tmp_path, caplog):
    mcusplit.analyze(residual_network().save(tmp_path), **options)
    assert said in caplog.text
