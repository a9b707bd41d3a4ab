"""A verification's findings as sentences, for the terminal and for JUnit alike."""

from mcusplit.verification.expected import JUDGE_NAMES
from mcusplit.verification.golden import RECORDING
from mcusplit.verification.results import DeviceResult, Verification
from mcusplit.verification.tolerance import Mismatch


def reference_name(reference: str) -> str:
    names = JUDGE_NAMES | {RECORDING: "the recording"}
    return " and ".join(names[judge] for judge in reference.split("+"))


def findings(device: DeviceResult, result: Verification) -> list[str]:
    """What is wrong with the device; nothing if it passed."""
    said = []
    if found := device.difference:
        run = f" (in its run {found.repeat + 1} of {result.repeat})" * (result.repeat > 1)
        said.append(
            f"{device.name} differs from {reference_name(result.reference)} at sample "
            f"{found.sample}{run}, in tensor {found.tensor!r} of {found.group}: {_extent(found)}"
        )
        if layer := found.layer:
            named = f" {layer.name!r}" * bool(layer.name)
            said.append(
                f"The first layer that differs is layer {layer.number} ({layer.operator}){named}: "
                f"{_extent(layer)}"
            )
        said += [_places(found.layer or found)]
        said += [f"The first layer that differs is not known. {found.untraced}"] * bool(
            found.untraced
        )
        said += [f"To run that input again, give --golden {found.reproducer}"] * bool(
            found.reproducer
        )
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
