"""How a model's outputs become classes or boxes: the presets, and the text that declares one."""

from typing import Annotated, Literal

import msgspec

from mcusplit.base.errors import InputError
from mcusplit.ir.ops.boxes import MOST_BOXES
from mcusplit.model.samples.settings import preset_of, read_settings

Count = Annotated[int, msgspec.Meta(ge=1, le=MOST_BOXES)]
Positive = Annotated[float, msgspec.Meta(gt=0, le=1e6)]


class Decoder(msgspec.Struct, frozen=True):
    """docs/detectors.md explains each. None stands for what the model shows."""

    kind: str
    k: Count | None = None
    threshold: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.25
    iou: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.45
    max: Count = 20
    candidates: Count | None = None
    agnostic: Literal["no", "yes"] = "no"
    classes: Count | None = None
    bins: Annotated[int, msgspec.Meta(ge=1, le=64)] = 16
    boxes: Literal["centres", "corners"] = "centres"
    units: Literal["pixels", "shares"] | None = None
    scores: Literal["logits", "probabilities"] | None = None
    background: Literal["no", "yes"] = "yes"
    order: Literal["yx", "xy"] = "yx"
    centre_scale: Positive = 10
    size_scale: Positive = 5


_LISTS = ("threshold", "max", "candidates")
_BOXES = (*_LISTS, "iou", "agnostic")
_YOLOV8 = (*_BOXES, "classes", "bins", "boxes", "units", "scores")
# Each one's kind of head, its keys and its own defaults.
PRESETS: dict[str, tuple[str, tuple[str, ...], str]] = {
    "top": ("top", ("k",), ""),
    "fomo": ("fomo", (*_LISTS, "scores"), "threshold=0.5"),
    "blazeface": ("blazeface", (*_LISTS, "iou", "scores"), "threshold=0.5,iou=0.3"),
    "ssd": (
        "ssd",
        (*_BOXES, "scores", "background", "order", "centre_scale", "size_scale"),
        "threshold=0.5,iou=0.6",
    ),
    "yolov2": ("yolov2", _BOXES, ""),
    "yolov3": ("yolov3", _BOXES, ""),
    "yolov5": ("yolov5", (*_BOXES, "classes", "units"), ""),
    **dict.fromkeys(("yolov8", "yolov9", "yolo11", "yolo12"), ("yolov8", _YOLOV8, "iou=0.7")),
    "yolov10": ("yolov10", _YOLOV8, "iou=1,boxes=corners"),
    "yolo26": ("yolov10", _YOLOV8, "iou=1,boxes=corners,bins=1"),
}
_SYNONYMS = {
    "conf": "threshold",
    "max_det": "max",
    "agnostic_nms": "agnostic",
    "nc": "classes",
    "reg_max": "bins",
    "center_scale": "centre_scale",
}
_WORDS = {"true": "yes", "false": "no", "centers": "centres"}


def read_decoder(text: str, threshold: float | None = None) -> Decoder:
    """From PRESET[:KEY=VALUE,...], and --threshold."""
    typed = preset_of(text).replace("-", "")
    name = next(
        (x for x in PRESETS if x.replace("yolov", "yolo") == typed.replace("yolov", "yolo")), None
    )
    if name is None:
        raise InputError(
            f"--decode does not know {preset_of(text)!r}. Choose from: {', '.join(PRESETS)}."
        )
    kind, keys, usual = PRESETS[name]
    given = text.partition(":")[2] + ("" if threshold is None else f",threshold={threshold}")
    values = {"kind": kind}
    for settings in (usual, given):
        for key, value in read_settings("--decode", name, settings, keys, _SYNONYMS).items():
            values[key] = _WORDS.get(value, f"0{value}" if value.startswith(".") else value)
            try:
                msgspec.convert(values, Decoder, strict=False)
            except ValueError as error:
                reason = str(error).partition(" - at ")[0]
                raise InputError(
                    f"--decode cannot take {key}={value}: {reason}. See docs/detectors.md."
                ) from error
    return msgspec.convert(values, Decoder, strict=False)
