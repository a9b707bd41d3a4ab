"""A verification as tables and sentences."""

from mcusplit.cli.tables import NAME_WIDTH, Parts, compression, group_numbers, quantization, table
from mcusplit.demo import Demo
from mcusplit.verification import DeviceResult, Verification
from mcusplit.verification.accuracy import Accuracy
from mcusplit.verification.wording import findings, reference_name

MOST_CLASSES_SHOWN = 20
CONFUSIONS_SHOWN = 10


def _verdict(device: DeviceResult, samples: int) -> str:
    if device.difference:
        return "DIFFERS"
    if device.unstable_sample is not None:
        return "UNSTABLE"
    if device.samples_checked < samples:
        return "fed wrong inputs"
    return "bit-exact" if device.bit_exact else "within tolerance"


def _speed(device: DeviceResult) -> str | None:
    if device.microseconds is not None:
        return f"{device.microseconds / 1000:,.1f} ms"
    return None if device.instructions is None else f"{device.instructions:,} instructions"


def _profile(device: DeviceResult) -> Parts:
    if not (profile := device.profile):
        return []
    total = sum(layer.time for layer in profile.layers) or 1
    rows = (
        (
            group_numbers([x.group]),
            x.number,
            x.operator or "all",
            x.name[-NAME_WIDTH:],
            x.time,
            f"{x.time / total:.1%}",
        )
        for x in profile.layers
    )
    return [
        table(["group", "layer", "operator", "name", profile.unit, "share"], rows),
        f"That is the trace build of {device.name}{f' on its twin {device.twin}' * bool(device.twin)}. "
        f"An inference used {'at least ' * profile.stack_is_lower_bound}{profile.stack_bytes:,} "
        "bytes of stack.",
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


def _remarks(device: DeviceResult) -> Parts:
    said: Parts = []
    if device.twin:
        said.append(
            f"{device.name} ran on its twin {device.twin}, under the real board's limits. Its "
            "flash and RAM are the twin's, and its speed on the real board is not known."
        )
    if device.resets or (device.port and device.retries):
        said.append(
            f"{device.name}: {device.retries:,} requests repeated, {device.resets:,} resets."
        )
    return said


def verification(result: Verification) -> Parts:
    samples = f"{result.samples:,} sample{'s' * (result.samples != 1)}"
    rows = (
        (
            device.name,
            group_numbers(device.groups),
            device.flash_bytes,
            device.ram_bytes,
            device.arena_bytes,
            _speed(device),
            _verdict(device, result.samples) if result.samples else "not run",
        )
        for device in result.devices
    )
    parts: Parts = [
        *quantization(result.quantization),
        *compression(result.compression),
        *(part for device in result.devices for part in _profile(device)),
        *_accuracy(result.accuracy),
        table(["device", "groups", "flash", "RAM", "arena", "speed", "verdict"], rows),
        *(x for device in result.devices for x in (*_remarks(device), *findings(device, result))),
    ]
    if drift := result.source_error:
        parts.append(
            f"Against the source model, the outputs are off by {drift.relative_error:.1%} (root mean "
            f"square), and the largest is the same in {drift.top_agreement:.1%} of the samples."
        )
    parts += ["FAILED: " * (not limit.ok) + limit.message for limit in result.limits]
    if result.error:
        parts.append(f"The run ended early. The above is for the first {samples}.")
    if result.ok:
        kinds = {
            "in emulation" if each.emulated else "on the given ports" for each in result.devices
        }
        parts.append(
            f"OK: every tensor that leaves a group matches {reference_name(result.reference)} "
            f"({samples}{f', {result.repeat:,} times each' * (result.repeat > 1)}, "
            f"{' and '.join(sorted(kinds))})."
        )
    return parts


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
