"""Front ends against the libraries that define them, and whole pipelines against the models' own."""

from pathlib import Path

import keras
import numpy as np
import pytest
import soundfile
import tensorflow as tf
from pymicro_wakeword import MicroWakeWord, MicroWakeWordFeatures
from tensorflow.lite.experimental.microfrontend.python.ops import audio_microfrontend_op

import mcusplit
from mcusplit.model.frontends import load_model
from support.checks import judged_values
from support.environment import run_in_pytorch, shared_model
from support.onnx_models import OnnxBuilder, run_onnx
from support.signal_models import features_of, noisy_chirp
from support.speech import RATE, WAKE_WORDS, manifest, saved, spoken, with_pauses

# As docs/front-ends.md states them: of a natural logarithm, in decibels, and of a plain band's largest.
ERRORS = {
    "float": {"natural": 2e-3, "db": 1e-2, "plain": 1e-5},
    "fixed": {"natural": 5e-3, "db": 2e-2, "plain": 2e-4},
}
LIBRARY_CASES = {
    "abs(librosa.stft(y, n_fft=512, win_length=300))": ("librosa-stft:fft=512,frame=300", "plain"),
    "melspectrogram(y=y, sr=22050)": ("librosa-mel", "plain"),
    "librosa.power_to_db(melspectrogram(y=y, sr=16000, n_fft=480, hop_length=160, n_mels=40, fmin=50, htk=True, center=False), ref=np.max)": (  # noqa: E501
        "librosa-logmel:sr=16000,n_fft=480,hop_length=160,fmin=50,mel=htk,pad=no,ref=max",
        "db",
    ),
    "librosa.amplitude_to_db(abs(librosa.stft(y, n_fft=256, window='hamming', pad_mode='reflect')))": (
        "librosa-stft:fft=256,window=hamming,pad=reflect,log=db,top_db=80",
        "db",
    ),
    "mfcc(y=y, sr=16000, n_mfcc=13, n_fft=1024, n_mels=30)": (
        "librosa-mfcc:sr=16000,fft=1024,bands=30",
        "db",
    ),
    "Spectrogram(n_fft=250, win_length=199)(x)": ("torchaudio-stft:fft=250,frame=199", "plain"),
    "AmplitudeToDB()(MelSpectrogram(n_mels=40, norm='slaney', mel_scale='slaney')(x))": (
        "torchaudio-logmel:norm=slaney,mel=slaney",
        "db",
    ),
    "MFCC()(x)": ("torchaudio-mfcc", "db"),
    "MFCC(n_mfcc=12, log_mels=True, melkwargs={'n_mels': 23, 'f_max': 7000, 'center': False})(x)": (
        "torchaudio-mfcc:bands=23,high=7000,pad=no,log=natural,top_db=0",
        "natural",
    ),
}


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """Speech over a microphone's own noise."""
    speech = spoken("yes no, stop and go", tmp_path_factory.mktemp("speech"))[:RATE]
    return np.round(20_000 * speech + np.random.default_rng(0).normal(0, 4, RATE)).astype(np.int16)


def assert_is_near(text, samples, right, kind):
    """`right` is [frames, features]."""
    for arithmetic, errors in ERRORS.items():
        own = f"{text}{',' if ':' in text else ':'}arithmetic={arithmetic}"
        error = abs(features_of(own, samples, *right.shape)[:, 0] - right).max()
        assert error <= errors[kind] * (right.max() if kind == "plain" else 1), own


