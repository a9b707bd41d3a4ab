"""A verification as tables and sentences."""

from mcusplit.cli.demo import Demo
from mcusplit.cli.tables import NAME_WIDTH, Parts, compression, group_numbers, quantization, table
from mcusplit.device.verification import DeviceResult, Verification
from mcusplit.device.verification.accuracy import Accuracy
from mcusplit.device.verification.events import Event, EventInFile
from mcusplit.device.verification.predictions import Box, Found, Prediction
from mcusplit.device.verification.wording import (
    conclusions,
    detector_findings,
    speed,
    unit_name,
    verdict,
)

MOST_CLASSES_SHOWN = 20
CONFUSIONS_SHOWN = 10
PREDICTIONS_SHOWN = 100
PROFILE_DETAILS = {"flash_wait_cycles": "flash waits", "instructions": "instructions"}


def _profile(device: DeviceResult) -> Parts:
    if not (profile := device.profile):
        return []
    total = sum(layer.time for layer in profile.layers) or 1
    details = {
        name: heading
        for name, heading in PROFILE_DETAILS.items()
        if any(getattr(x, name) is not None for x in profile.layers)
    }
    rows = (
        (
            group_numbers([x.group]),
            x.number,
            x.operator or "all",
            x.name[-NAME_WIDTH:],
            x.time,
            f"{x.time / total:.1%}",
            *(getattr(x, name) for name in details),
        )
        for x in profile.layers
    )
    twin = f" on its twin {device.twin}" if device.twin else ""
    bound = "at least " if profile.stack_is_lower_bound else ""
    return [
        table(
            ["group", "layer", "operator", "name", unit_name(profile), "share", *details.values()],
            rows,
        ),
        f"That is the trace build of {device.name}{twin}. An inference used "
        f"{bound}{profile.stack_bytes:,} bytes of stack.",
    ]


def _accuracy(accuracy: Accuracy | None) -> Parts:
    if accuracy is None:
        return []
    rows = list(zip(accuracy.classes, accuracy.confusion, strict=True))
    if len(rows) <= MOST_CLASSES_SHOWN:
        headings = ["true \\ predicted", *map(str, accuracy.classes)]
        shown = table(headings, ((true, *counts) for true, counts in rows))
    else:
        cells = [
            (count, true, picked)
            for true, counts in rows
            for picked, count in zip(accuracy.classes, counts, strict=True)
            if count and true != picked
        ]
        shown = table(
            ["commonest mistakes", "true", "predicted"], sorted(cells)[::-1][:CONFUSIONS_SHOWN]
        )
    return [shown, f"Accuracy on the devices: {accuracy.share:.2%}."]


def _events(events: list[Event] | None) -> Parts:
    if not events:
        return [] if events is None else ["No event was detected."]
    files = ["file"] if isinstance(events[0], EventInFile) else []
    rows = (
        (*(getattr(x, name) for name in files), f"{x.seconds:.2f}", x.label, f"{x.score:.2f}")
        for x in events
    )
    return [table([*files, "seconds", "event", "score"], rows)]


def _predictions(predictions: list[Prediction] | None) -> Parts:
    rows: list[tuple[object, ...]] = []
    for sample, each in enumerate((predictions or [])[:PREDICTIONS_SHOWN]):
        name = each.file or sample
        rows += [
            (name, x.label, "" if x.score is None else f"{x.score:.2f}", *_corners(x))
            for x in each.found
        ] or [(name, "nothing")]
    if not predictions or not rows:
        return []
    headings = [
        "file" if predictions[0].file else "sample",
        "class",
        "score",
        "left",
        "top",
        "right",
        "bottom",
    ]
    parts: Parts = [table(headings[: max(map(len, rows))], rows)]
    if len(predictions) > PREDICTIONS_SHOWN:
        parts.append(
            f"Those are the first {PREDICTIONS_SHOWN} of {len(predictions):,}; --json has them all."
        )
    return parts


def _corners(found: Found) -> list[int]:
    edges = (found.left, found.top, found.right, found.bottom) if isinstance(found, Box) else ()
    return [round(edge) for edge in edges]


def verification(result: Verification) -> Parts:
    rows = (
        (
            device.name,
            group_numbers(device.groups),
            device.flash_bytes,
            device.ram_bytes,
            device.arena_bytes,
            speed(device),
            verdict(device, result.samples),
        )
        for device in result.devices
    )
    return [
        *compression(result.compression),
        *quantization(result.quantization),
        *(part for device in result.devices for part in _profile(device)),
        *_predictions(result.predictions),
        *detector_findings(result),
        *_accuracy(result.accuracy),
        *_events(result.events),
        table(["device", "groups", "flash", "RAM", "arena", "speed", "verdict"], rows),
        *conclusions(result),
    ]


def verification_json(result: Verification) -> dict[str, object]:
    return {name: value for name, value in vars(result).items() if name != "outputs"}


def demo(result: Demo) -> Parts:
    alone = result.one_board
    pairs = list(zip(result.predicted, result.true, strict=True))
    return [
        f"This Fashion-MNIST classifier needs about {alone.flash_bytes:,} bytes of flash and each "
        f"board has {alone.flash_limit_bytes:,}, so it runs on two.",
        table(
            ["image", "predicted", "true", ""],
            (
                (index, *pair, "" if pair[0] == pair[1] else "missed")
                for index, pair in enumerate(pairs)
            ),
        ),
        *verification(result.verification),
    ]
