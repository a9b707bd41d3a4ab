"""Seeded front ends and Signal operators, and sound to give them."""

from dataclasses import replace

import msgspec
import numpy as np
from flatbuffers import flexbuffers

from mcusplit.ir.graph import BOOL, FLOAT32, INT8, INT16, INT32, UINT8, UINT32, UINT64, Tensor
from mcusplit.ir.ops import Reference
from mcusplit.model.frontends.tflite.schema import TYPE_CODES
from mcusplit.model.samples.front_end import read_front_end
from mcusplit.model.simplify.joining import rewire
from mcusplit.model.streaming.front_end import front_end_graph
from mcusplit.model.streaming.layout import clip_length, fit_layout
from support.builder import Builder

UNCHANGED = np.array([1, 0])


def fitted(text, frames, features):
    """The front end's settings, for an input of so many frames."""
    declared = read_front_end(f"{text}{',' if ':' in text else ':'}layout=taf")
    key = {"mfcc": "coefficients", "stft": "axes"}.get(declared.kind, "bands")
    declared = declared if key == "axes" else msgspec.structs.replace(declared, **{key: features})
    shape = (frames, declared.axes, features)
    return fit_layout(declared, Tensor("input", shape, FLOAT32), range(3)).settings


def features_of(text, signal, frames, features):
    """[frames, axes, features], by the NumPy reference."""
    settings = fitted(text, frames, features)
    output = Tensor("features", (frames, settings.axes, features), FLOAT32)
    graph = front_end_graph(settings, len(signal), output, UNCHANGED, keeps_noise=False)
    return Reference(graph).run({graph.inputs[0]: signal.reshape(graph.inputs[0].shape)})[output]


def noisy_chirp(count, seed=0, axes=1):
    """From nearly silent to clipped."""
    random, places = np.random.default_rng(seed), np.arange(count)[:, None]
    wave = np.sin(places**2 * random.uniform(1, 1.5, axes) / count) + random.normal(
        0, 0.2, (count, axes)
    )
    return (wave * np.geomspace(3, 50_000, count)[:, None]).clip(-32768, 32767).astype(INT16)


