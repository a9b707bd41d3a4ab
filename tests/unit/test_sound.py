"""WAV files, the text of --front-end, manifests, and the pace of a signal."""

import json
import re
import shutil
import tracemalloc

import numpy as np
import pytest
import soundfile

import mcusplit
from mcusplit.ir.graph import FLOAT32, Tensor
from mcusplit.model.samples import SampleFormat, load_samples
from mcusplit.model.samples.front_end import PRESETS, read_front_end
from mcusplit.model.samples.stream import Detection, Stream
from mcusplit.model.streaming.detecting import detections
from mcusplit.model.streaming.layout import fit_layout
from support.builder import Builder
from support.environment import CHECKOUT, shared_model
from support.speech import manifest

TONE = 0.5 * np.sin(2 * np.pi * 440 * np.arange(48000) / 48000)


def heard(path, span=16000):
    net = Builder(dtype=FLOAT32)
    net.inputs.append(net.tensor((1, span, 1), np.int16))
    format = SampleFormat(stream=Stream(span, span, front_end=read_front_end("waveform")))
    return load_samples(net.graph(net.inputs), path, format)


def first_of(samples):
    (values,) = samples.make(0).values()
    return values.ravel() / 32768


@pytest.mark.parametrize("header", ["WAV", "WAVEX"])
@pytest.mark.parametrize("kind", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
def test_every_kind_of_wav_gives_the_same_sound(header, kind, tmp_path, caplog):
    soundfile.write(tmp_path / "A.WAV", TONE[::3], 16000, kind, format=header)
    np.testing.assert_allclose(
        first_of(heard(tmp_path / "A.WAV")), TONE[::3], atol=2**-7 if "8" in kind else 2**-14
    )
    assert not caplog.text


def test_stereo_and_another_rate_are_converted_with_a_notice(tmp_path, caplog):
    soundfile.write(tmp_path / "a.wav", np.stack([1.5 * TONE, 0.5 * TONE], 1), 48000)
    np.testing.assert_allclose(
        first_of(heard(tmp_path / "a.wav"))[200:-200], TONE[600:-600:3], atol=1e-3
    )
    assert "2 channels are mixed" in caplog.text
    assert "48,000 Hz is resampled to 16,000" in caplog.text


def test_a_short_clip_goes_on_with_silence_and_a_long_one_is_cut_into_windows(tmp_path):
    for name, count in (("10.wav", 40_000), ("2.wav", 100), ("._2.wav", 0)):
        soundfile.write(tmp_path / name, np.full(count, 0.25), 16000)
    samples = heard(tmp_path)
    assert [(take.path.name, len(take.results)) for take in samples.takes] == [
        ("2.wav", 1),
        ("10.wav", 2),
    ]
    assert np.flatnonzero(first_of(samples)).tolist() == list(range(100))


def test_a_long_recording_is_not_held_in_memory(tmp_path):
    soundfile.write(tmp_path / "long.wav", np.zeros(10_000_000, np.int16), 16000)
    tracemalloc.start()
    assert heard(tmp_path / "long.wav").count == 625
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 4 << 20


@pytest.mark.parametrize(
    ("write", "words"),
    [
        (lambda path: path.write_bytes(b"ID3 no sound"), "Cannot read the sound"),
        (lambda path: None, "Check the path"),
        (lambda path: soundfile.write(path, np.zeros(0), 16000), "holds no samples"),
        (lambda path: soundfile.write(path, np.full(9, np.nan), 16000, "FLOAT"), "NaN"),
        (lambda path: soundfile.write(path, np.zeros(9), 2), "at 2 Hz"),
    ],
)
def test_a_bad_file_is_named(write, words, tmp_path):
    write(tmp_path / "bad.wav")
    with pytest.raises(mcusplit.InputError, match=rf"(?=.*bad\.wav).*{words}"):
        heard(tmp_path / "bad.wav")


def test_sound_is_never_taken_for_features(tmp_path):
    soundfile.write(tmp_path / "a.wav", TONE, 16000)
    with pytest.raises(mcusplit.InputError, match="--front-end"):
        mcusplit.run(shared_model("kws"), ["host"], tmp_path / "out", inputs=tmp_path / "a.wav")


def test_settings_may_be_typed_as_a_library_names_them():
    plain = read_front_end("librosa-mfcc:rate=16000,step=160,bands=40,high=7500,top_db=0,pad=zeros")
    assert plain == read_front_end(
        " Librosa_MFCC: hop_length = 10 ms, sr=16k, n_mels=40, fmax=7.5kHz, top-db=None, pad=constant,"
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("mfcc", "Choose from: .*tf-mfcc"),
        ("tf-mfcc:bnds=3", "Is it bands"),
        ("tf-mfcc:40", "no KEY=VALUE"),
        ("micro:fft=512", "no KEY=VALUE setting of --front-end micro"),
        ("tf-mfcc:step=1,hop=2", "step twice"),
        ("tf-mfcc:frame=0.03", "frame=0.03"),
        ("tf-mfcc:bands=3ms", "not measured in ms"),
        ("tf-mfcc:rate=1e999", "rate=1e999"),
        ("tf-mfcc:gain=nan", "gain=nan"),
        ("tf-mfcc:top_db=80", "needs log=db"),
        ("tf-mfcc:log=no", "log=no"),
        ("tf-mfcc:mel=slaney", "librosa or torchaudio"),
        ("mlperf-kws:gain=2", "needs peak=no"),
        ("tf-stft:axes=3", "rate, and the range"),
        ("tf-mfcc:fft=1102,frame=1103", "A frame has"),
        ("tf-mfcc:fft=514", "prime factor"),
        ("tf-mfcc:high=9000", "half of its rate"),
        ("tf-mfcc:bands=8", "10 coefficients cannot come from 8"),
        ("tf-logmel:bands=40", "does not hold frames of 40"),
        ("mlperf-kws:length=2s", "15,840 to 16,159 samples"),
    ],
)
def test_a_bad_front_end_says_what_is_wrong(text, words):
    with pytest.raises(mcusplit.InputError, match=words):
        mcusplit.analyze(shared_model("kws"), preprocessing=mcusplit.Preprocessing(front_end=text))


