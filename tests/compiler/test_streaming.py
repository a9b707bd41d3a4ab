"""Incremental models and the C that feeds them, on the PC."""

import json
import subprocess

import numpy as np
import pytest
import soundfile

import mcusplit
from mcusplit.ir.graph import FLOAT32
from mcusplit.model.frontends.tflite import write_tflite
from mcusplit.target.plan import WHOLE_FILE
from support.builder import Builder
from support.environment import SANITIZED_HOST, cli_json, shared_model
from support.signal_models import noisy_chirp
from support.sliding_models import assert_equals_each_window, check, gesture_network
from support.speech import RATE, manifest, saved, spoken, with_pauses

pytestmark = pytest.mark.usefixtures("wheel")

# Prints each output and event, for the samples on its standard input in chunks of changing sizes.
LISTENER = r"""
#include <stdio.h>
#include "net_audio.h"
static void print_output(void *context, const mcs_tensor_t *output) {
    fprintf((FILE *)context, "output %.9g\n", mcs_get_real(output, 0));
}
static void print_event(void *context, const mcs_event_t *event) {
    fprintf((FILE *)context, "event %.9g %.9g %s\n", event->seconds, event->score, event->label);
}
int main(void) {
    static int16_t samples[3000];
    size_t count, wanted = 1;
    net_on_output(print_output, stdout);
    net_on_event(print_event, stdout);
    if (net_push_audio(samples, 1) != MCS_ERROR_NOT_READY || net_init() != MCS_OK) return 1;
    if (net_push_audio(samples, 2999) != MCS_OK || net_reset_audio() != MCS_OK) return 1;
    puts("start");
    while ((count = fread(samples, 2, wanted = wanted * 7 % 2999, stdin)) > 0) {
        if (net_push_audio(samples, count) != MCS_OK) return 1;
    }
    return 0;
}
"""
READER = r"""
#include <stdio.h>
#include "net_input.h"
#include "net_model.h"
int main(void) {
    static net_window_t window;
    float reading[NET_INPUT_CHANNELS];
    mcs_tensor_t input, output;
    if (net_init() != MCS_OK || net_input(0, 0, &input) != MCS_OK) return 1;
    while (fread(reading, sizeof reading, 1, stdin) == 1) {
        if (!net_push_reading(&window, reading)) continue;
        net_put_window(&input, &window);
        if (net_invoke(0) != MCS_OK || net_output(0, 0, &output) != MCS_OK) return 1;
        if (net_window_is_full(&window)) fwrite(output.data, 1, output.bytes, stdout);
    }
    return 0;
}
"""


def fed(main, data, model, folder, **options):
    mcusplit.generate(model, ["host"], folder / "c", form="c", name="net", verify=False, **options)
    (folder / "main.c").write_text(main)
    sources = [folder / "main.c", *(folder / "c").glob("net_*.c")]
    flags = [
        "-std=c99",
        "-O1",
        "-Wall",
        "-Wextra",
        "-Werror",
        "-fsanitize=address",
        f"-I{folder / 'c'}",
    ]
    subprocess.run(["cc", *flags, *sources, "-lm", "-o", folder / "program"], check=True)
    return subprocess.run(
        [folder / "program"], input=data.tobytes(), capture_output=True, check=True
    ).stdout


@pytest.mark.sweep(keep=3)
@pytest.mark.parametrize("seed", range(24))
def test_a_sliding_network_equals_the_wheel_on_each_window(seed, tmp_path):
    check(seed, SANITIZED_HOST, tmp_path)


def test_the_helper_pushes_whole_rows_and_the_windows_start_at_the_first(tmp_path):
    net = Builder(2)
    x = net.conv(net.input(1, 13, 5, 1), 4, stride=(2, 1))
    net.dense(net.reshape(x, 1, x.elements), 6)
    path, log = net.save(tmp_path), np.random.default_rng(0).normal(0, 0.3, (40, 5)).astype(FLOAT32)
    preprocessing = mcusplit.Preprocessing(window=13, stride=4)
    (whole,) = mcusplit.run(
        path, ["host"], tmp_path / "a", inputs=log, preprocessing=preprocessing
    ).outputs.values()
    assert (
        fed(READER, log, path, tmp_path, incremental=True, preprocessing=preprocessing)
        == whole.tobytes()
    )


