"""Renders NNoM's weights header and the code that builds its models, for one device."""

from mcusplit.compiler.backends import ScheduledDevice
from mcusplit.compiler.backends.nnom import PREFIX
from mcusplit.compiler.emit.native import SourceNames
from mcusplit.compiler.emit.templates import render
from mcusplit.compiler.kernels import Constant, Step
from mcusplit.ir.ops.nnom import fraction_bits


def render_nnom(name: str, device: ScheduledDevice) -> dict[str, str]:
    steps = list(device.steps())
    names = SourceNames(device, (step for step in steps if not step.kernel.name.startswith(PREFIX)))
    values = names.template_values(name, keeps_state=False) | {
        "layers": {step: f"mcs_nnom_layer_{index}" for index, step in enumerate(steps)},
        "filter_shape": _filter_shape,
        "fraction_bits": _fraction_bits,
    }
    return {
        f"{name}_model.c": render("nnom/model.c", **values),
        f"{name}_weights.h": render("nnom/weights.h", **values),
    }


def _filter_shape(step: Step) -> tuple[int, ...]:
    """Four axes, or NNoM would take the layer for a Conv1D."""
    shape = step.layer.weights[0].shape
    return shape if len(shape) == 4 else (shape[0], 1, 1, shape[1])


def _fraction_bits(step: Step, role: str) -> list[int]:
    weights, biases = step.layer.weights
    quantization, bias_shifts = (
        (weights if role == "weights" else biases).quantization,
        step.arguments[4],
    )
    assert quantization is not None and isinstance(bias_shifts, Constant)  # noqa: PT018
    return list(
        (fraction_bits(quantization.scales) - bias_shifts.values * (role == "biases")).tolist()
    )
