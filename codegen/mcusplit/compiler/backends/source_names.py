"""Names everything in a device's steps, for the templates of the back ends that call our kernels."""

from collections.abc import Iterable
from dataclasses import asdict, replace
from itertools import pairwise

import numpy as np

from mcusplit.compiler.backends.scheduled import ScheduledDevice
from mcusplit.compiler.kernels import (
    Constant,
    Function,
    KnownAnswer,
    Role,
    Routine,
    Scratch,
    Step,
    family_named,
)
from mcusplit.compiler.kernels.structs import is_struct, members
from mcusplit.compiler.kernels.walk import row_count
from mcusplit.compiler.rendering.c_syntax import c_literal
from mcusplit.compiler.rendering.templates import render
from mcusplit.compiler.schedule import Schedule
from mcusplit.ir.graph import Array, Tensor

LINE_WIDTH = 88


def _streamed_row(device: ScheduledDevice) -> Tensor | None:
    """What the application is asked for: the input, with one in place of its count of rows."""
    if not device.streams_input:
        return None
    (tensor,) = next(iter(device.graphs.values())).inputs
    shape, rows = list(tensor.shape), row_count(tensor)
    if rows > 1:
        shape[shape.index(rows)] = 1
    return replace(tensor, shape=tuple(shape))


class SourceNames:
    """The C symbol of everything in a device's steps."""

    def __init__(self, device: ScheduledDevice, own_steps: Iterable[Step]) -> None:
        """`own_steps` are those that call our kernels."""
        self._device = device
        self._constants: dict[Constant, str] = {}
        self.functions: dict[Function, str] = {}
        self.routines: dict[Routine, str] = {}
        self._states = {state: f"mcs_state_{index}" for index, state in enumerate(device.states())}
        self._state_symbols = {state.name: symbol for state, symbol in self._states.items()}
        # Shared things are named after the first layer that uses them. The mcs_ keeps them apart
        # from the model's own prefix.
        checks = [each.step for each in device.known_answers]
        for step in (*own_steps, *checks):
            kernel, layer = (
                step.kernel,
                "mcs_check" if step in checks else f"mcs_layer_{step.layer.number}",
            )
            self.functions.setdefault(step.function, f"{layer}_{kernel.name}_{len(self.functions)}")
            for routine in kernel.routines:
                self.routines.setdefault(routine, f"mcs_{routine.template}_{len(self.routines)}")
        for check in device.known_answers:
            for constant in (*check.step.constants, check.output):
                self._constants.setdefault(constant, f"mcs_check_{len(self._constants)}")
        for step in device.steps():
            tables = ((f"{table.parameter}_rows", x) for table, x in step.row_tables.items())
            for role, argument in (*step.arguments.items(), *tables):
                if isinstance(argument, Constant):
                    symbol = f"mcs_layer_{step.layer.number}_{role}_{len(self._constants)}"
                    self._constants.setdefault(argument, symbol)

    def template_values(self, name: str, keeps_state: bool) -> dict[str, object]:
        loops = [loop for group in self._device.groups.values() for loop in group.loops]
        traces = {loop: f"mcs_loop_{index}_trace" for index, loop in enumerate(loops)}
        pieces = {x: self._pieces(x, symbol) for x, symbol in self._constants.items()}
        names = {each.kernel.name for each in self.functions} | ({"loop"} if loops else set())
        names |= {"cores"} if any(each.sharing for each in self.functions) else set()
        families = family_named(self._device.board.kernels).chain
        return {
            "name": name,
            "headers": sorted(f"mcs_{each}.h" for each in names),
            "macros": [family.macro for family in families if family.macro],
            "known_answers": self._device.known_answers,
            "check_arguments": self._check_arguments,
            "hot_bytes": self._device.hot_arena_bytes,
            "address": self._address,
            "pieces": pieces,
            "joints": [pair for each in pieces.values() for pair in pairwise(each)],
            "traces": traces,
            "trace_pieces": {x: self._pieces(x.trace, symbol) for x, symbol in traces.items()},
            "streamed": _streamed_row(self._device),
            "graphs": self._device.graphs,
            "groups": self._device.groups,
            "constants": self._constants,
            "functions": self.functions,
            "states": self._states,
            "state_alignment_bytes": self._device.state_alignment_bytes,
            "keeps_state": keeps_state,
            "routines": self.routines,
            "assembly": lambda x: x.written or render(f"native/{x.template}", **asdict(x)),
            "initializer": self._initializer,
            "arguments": self._arguments,
            "place": self._place,
        }

    def _place(self, id: int, side: str, index: int) -> str:
        group = self._device.groups[id]
        return self._address(group.offsets[getattr(group.graph, f"{side}s")[index]])

    def _address(self, offset: int, onward_bytes: int = 0) -> str:
        hot_bytes = self._device.hot_arena_bytes
        if offset < hot_bytes:
            return f"hot_arena + {offset + onward_bytes}"
        return f"arena + {offset - hot_bytes + onward_bytes}"

    def _check_arguments(self, check: KnownAnswer) -> list[str]:
        return [
            f"MCS_CONSTANT({self._constants[x]})"
            if isinstance(x, Constant)
            else f"memory + {check.scratch_offset if isinstance(x, Scratch) else 0}"
            for x in check.step.arguments.values()
        ]

    def _pieces(self, constant: Constant, symbol: str) -> dict[str, Array]:
        """One array, unless the compiler limits their size. Such a compiler, AVR's, keeps constants
        among the code, which must stay at even addresses."""
        values = constant.values
        limit_bytes = self._device.board.max_array_bytes
        if limit_bytes is None:
            return {symbol: values}
        values = np.pad(values, (0, values.nbytes % 2))
        step = (limit_bytes - limit_bytes % constant.alignment_bytes) // values.itemsize
        return {
            f"{symbol}_from_{start}" if start else symbol: values[start : start + step]
            for start in range(0, values.size, step)
        }

    def _initializer(self, value: object) -> str:
        if isinstance(value, Routine):
            return self.routines[value]
        if is_struct(value):
            parts = [f".{name} = {self._initializer(x)}" for name, x in members(value).items()]
        elif isinstance(value, tuple):
            parts = [self._initializer(member) for member in value]
        else:
            return c_literal(value)
        one_line = "{" + ", ".join(parts) + "}"
        if len(one_line) <= LINE_WIDTH:
            return one_line
        return (
            "{\n" + "".join("    " + each.replace("\n", "\n    ") + ",\n" for each in parts) + "}"
        )

    def _arguments(self, group: Schedule, step: Step) -> list[str]:
        texts = []
        for parameter, argument in step.given():
            start_bytes = step.starts_bytes[parameter.name]
            onward = f" + {start_bytes}" if start_bytes else ""
            advance_bytes = step.advances_bytes.get(parameter.name)
            moving = f" + pass_{len(step.blocks)} * {advance_bytes}" if advance_bytes else ""
            if table := step.row_table(parameter):
                texts.append(f"MCS_CONSTANT({self._constants[step.row_tables[table]]})")
            elif argument is None:
                texts.append("MCS_NO_SOURCE" if parameter.role == Role.READS else "NULL")
            elif isinstance(argument, Constant):
                texts.append(f"MCS_CONSTANT({self._constants[argument]}){onward}{moving}")
            else:
                if isinstance(argument, Tensor) and argument.is_state:
                    place = self._state_symbols[argument.name] + onward
                else:
                    owner = step if isinstance(argument, Scratch) else argument
                    place = self._address(group.offsets[owner], start_bytes) + moving
                texts.append(f"MCS_SOURCE({place})" if parameter.role == Role.READS else place)
        return texts
