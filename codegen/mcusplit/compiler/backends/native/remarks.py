"""Says where much of the time goes without the fastest means that the board has."""

from collections.abc import Callable

from mcusplit.compiler.backends.scheduled import ScheduledDevice
from mcusplit.compiler.costs import load_speed
from mcusplit.compiler.kernels import Step, family_named
from mcusplit.ir.ops.nnom import WEIGHTED

# Those for which a tuned kernel is several times faster.
PRODUCTS = (*WEIGHTED, "TRANSPOSE_CONV", "BATCH_MATMUL", "UNIDIRECTIONAL_SEQUENCE_LSTM")
NOTABLE_SHARE = 0.25
# Below this, the whole inference is too short for any share of it to matter.
NOTABLE_CYCLES = 50_000


def _share_of(device: ScheduledDevice, is_counted: Callable[[Step], bool]) -> str | None:
    speed = load_speed(device.board)
    steps = {x: time.cycles for each in device.groups.values() for x, time in speed.durations(each)}
    counted = {step: cycles for step, cycles in steps.items() if is_counted(step)}
    share = sum(counted.values()) / max(sum(steps.values()), 1)
    if share < NOTABLE_SHARE or sum(counted.values()) < NOTABLE_CYCLES:
        return None
    return (
        f"{share:.0%} of the time, most of all {max(counted, key=counted.__getitem__).layer.label},"
    )


def unit_remark(device: ScheduledDevice) -> str | None:
    family = family_named(device.board.kernels)
    share = (
        _share_of(device, lambda x: type(x.kernel) not in family.kernels) if family.unit else None
    )
    return share and (
        f"On {device.board.name} {share} runs without {family.unit}. docs/esp32.md says which int8 "
        "layers use it."
    )


def portable_remark(device: ScheduledDevice) -> str | None:
    if device.board.kernels == "portable":  # That was said when the board was read.
        return None
    plain = family_named("portable").kernels

    def is_counted(step: Step) -> bool:
        layer = step.layer  # Floats have a notice of their own.
        is_product = layer.operator in PRODUCTS and layer.outputs[0].quantization is not None
        return is_product and type(step.kernel) in plain

    share = _share_of(device, is_counted)
    return share and (
        f"On {device.board.name} {share} runs in portable kernels. docs/speed.md says which layers "
        "have tuned ones."
    )


def cores_remark(device: ScheduledDevice) -> str | None:
    name = device.board.name
    if device.board.cores == 1:
        return None
    if device.effort.cores == 1:
        return f"{name} has no room for a second core's scratch and code, so it uses one."
    if not any(step.sharing for step in device.steps()):
        return f"cores=2 changes nothing on {name}: no layer is long enough, or can be shared."
    share = _share_of(device, lambda step: not step.sharing)
    return (
        share and f"On {name} {share} runs on one core, as its calls are short or cannot be shared."
    )