@pytest.mark.parametrize(
    ("text", "shape", "axes", "source_order"),
    [
        ("tf-logmel", (1, 7, 5, 1), (0, 1, 2, 3), "tf"),
        ("librosa-logmel", (1, 5, 7, 1), (0, 1, 2, 3), "ft"),
        ("librosa-logmel:bands=5", (1, 7, 5), (0, 1, 2), "tf"),
        ("torchaudio-logmel", (1, 7, 5), (0, 2, 1), "ft"),
        ("micro:bands=5", (1, 35), (0, 1), "tf"),
        ("torchaudio-stft:fft=8,axes=3,rate=9,range=1", (1, 5, 7, 3), (0, 2, 3, 1), "aft"),
        ("tf-stft:frame=8,step=2,axes=3,rate=9,range=1", (1, 7, 5, 3), (0, 1, 2, 3), "tfa"),
    ],
)
def test_features_lie_as_the_model_had_them(text, shape, axes, source_order):
    layout = fit_layout(read_front_end(text), Tensor("x", shape, FLOAT32), axes)
    features = np.arange(np.prod(shape)).reshape(7, -1, 5)
    in_source = np.einsum(f"taf->{source_order}", features).reshape(
        np.take(shape, np.argsort(axes))
    )
    assert layout.arranged(features).tolist() == in_source.transpose(axes).ravel().tolist()


def test_the_page_lists_every_preset_and_key():
    page = (CHECKOUT / "docs" / "front-ends.md").read_text()
    words = set(re.findall(r"[\w-]+", page))
    assert set(read_front_end("micro").__struct_fields__) - {"kind", "library"} <= words
    assert all(
        name in words or set(name.split("-")) <= {*re.findall(r"\w+", page)} for name in PRESETS
    )


def test_an_event_needs_a_rise_and_waits_out_the_pause():
    scores = np.zeros((14, 2), FLOAT32)
    scores[[1, 2, 3, 4, 5, 6, 7, 11, 12], 0] = scores[[8, 9], 1] = 1
    scores[4, 0] = 0

    def found(pause, background=()):
        events = detections(
            Detection(0.6, 2, pause, background), Tensor("y", (2,), FLOAT32), scores
        )
        return [event[:2] for event in events]

    assert found(0) == [(2, 0), (6, 0), (9, 1), (12, 0)]
    assert found(5) == [(2, 0), (9, 1)]
    assert found(5, [1]) == [(2, 0), (12, 0)]


def test_a_plan_that_cannot_keep_up_is_refused_with_advice_that_holds(tmp_path):
    def analyzed(stride, front_end="mlperf-kws:peak=no,arithmetic=fixed", **options):
        preprocessing = mcusplit.Preprocessing(front_end=front_end, stride=stride)
        return mcusplit.analyze(
            shared_model("kws"), ["nano33ble"], preprocessing=preprocessing, **options
        )

    slow = analyzed(2)
    assert (slow.fits, slow.pace.hop_ms, slow.pace.real_time_share > 1) == (False, 40, True)
    stride = int(re.search(r"keeps up with --incremental, or --stride (\d+)", slow.problem)[1])
    for quick in (analyzed(stride), analyzed(2, incremental=True)):
        assert (quick.fits, quick.pace.real_time_share < 1) == (True, True)
    with pytest.raises(mcusplit.InputError, match="peak=no and a fixed gain"):
        analyzed(2, "mlperf-kws", incremental=True)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"type": "openWakeWord"}, "no microWakeWord manifest"),
        ({"micro": {}}, "probability_cutoff"),
        ({"model": "gone.tflite"}, "gone.tflite does not exist"),
    ],
)
def test_a_bad_manifest_is_refused(change, words, tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(json.loads(manifest("alexa").read_text()) | change))
    with pytest.raises(mcusplit.InputError, match=words):
        mcusplit.analyze(tmp_path / "a.json")


def test_a_manifest_of_version_1_and_the_users_own_settings(tmp_path):
    settings = {"probability_cutoff": 0.5, "sliding_window_average_size": 7}
    values = {
        "type": "micro",
        "wake_word": "é",
        "model": "https://example.org/m/alexa.tflite",
        "micro": settings,
    }
    (tmp_path / "a.json").write_text(json.dumps(values), "utf-8-sig")
    shutil.copy(manifest("alexa").with_suffix(".tflite"), tmp_path)
    samples = mcusplit.generate(
        tmp_path / "a.json", ["host"], tmp_path / "out", threshold=0.7
    ).plan.samples
    assert (samples.class_labels, samples.stream.hop) == (("é",), 960)
    assert (samples.stream.detection.threshold, samples.stream.detection.smoothing) == (0.7, 7)
