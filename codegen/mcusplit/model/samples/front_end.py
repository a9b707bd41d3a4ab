"""How a signal becomes a model's features: the presets, and the text that declares one."""

import math
import re
from typing import Annotated, Any, Literal, get_args

import msgspec

from mcusplit.base.errors import InputError
from mcusplit.base.records import Record
from mcusplit.model.samples.settings import preset_of, read_settings

Count = Annotated[int, msgspec.Meta(ge=1, le=1 << 24)]
Amount = Annotated[float, msgspec.Meta(ge=0, le=1e9)]
Positive = Annotated[float, msgspec.Meta(gt=0, le=1e9)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Kind = Literal["waveform", "micro", "stft", "mel", "logmel", "mfcc"]
Library = Literal["tf", "librosa", "torchaudio"]


class FrontEnd(Record, frozen=True):
    """docs/front-ends.md explains each. Lengths are in samples; None stands for what follows."""

    kind: Kind
    library: Library = "tf"
    rate: Positive = 16000
    axes: Count = 1
    range: Positive = 1
    gain: Positive = 1
    peak: Literal["no", "max", "abs"] = "no"
    length: Count | None = None
    frame: Count | None = None
    step: Count | None = None
    fft: Count | None = None
    window: Literal["hann", "hamming", "rectangular"] = "hann"
    pad: Literal["no", "end", "zeros", "reflect"] = "no"
    power: Literal[1, 2] = 1
    bands: Count | None = None
    low: Amount = 0
    high: Positive | None = None
    mel: Literal["htk", "slaney"] = "htk"
    norm: Literal["no", "slaney"] = "no"
    log: Literal["no", "natural", "db"] = "no"
    offset: Amount | None = None
    floor: Amount | None = None
    top_db: Annotated[float, msgspec.Meta(ge=0, le=1000)] = 0
    ref: Literal["1", "max"] = "1"
    coefficients: Count | None = None
    arithmetic: Literal["float", "fixed"] = "float"
    layout: Literal["tfa", "taf", "fta", "fat", "atf", "aft"] | None = None
    smoothing_bits: Annotated[int, msgspec.Meta(ge=6, le=16)] = 10
    even_smoothing: Share = 0.025
    odd_smoothing: Share = 0.06
    min_signal_remaining: Share = 0.05
    pcan: Literal["yes", "no"] = "yes"
    pcan_strength: Share = 0.95
    pcan_offset: Positive = 80
    gain_bits: Annotated[int, msgspec.Meta(ge=18, le=30)] = 21
    scale_shift: Annotated[int, msgspec.Meta(ge=0, le=16)] = 6
    divisor: Positive = 1


_SIGNAL = ("rate", "axes", "range", "gain", "layout")
_FRAMES = (
    *_SIGNAL,
    "peak",
    "length",
    "frame",
    "step",
    "fft",
    "window",
    "pad",
    "power",
    "arithmetic",
)
_MEL = ("bands", "low", "high", "mel", "norm")
_LOG = ("log", "offset", "floor", "top_db", "ref")
KEYS: dict[Kind, tuple[str, ...]] = {
    "waveform": _SIGNAL,
    "micro": (
        *("rate", "layout", "frame", "step", "bands", "low", "high", "log", "smoothing_bits"),
        *("even_smoothing", "odd_smoothing", "min_signal_remaining", "pcan", "pcan_strength"),
        *("pcan_offset", "gain_bits", "scale_shift", "divisor"),
    ),
    "stft": (*_FRAMES, *_LOG),
    "mel": (*_FRAMES, *_MEL),
    "logmel": (*_FRAMES, *_MEL, *_LOG),
    "mfcc": (*_FRAMES, *_MEL, *_LOG, "coefficients"),
}
_DURATIONS = ("length", "frame", "step")
# The libraries' own names for the same settings.
_SYNONYMS = {
    **dict.fromkeys(("sr", "sample_rate"), "rate"),
    **dict.fromkeys(("frame_length", "win_length"), "frame"),
    **dict.fromkeys(("frame_step", "hop_length", "hop"), "step"),
    **dict.fromkeys(("fft_length", "n_fft"), "fft"),
    **dict.fromkeys(("n_mels", "num_mel_bins", "num_channels"), "bands"),
    **dict.fromkeys(("fmin", "f_min", "lower_edge_hertz", "lower_band_limit"), "low"),
    **dict.fromkeys(("fmax", "f_max", "upper_edge_hertz", "upper_band_limit"), "high"),
    "n_mfcc": "coefficients",
    "mel_scale": "mel",
}
_WORDS = {"none": "no", "false": "no", "true": "yes", "constant": "zeros"}


def _family(library: Library, common: str, **by_kind: str) -> dict[str, tuple[Kind, Library, str]]:
    kinds = get_args(Kind)[2:]
    return {f"{library}-{x}": (x, library, f"{common},{by_kind[x]}") for x in kinds}


_MICRO = "low=125,high=7500,log=natural"
_TF_MEL = "low=125,high=3800"
_LIBROSA_MEL = "step=512,power=2,mel=slaney,norm=slaney"
PRESETS: dict[str, tuple[Kind, Library, str]] = {
    "waveform": ("waveform", "tf", ""),
    "micro": ("micro", "tf", f"{_MICRO},frame=25ms,step=10ms"),
    "micro-speech": ("micro", "tf", f"{_MICRO},frame=30ms,step=20ms,bands=40,divisor=25.6"),
    "microwakeword": ("micro", "tf", f"{_MICRO},frame=30ms,step=10ms,bands=40,divisor=25.6"),
    "mlperf-kws": (
        "mfcc",
        "tf",
        "peak=max,frame=30ms,step=20ms,bands=40,low=20,high=4000,log=natural",
    ),
    **_family(
        "tf",
        "",
        stft="",
        mel=_TF_MEL,
        logmel=f"{_TF_MEL},log=natural",
        mfcc=f"{_TF_MEL},log=natural",
    ),
    **_family(
        "librosa",
        "rate=22050,fft=2048,pad=zeros",
        stft="",
        mel=_LIBROSA_MEL,
        logmel=f"{_LIBROSA_MEL},log=db,top_db=80",
        mfcc=f"{_LIBROSA_MEL},log=db,top_db=80",
    ),
    **_family(
        "torchaudio",
        "fft=400,pad=reflect,power=2",
        stft="",
        mel="",
        logmel="log=db",
        mfcc="log=db,top_db=80",
    ),
}
PRESET_LABELS = {
    "micro-speech": ("silence", "unknown", "yes", "no"),
    "mlperf-kws": (
        *("down", "go", "left", "no", "off", "on", "right", "stop", "up", "yes"),
        *("silence", "unknown"),
    ),
}


def read_front_end(text: str) -> FrontEnd:
    """From PRESET[:KEY=VALUE,...]."""
    if (name := preset_of(text)) not in PRESETS:
        raise InputError(f"Unknown front end {name!r}. Choose from: {', '.join(PRESETS)}.")
    kind, library, usual = PRESETS[name]
    own = _settings(name, text.partition(":")[2])
    texts = _settings(name, usual) | own
    values: dict[str, Any] = {"kind": kind, "library": library}
    for key in sorted(texts, key=lambda key: key != "rate"):
        try:
            values[key] = _value(key, texts[key], values.get("rate", 16000))
            front_end = msgspec.convert(values, FrontEnd, strict=False)
        except (ValueError, OverflowError) as error:
            reason = str(error).partition(" - at ")[0]
            raise InputError(
                f"--front-end cannot take {key}={texts[key]}: {reason}. See docs/front-ends.md."
            ) from error
    front_end = msgspec.convert(values, FrontEnd, strict=False)
    if front_end.axes > 1 and not {"rate", "range"} <= own.keys():
        raise InputError(
            "A front end on several axes needs the sensor's rate, and the range of its readings in "
            f"your data's unit, as in {name}:axes=3,rate=100,range=16."
        )
    _require_used(front_end, own)
    return front_end


def _settings(preset: str, text: str) -> dict[str, str]:
    return read_settings("--front-end", preset, text, KEYS[PRESETS[preset][0]], _SYNONYMS)


def _value(key: str, text: str, rate: float) -> float | str:
    if key == "ref" or not (match := re.fullmatch(r"([-+.\d][-+.\de]*) *(ms|s|k|khz|hz|)", text)):
        return 0 if (key, text) == ("top_db", "none") else _WORDS.get(text, text)
    units = {"ms": rate / 1000, "s": rate} if key in _DURATIONS else {}
    units |= {"k": 1000, "khz": 1000, "hz": 1} if key in ("rate", "low", "high") else {}
    if match[2] and match[2] not in units:
        raise ValueError(f"it is not measured in {match[2]}")
    number = float(match[1]) * units.get(match[2], 1)
    # As int(rate * seconds) does in a training script.
    number = math.floor(number + 1e-6) if match[2] in ("ms", "s") else number
    return int(number) if number == int(number) else number


def _require_used(front_end: FrontEnd, own: dict[str, str]) -> None:
    needs = {
        ("offset", "floor"): (front_end.log != "no", "a logarithm"),
        ("top_db", "ref"): (front_end.log == "db", "log=db"),
        ("mel", "norm"): (front_end.library != "tf", "a preset of librosa or torchaudio"),
        ("gain",): (front_end.peak == "no", "peak=no"),
    }
    for keys, (holds, need) in needs.items():
        for key in (x for x in keys if x in own and not holds and getattr(front_end, x)):
            raise InputError(f"--front-end has {key}={own[key]}, which needs {need}.")
    if front_end.log == ("db" if front_end.kind == "micro" else "no" * (front_end.kind == "mfcc")):
        raise InputError(f"This front end cannot take log={front_end.log}. Choose log=natural.")
