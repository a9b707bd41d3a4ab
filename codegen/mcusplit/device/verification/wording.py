"""A verification's findings as sentences, for the terminal, JUnit and the report alike."""

from mcusplit.base.quoting import as_argument
from mcusplit.device.verification.clocks import CYCLES
from mcusplit.device.verification.golden import RECORDING
from mcusplit.device.verification.predictions import Found
from mcusplit.device.verification.results import AGREEMENT, DeviceResult, Profile, Verification
from mcusplit.device.verification.right_answers import JUDGE_NAMES
from mcusplit.device.verification.tolerance import Mismatch
from mcusplit.model.quantization.wording import damage_line, warnings


def reference_name(reference: str) -> str:
    names = JUDGE_NAMES | {RECORDING: "the recording"}
    return " and ".join(names[judge] for judge in reference.split("+"))


def findings(device: DeviceResult, result: Verification) -> list[str]:
    """What is wrong with the device; nothing if it passed."""
    said = []
    if found := device.difference:
        run = f" (in its run {found.repeat + 1} of {result.repeat})" if result.repeat > 1 else ""
        said.append(
            f"{device.name} differs from {reference_name(result.reference)} at sample "
            f"{found.sample}{run}, in tensor {found.tensor!r} of {found.group}: {_extent(found)}"
        )
        if layer := found.layer:
            named = f" {layer.name!r}" if layer.name else ""
            said.append(
                f"The first layer that differs is layer {layer.number} ({layer.operator}){named}: "
                f"{_extent(layer)}"
            )
        said += [_places(found.layer or found)]
        said += (
            [f"The first layer that differs is not known. {found.untraced}"]
            if found.untraced
            else []
        )
        if found.reproducer:
            said.append(f"To run that input again, give --golden {as_argument(found.reproducer)}")
    if device.unstable_sample is not None:
        said.append(
            f"{device.name} returned different bytes for sample {device.unstable_sample} from one run "
            "to another. Look for memory that is read before it is written, or that other code changes."
        )
    return said


def _extent(found: Mismatch) -> str:
    count = f"{found.values_differing:,} of {found.values:,} values"
    return f"{count}, by up to {found.largest_difference:g}."


def _places(found: Mismatch) -> str:
    ranges = ", ".join(
        str(low) if low == high else f"{low} to {high}" for low, high in found.ranges
    )
    examples = "; ".join(
        f"{e.index} is {e.returned:.9g}, not {e.expected:.9g}" for e in found.examples
    )
    return f"They lie within [{ranges}]: {examples}."


def verdict(device: DeviceResult, samples: int) -> str:
    if not samples:
        return "not run"
    if device.difference:
        return "DIFFERS"
    if device.unstable_sample is not None:
        return "UNSTABLE"
    if device.samples_checked < samples:
        return "fed wrong inputs"
    return "bit-exact" if device.bit_exact else "within tolerance"


def unit_name(profile: Profile) -> str:
    return f"estimated {CYCLES}" if profile.unit == CYCLES else profile.unit


def speed(device: DeviceResult) -> str | None:
    if device.microseconds is not None:
        return f"{device.microseconds / 1000:,.1f} ms"
    if device.cycles is not None:
        return f"about {device.cycles:,} cycles"
    return None if device.instructions is None else f"{device.instructions:,} instructions"


def _basis_of_speed(device: DeviceResult) -> str | None:
    if device.cycles is None:
        return "instructions, as no cycles are estimated there" if device.instructions else None
    basis = "cycles, as estimated from the executed instructions and Arm's timings"
    if device.flash_wait_cycles is None:
        return f"{basis}, with no flash wait states"
    return f"{basis}, and {device.flash_wait_cycles / device.cycles:.0%} of them wait for flash"


def _speed_remarks(result: Verification) -> list[str]:
    names: dict[str, list[str]] = {}
    for device in result.devices:
        if basis := _basis_of_speed(device):
            names.setdefault(basis, []).append(device.name)
    return [f"The speed of {', '.join(own)} is in {basis}." for basis, own in names.items()]


def _remarks(device: DeviceResult) -> list[str]:
    said: list[str] = []
    if device.twin:
        said.append(
            f"{device.name} ran on its twin {device.twin}, under the real board's limits. Its "
            "flash and RAM are the twin's, and its speed on the real board was not measured."
        )
    if device.resets or (device.port and device.retries):
        said.append(
            f"{device.name}: {device.retries:,} requests repeated, {device.resets:,} resets."
        )
    return said


def conclusions(result: Verification) -> list[str]:
    samples = f"{result.samples:,} sample{'s' if result.samples != 1 else ''}"
    parts = _speed_remarks(result)
    parts += [
        x for device in result.devices for x in (*_remarks(device), *findings(device, result))
    ]
    if drift := result.source_error:
        parts.append(
            f"Against the source model, the outputs are off by {drift.relative_error:.1%} (root mean "
            f"square), and the largest is the same in {drift.top_agreement:.1%} of the samples."
        )
    parts += [
        ("" if limit.ok else "FAILED: ") + limit.message
        for limit in result.limits
        if limit.ok or limit.name != AGREEMENT
    ]
    if result.error:
        parts.append(f"The run ended early. The above is for the first {samples}.")
    if result.ok:
        kinds = {
            "in emulation" if each.emulated else "on the given ports" for each in result.devices
        }
        opening = "Every" if result.damage else "OK: every"
        parts.append(
            f"{opening} tensor that leaves a group matches {reference_name(result.reference)} "
            f"({samples}{f', {result.repeat:,} times each' if result.repeat > 1 else ''}, "
            f"{' and '.join(sorted(kinds))})."
        )
    return parts


def model_warnings(result: Verification) -> list[str]:
    """They come last, after the conclusions."""
    return warnings(result.quantization) or ([damage_line(result.damage)] if result.damage else [])


def found_as_text(found: Found) -> str:
    return found.label if found.score is None else f"{found.label} {found.score:.2f}"


def detector_findings(result: Verification) -> list[str]:
    sentences = []
    for where, each in (("on the devices", result.precision), ("in float", result.float_precision)):
        if each and each.map50_95 is None:
            sentences.append(f"mAP {where}, of centroids that lie in a true box: {each.map50:.1%}.")
        elif each:
            sentences.append(f"mAP50 {where}: {each.map50:.1%}; mAP50-95: {each.map50_95:.1%}.")
    if cut_short := sum(not each.is_complete for each in result.predictions or ()):
        sentences.append(
            f"In {cut_short:,} of the samples, further boxes with lower scores may have had no room. "
            "Raise max and candidates in --decode, or its threshold."
        )
    return sentences