def add_front_end(net, kind=None, longest=128):
    pick = net.pick
    kind = kind or pick("micro", "stft", "mel", "logmel", "logmel", "mfcc", "mfcc")
    fft = pick(
        *(x for x in (16, 32, 50, 64, 84, 120, 128, 256, 400, 512) if longest / 8 <= x <= longest)
    )
    frames, frame, features = pick(1, 2, 3), pick(fft, fft - 1, fft * 7 // 8), pick(3, 6, 10)
    words = {"frame": frame, "step": pick(frame // 3, frame // 2, frame + 1)}
    if kind == "micro":
        preset = "micro"
        words |= {
            "pcan": pick("yes", "yes", "no"),
            "log": pick("natural", "natural", "no"),
            "high": 6000,
        }
    else:
        preset, features = (
            f"{pick('tf', 'librosa', 'torchaudio')}-{kind}",
            fft // 2 + 1 if kind == "stft" else features,
        )
        words |= {"fft": fft, "power": pick(1, 2), "arithmetic": pick("float", "fixed")}
        words |= {"window": pick("hann", "hamming"), "peak": pick("no", "no", "max", "abs")}
        words |= {"pad": pick("no", "no", "end", "zeros", "reflect"), "rate": 16000}
        words |= pick({}, {}, {"axes": 3, "range": 4}) if fft < 256 else {}
        words |= {"bands": pick(12, 20)} if kind == "mfcc" else {}
        logarithms = [
            {"log": "db", "top_db": pick(0, 30), "ref": pick(1, "max")},
            {"log": "natural", "top_db": 0},
        ]
        words |= pick(*logarithms, *[{}] * (kind == "stft")) if kind != "mel" else {}
        frames += 2 * (words["pad"] == "reflect")
    settings = fitted(
        f"{preset}:{','.join(f'{k}={v}' for k, v in words.items())}", frames, features
    )
    reach = 700 if kind == "micro" else 60 if settings.log != "no" else 4
    output = net.activation(
        (frames, settings.axes, features), reach, dtype=pick(INT8, INT8, UINT8, INT16, FLOAT32)
    )
    lines = pick(UNCHANGED, net.random.uniform(0.5, 1.5, (settings.axes, features, 2)))
    graph = front_end_graph(
        settings, clip_length(settings, frames), output, lines, keeps_noise=pick(False, True)
    )
    _add_graph(net, graph)


def _add_graph(net, graph):
    own = {t: replace(t, name=net.tensor((), INT8).name) for t in graph.tensors()}
    net.inputs += [own[tensor] for tensor in graph.inputs]
    for layer in graph.layers:
        net.layers.append(replace(rewire(layer, own), number=len(net.layers)))


def front_ends(seed, count=8, kind=None, longest=128):
    net = Builder(seed)
    for _ in range(count):
        add_front_end(net, kind, longest)
    return net


def signal(net, name, inputs, *outputs, **settings):
    """`outputs` are pairs of a shape and a type."""
    tensors = net.layer(f"Signal{name}", inputs, [net.tensor(*each) for each in outputs])
    stored = bytes(flexbuffers.Dumps(settings)) if settings else b""
    net.layers[-1] = replace(net.layers[-1], custom_options=stored)
    return tensors if len(tensors) > 1 else tensors[0]


def plain_input(net, *shape, dtype=INT16):
    net.inputs.append(net.tensor(shape, dtype))
    return net.inputs[-1]


def add_signal_chain(net, length):
    """As micro_speech's, with other sizes and settings."""
    pick, random = net.pick, net.random
    frame, bins, bands = pick(length, length - 3), length // 2 + 1, pick(3, 5, 8)
    window = net.constant(random.integers(0, 5000, frame), INT16)
    x = signal(
        net, "Window", [plain_input(net, frame), window], ((frame,), INT16), shift=pick(12, 14)
    )
    x, bits = signal(net, "FftAutoScale", [x], ((frame,), INT16), ((), INT32))
    x = signal(net, "Rfft", [x], ((2 * bins,), INT16), T=TYPE_CODES[INT16], fft_length=length)
    x = signal(net, "Energy", [x], ((bins,), UINT32), start_index=0, end_index=bins)
    widths = random.integers(0, bins // 3, bands + 1) + (np.arange(bands + 1) == 1)
    weights = random.integers(1, 4096, (2, widths.sum()))
    tables = (*weights, random.integers(0, bins - widths + 1), widths.cumsum() - widths, widths)
    tables = [net.constant(each, INT16) for each in tables]
    x = signal(net, "FilterBank", [x, *tables], ((bands,), UINT64), num_channels=bands)
    x = signal(net, "FilterBankSquareRoot", [x, bits], ((bands,), UINT32))
    even, odd = random.integers(100, 9000, 2).tolist()
    x, noise = signal(
        net,
        "FilterBankSpectralSubtraction",
        [x],
        *[((bands,), UINT32)] * 2,
        alternate_one_minus_smoothing=16384 - odd,
        alternate_smoothing=odd,
        clamping=pick(False, True),
        min_signal_remaining=pick(0, 819, 6000),
        num_channels=bands,
        one_minus_smoothing=16384 - even,
        smoothing=even,
        smoothing_bits=pick(6, 10, 12),
        spectral_subtraction_bits=14,
    )
    gains = net.constant(random.integers(-3000, 20000, 125), INT16)
    x = signal(net, "PCAN", [x, noise, gains], ((bands,), UINT32), snr_shift=pick(6, 12, 18))
    settings = {"input_correction_bits": pick(0, 3), "output_scale": pick(64, 1600)}
    signal(net, "FilterBankLog", [x], ((bands,), INT16), **settings)


def add_transforms(net, length, dtype):
    rows, given = net.pick((), (2,)), net.pick(length, length - 1, length // 2)
    settings = {"T": TYPE_CODES[dtype], "fft_length": length}
    source = plain_input(net, *rows, given, dtype=dtype)
    if dtype == INT32:
        source = net.layer(
            "MUL", [source, net.constant(10**7)], net.like(source, source.shape), "MulOptions"
        )
    bins = signal(net, "Rfft", [source], ((*rows, length + 2), dtype), **settings)
    signal(net, "Irfft", [bins], ((*rows, length), dtype), **settings)


def add_delays(net):
    pick = net.pick
    rows, step, count = pick((), (3,)), pick(2, 3, 5), pick(1, 2, 3)
    size, shape = step + pick(0, 1, step, 7), (*rows, count * step)
    signal(net, "Delay", [plain_input(net, *shape)], (shape, INT16), delay_length=pick(0, 1, 4, 20))
    settings = {"frame_size": size, "frame_step": step, "prefill": pick(False, True)}
    if size % step == 0 or settings["prefill"] or count == 1:
        framed = ((*rows, count, size), INT16)
        signal(net, "Framer", [plain_input(net, *shape)], framed, ((), BOOL), **settings)
    dtype = pick(INT16, FLOAT32)
    frames = plain_input(net, *rows, count, size, dtype=dtype)
    signal(net, "OverlapAdd", [frames], (shape, dtype), T=TYPE_CODES[dtype], frame_step=step)
    left, right = pick(0, 1, 2), pick(0, 0, 2)
    settings = {"num_channels": size, "stacker_left_context": left, "stacker_right_context": right}
    stacked, hop = ((size * (left + right + 1),), INT16), min(pick(1, 2), left + right + 1)
    signal(
        net, "Stacker", [plain_input(net, size)], stacked, ((), BOOL), **settings, stacker_step=hop
    )


def signal_operators(seed, lengths=(16, 32, 64)):
    net = Builder(seed)
    for length, dtype in zip(
        lengths, net.random.permutation([INT16, INT32, FLOAT32]), strict=False
    ):
        add_signal_chain(net, length)
        add_transforms(net, length, dtype)
    return net
