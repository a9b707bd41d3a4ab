"""Renders the native back end's C for one device."""

from collections.abc import Hashable

from mcusplit.emit.c_syntax import c_literal
from mcusplit.emit.templates import render
from mcusplit.graph import Tensor
from mcusplit.native import Constant, Fields, Kernel, Routine, Scratch, Step
from mcusplit.partition import Device
from mcusplit.schedule import Schedule

LINE_WIDTH = 88


def render_native(name: str, device: Device) -> str:
    return _Source(device).render(name)


class _Source:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._constants: dict[Constant, str] = {}
        self._kernels: dict[Kernel, str] = {}
        self._routines: dict[Routine, str] = {}
        # Shared things are named after the first layer that uses them. The mcs_ keeps them apart
        # from the model's own prefix.
        for step in device.steps():
            kernel, layer = step.kernel, f"mcs_layer_{step.layer.number}"
            self._kernels.setdefault(kernel, f"{layer}_{kernel.name}_{len(self._kernels)}")
            for routine in kernel.routines():
                self._routines.setdefault(routine, f"mcs_{routine.template}_{len(self._routines)}")
            for (_, role), argument in zip(kernel.parameters[1:], step.arguments, strict=True):
                if isinstance(argument, Constant):
                    self._constants.setdefault(argument, f"{layer}_{role}_{len(self._constants)}")

    def render(self, name: str) -> str:
        return render(
            "native/model.c",
            name=name,
            NAME=name.upper(),
            headers=sorted({"mcs_memory.h", *(f"mcs_{kernel.name}.h" for kernel in self._kernels)}),
            groups=self._device.groups,
            constants=self._constants,
            kernels=self._kernels,
            routines=self._routines,
            assembly=lambda routine: render(f"native/{routine.template}", **dict(routine.settings)),
            initializer=self._initializer,
            arguments=self._arguments,
        )

    def _initializer(self, value: Hashable) -> str:
        if isinstance(value, Routine):
            return self._routines[value]
        if isinstance(value, Fields):
            members = [f".{name} = {self._initializer(member)}" for name, member in value.items]
        elif isinstance(value, tuple):
            members = [self._initializer(member) for member in value]
        else:
            return c_literal(value)
        one_line = "{" + ", ".join(members) + "}"
        if len(one_line) <= LINE_WIDTH:
            return one_line
        return (
            "{\n" + "".join("    " + each.replace("\n", "\n    ") + ",\n" for each in members) + "}"
        )

    def _arguments(self, group: Schedule, step: Step) -> list[str]:
        texts = [f"arena + {group.offsets[step.output]}"]
        for argument in step.arguments:
            if isinstance(argument, Scratch):
                texts.append(f"arena + {group.offsets[step]}")
            elif isinstance(argument, Tensor):
                texts.append(f"arena + {group.offsets[argument]}")
            else:
                texts.append(f"MCS_SOURCE({self._constants[argument]})" if argument else "NULL")
        return texts