def tf_features(samples, frame, step, fft, *mel, **options):
    spectra = abs(tf.signal.stft(tf.constant(samples, tf.float32), frame, step, fft, **options))
    return (
        spectra @ tf.signal.linear_to_mel_weight_matrix(mel[0], fft // 2 + 1, RATE, *mel[1:])
        if mel
        else spectra
    )


def mlperf_features(samples):
    logarithms = tf.math.log(
        tf_features(samples / samples.max(), 480, 320, 512, 40, 20, 4000) + 1e-6
    )
    return tf.signal.mfccs_from_log_mel_spectrograms(logarithms)[:, :10].numpy()


def test_the_presets_of_tf_signal(samples):
    real = samples / 32768
    assert_is_near(
        "tf-stft:frame=255,step=128", samples, tf_features(real, 255, 128, 256).numpy(), "plain"
    )
    padded = tf_features(real, 400, 160, 600, 20, pad_end=True, window_fn=tf.signal.hamming_window)
    text = "tf-logmel:fft=600,frame=400,pad=end,window=hamming"
    assert_is_near(text, samples, np.log(padded + 1e-6), "natural")
    assert_is_near("mlperf-kws", samples, mlperf_features(samples), "natural")


def test_the_presets_of_librosa_and_torchaudio(samples, tmp_path):
    np.save(tmp_path / "signal.npy", samples)
    script = Path(__file__).with_name("library_features.py").read_text()
    run_in_pytorch(f"CASES = {list(LIBRARY_CASES)!r}\n{script}", tmp_path)
    rights = np.load(tmp_path / "features.npz").values()
    for (text, kind), right in zip(LIBRARY_CASES.values(), rights, strict=True):
        assert_is_near(text, samples, right.T, kind)


def test_each_axis_of_a_sensor_has_its_own_spectrum():
    readings = noisy_chirp(200, axes=3)
    right = np.stack(
        [tf_features(axis * 8 / 32768, 32, 12, 32) for axis in readings.T.astype(float)], 1
    )
    own = features_of("tf-stft:axes=3,rate=100,range=8,frame=32,step=12", readings, len(right), 17)
    np.testing.assert_allclose(own, right, atol=1e-5 * right.max())


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ("microwakeword:divisor=1", {"window_size": 30, "num_channels": 40}),
        ("micro:pcan=no,log=no", {"enable_pcan": False, "enable_log": False}),
        (
            "micro:rate=44100,frame=32ms,step=20ms,low=300,high=9477,pcan_strength=0.7,gain_bits=19,scale_shift=8",
            {"sample_rate": 44100, "window_size": 32, "window_step": 20, "lower_band_limit": 300.0}
            | {"upper_band_limit": 9477.0, "pcan_strength": 0.7, "gain_bits": 19, "scale_shift": 8},
        ),
    ],
)
def test_the_micro_front_end_equals_tensorflows_to_the_bit(text, settings, samples):
    signal = np.concatenate(
        [samples, noisy_chirp(30_000).ravel(), np.full(999, -32768, np.int16), samples // 9]
    )
    right = audio_microfrontend_op.audio_microfrontend(tf.constant(signal), **settings).numpy()
    np.testing.assert_array_equal(features_of(text, signal, *right.shape)[:, 0], right)


@pytest.mark.parametrize("arithmetic", ERRORS)
def test_kws_decides_as_its_own_pipeline(arithmetic, tmp_path):
    words, path = (
        ("down", "go", "left", "no", "off", "on", "right", "stop", "up", "yes"),
        shared_model("kws"),
    )
    files = [
        saved(
            tmp_path / "clips" / f"{i}.wav",
            np.resize(np.pad(spoken(x, tmp_path), (2000, RATE)), RATE),
        )
        for i, x in enumerate(words)
    ]
    preprocessing = mcusplit.Preprocessing(front_end=f"mlperf-kws:arithmetic={arithmetic}")
    result = mcusplit.run(
        path, ["host"], tmp_path / "out", preprocessing=preprocessing, inputs=tmp_path / "clips"
    )
    features = np.array([mlperf_features(soundfile.read(file)[0]) for file in files])
    ((name, scores),) = result.outputs.items()
    right = [each[name].argmax() for each in judged_values(path, {name}, features)]
    assert (result.ok, scores.argmax(-1).ravel().tolist()) == (True, right)
    assert len(set(right)) > 4


@pytest.fixture(scope="module")
def wake_words(tmp_path_factory):
    return with_pauses(tmp_path_factory.mktemp("words"), *(x.replace("_", " ") for x in WAKE_WORDS))


@pytest.mark.sweep
@pytest.mark.parametrize("name", WAKE_WORDS)
def test_a_wake_word_is_heard_when_its_own_pipeline_hears_it(name, wake_words, tmp_path):
    judge, sound = (
        MicroWakeWord.from_config(manifest(name)),
        soundfile.read(wake_words, dtype="int16")[0],
    )
    frames = MicroWakeWordFeatures().process_streaming(sound.tobytes())
    means = np.array([judge.process_streaming_prob(frame) for frame in frames][2::3])
    # The second threshold is one that this voice passes, on the steep part of the rise.
    for threshold in (judge.probability_cutoff, 0.6 * means.max()):
        result = mcusplit.run(
            manifest(name), ["host"], tmp_path, inputs=wake_words, threshold=threshold, pause_ms=0
        )
        rises = np.flatnonzero(np.diff(means > threshold, prepend=False) & (means > threshold))
        assert result.ok
        # Its features and LiteRT's kernels round otherwise, so a rise may come one step apart.
        seconds = [x.seconds for x in result.events]
        assert seconds == pytest.approx(0.05 + 0.03 * rises, abs=0.031)


def assert_is_one_step(model, right, signals, folder, atol):
    result = mcusplit.run(model, ["host"], folder / "out", inputs=signals)
    operators = [
        layer.operator for layer in load_model(folder / "out" / "reference.tflite").graph.layers
    ]
    assert (result.ok, operators[0], "LOG" in operators) == (True, "SPECTRUM", False)
    np.testing.assert_allclose(
        next(iter(result.outputs.values())).reshape(right.shape), right, atol=atol
    )


def test_kerass_mel_spectrogram_runs_and_is_quantised_after_its_logarithm(samples, tmp_path):
    mel = keras.layers.MelSpectrogram(
        fft_length=400, sequence_stride=160, sequence_length=300, num_mel_bins=12
    )
    model = keras.Sequential([keras.Input((2000,)), mel, keras.layers.Dense(3)])
    signals = (samples / 32768).astype(np.float32).reshape(-1, 2000)
    assert_is_one_step(
        model, np.concatenate([model(x[None]) for x in signals]), signals, tmp_path, 0.02
    )
    path, preprocessing = (
        saved(tmp_path / "a.wav", samples, samples // 30),
        mcusplit.Preprocessing(front_end="waveform"),
    )
    result = mcusplit.run(
        model,
        ["host"],
        tmp_path / "int8",
        calibration=path,
        inputs=path,
        preprocessing=preprocessing,
    )
    assert (result.ok, result.damage, result.devices[0].arena_bytes < 8000) == (True, None, True)


@pytest.mark.parametrize("takes_parts", [False, True])
def test_rfft2d_equals_tensorflows(takes_parts, samples, tmp_path):
    @tf.function(input_signature=[tf.TensorSpec([1, 2000])])
    def spectrogram(x):
        if takes_parts:
            bins = tf.signal.rfft(tf.reshape(x, (20, 100)), [120])
            return tf.math.real(bins) - 2 * tf.math.imag(bins)
        return tf.math.log(tf_bands(x) + 1e-6)

    def tf_bands(x):
        return abs(
            tf.signal.stft(x, 255, 128, pad_end=True)
        ) @ tf.signal.linear_to_mel_weight_matrix(9, 129)

    converter = tf.lite.TFLiteConverter.from_concrete_functions(
        [spectrogram.get_concrete_function()], spectrogram
    )
    (path := tmp_path / "net.tflite").write_bytes(converter.convert())
    signals = (samples / 32768).astype(np.float32).reshape(-1, 1, 2000)
    assert_is_one_step(path, np.array([spectrogram(x) for x in signals]), signals, tmp_path, 2e-3)
    assert not any(layer.unsupported for layer in mcusplit.analyze(path).layers)
    mcusplit.split(path, tmp_path / "groups")
    assert "RFFT2D" in {
        x.operator
        for x in load_model(tmp_path / "groups/groups/tflite/group_0.tflite").graph.layers
    }


def test_onnxs_stft_as_pytorch_writes_it(samples, tmp_path):
    net = OnnxBuilder(2000)
    padded = net.node("Unsqueeze", net.node("Pad", "x", [0, 100, 0, 100], mode="reflect"), [2])
    window = net.constant(np.hanning(200), np.float32)
    bins = net.node("STFT", padded, net.constant(80), window, net.constant(200))
    powers = net.node(
        "Pow", net.node("ReduceL2", bins, axes=[3], keepdims=0), net.constant(2, np.float32)
    )
    bands = net.node("MatMul", powers, net.constant(np.tri(101, 7, -9), np.float32))
    net.node(
        "Log",
        net.node(
            "Clip", net.node("Transpose", bands, perm=[0, 2, 1]), net.constant(1e-5, np.float32)
        ),
    )
    path, signals = net.save(tmp_path), (samples / 32768).astype(np.float32).reshape(-1, 2000)
    assert_is_one_step(path, run_onnx(path, signals), signals, tmp_path, 2e-3)