def test_cuts_and_recordings_work_and_the_whole_model_is_the_judge(tmp_path):
    net = gesture_network(40)
    assert_equals_each_window(net.save(tmp_path), net.inputs[0], 6, "host", tmp_path, split_at=[4])
    project = tmp_path / "project"
    mcusplit.record(project, tmp_path / "golden.npz", samples=3)
    assert mcusplit.verify(project, golden=tmp_path / "golden.npz").samples == 3

    other = tmp_path / "other"
    net.layers[-2].inputs[2].data[0] += 30_000
    (tmp_path / "net.tflite").write_bytes(write_tflite(net.graph()))
    options = {"incremental": True, "preprocessing": mcusplit.Preprocessing(stride=6)}
    swapped = mcusplit.generate(tmp_path / "net.tflite", ["host"], other, **options).plan
    plan = json.loads((project / "plan.json").read_text())
    plan["files"][WHOLE_FILE] = swapped.files[WHOLE_FILE]
    (project / "plan.json").write_text(json.dumps(plan))
    (project / WHOLE_FILE).write_bytes((other / WHOLE_FILE).read_bytes())
    assert not mcusplit.verify(project, trace=False).ok


def scoring_network(*shape):
    net = Builder(4)
    x = net.conv(net.input(1, *shape, reach=12), 4, (3, 1))
    net.softmax(net.dense(net.reshape(x, 1, x.elements), 3), beta=0.03)
    return net


def assert_library_hears_the_same(model, samples, inputs, folder, **options):
    result = mcusplit.run(model, ["host"], folder / "project", inputs=inputs, **options)
    lines = (
        fed(LISTENER, samples, model, folder, **options)
        .decode()
        .partition("start\n")[2]
        .splitlines()
    )
    (described,) = json.loads((folder / "project" / "plan.json").read_text())["outputs"]
    (stored,) = result.outputs.values()
    scores = (
        stored.reshape(len(stored), -1)[:, 0].astype(int) - described["zero_point"]
    ) * described["scale"]
    assert [float(x.split()[1]) for x in lines if x.startswith("output")] == pytest.approx(scores)
    events = [x.split(maxsplit=3)[1:] for x in lines if x.startswith("event")]
    assert result.ok
    assert [(pytest.approx(x.seconds), pytest.approx(x.score), x.label) for x in result.events] == [
        (float(seconds), float(score), label) for seconds, score, label in events
    ]
    return result.events


@pytest.mark.parametrize(
    ("front_end", "stride", "incremental", "axes", "usual_score"),
    [
        ("tf-logmel:frame=64,step=24,high=8000", 2, True, 1, 0.26),
        ("micro:frame=64,step=24,divisor=60", 4, True, 1, 0.27),
        (
            "torchaudio-logmel:fft=32,axes=3,rate=100,range=2,arithmetic=fixed,layout=tfa",
            11,
            False,
            3,
            0.45,
        ),
    ],
)
def test_the_library_gives_the_events_that_verify_does(
    front_end, stride, incremental, axes, usual_score, tmp_path
):
    samples = np.tile(noisy_chirp(1500, axes=axes), (4, 1))
    options = {
        "preprocessing": mcusplit.Preprocessing(front_end=front_end, stride=stride),
        "incremental": incremental,
        "class_labels": ['a "b"', "silence", "c"],
        "threshold": usual_score,
        "smoothing": 2,
        "pause_ms": 20,
    }
    path = scoring_network(9, 6, axes).save(tmp_path)
    events = assert_library_hears_the_same(path, samples, samples, tmp_path, **options)
    assert len(events) > 2
    assert all(event.label != "silence" for event in events)


def test_a_manifest_brings_its_settings(tmp_path):
    path = with_pauses(tmp_path, "okay nabu")
    samples = soundfile.read(path, dtype="int16")[0]
    (event,) = assert_library_hears_the_same(manifest("okay_nabu"), samples, path, tmp_path)
    assert (event.label, 2 < event.seconds < 3.2, event.score > 0.85) == ("Okay Nabu", True, True)
    (printed,) = cli_json("verify", tmp_path / "project", "--inputs", path)["events"]
    assert printed == {"label": event.label, "seconds": event.seconds, "score": event.score}


def test_subfolders_name_the_classes(tmp_path):
    for word in ("yes", "left", "bed"):
        saved(
            tmp_path / "clips" / word.title() / "0.wav",
            np.zeros(RATE // 8),
            spoken(word, tmp_path)[: RATE // 2],
        )
    preprocessing = mcusplit.Preprocessing(front_end="mlperf-kws")
    result = mcusplit.run(
        shared_model("kws"),
        ["host"],
        tmp_path / "out",
        preprocessing=preprocessing,
        inputs=tmp_path / "clips",
    )
    (scores,) = result.outputs.values()
    assert np.flatnonzero(np.sum(result.accuracy.confusion, 1)).tolist() == [2, 9, 11]
    assert result.accuracy.share == np.mean(scores.argmax(-1).ravel() == [11, 2, 9])
