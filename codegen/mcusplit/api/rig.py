"""A plan's devices, each tied to a port or to an emulator."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from mcusplit.base.errors import DeviceError, InputError, StaleFirmwareError
from mcusplit.base.progress import Progress, notice
from mcusplit.base.quoting import as_argument
from mcusplit.base.tools import require_programs
from mcusplit.device.binding import Binding, bind, require_binding
from mcusplit.device.building import Upload, build_devices, plan_uploads
from mcusplit.device.building.build import require_own_build
from mcusplit.device.building.freshness import changed_since_build, edited_sources
from mcusplit.device.link import Sessions, connect
from mcusplit.device.link.session import Session
from mcusplit.options.devices import RigOptions
from mcusplit.target.plan import DevicePlan, Plan

RESTART_SECONDS = 10
FILES_NAMED = 4


@dataclass(frozen=True)
class Rig:
    plan: Plan
    bindings: Sequence[Binding | None]
    """For each device with firmware; None for one that is emulated, or behind another in a chain."""
    timeout_seconds: float | None
    requires_hardware: bool

    @staticmethod
    def prepare(plan: Plan, options: RigOptions) -> "Rig":
        emulate, requires_hardware = (
            options.get("emulate", False),
            options.get("require_hardware", False),
        )
        if requires_hardware:
            _require_real_boards(plan, emulate)
        rig = Rig(
            _offloaded(plan, options.get("offload_after")),
            _bindings(plan, options.get("ports", ()), emulate, offers_twin=not requires_hardware),
            options.get("timeout_seconds"),
            requires_hardware,
        )
        if plan.library and rig.emulated:
            raise InputError(
                "A library has no firmware of its own. Build yours with its link poll, start it, "
                "and give its --port; or generate test firmware, without --as."
            )
        require_programs(tool for d in rig.emulated for tool in d.emulated().board.emulator_tools)
        return rig

    @property
    def emulated(self) -> list[DevicePlan]:
        is_chain = self.plan.link == "chain"
        pairs = zip(self.plan.boards, self.bindings, strict=True)
        return [device for device, own in pairs if (self.bindings[0] if is_chain else own) is None]

    @property
    def running(self) -> list[DevicePlan]:
        """The devices, with twins in place of the real boards that are emulated."""
        emulated = self.emulated
        return [device.emulated() if device in emulated else device for device in self.plan.boards]

    def require_current(self, folder: Path) -> None:
        for planned, device in zip(self.plan.boards, self.running, strict=True):
            is_emulated = planned in self.emulated
            if changed := changed_since_build(folder, self.plan, device):
                command = "build" if is_emulated else "flash"
                raise StaleFirmwareError(
                    f"{device.name} runs stale firmware: {_some_of(changed)} changed after it was "
                    f"built. Run `mcusplit {command} {as_argument(folder)}`."
                )
            edited = [] if is_emulated else edited_sources(folder, self.plan, device)
            if edited:
                notice(
                    f"{_some_of(edited)} changed after it was generated, and {device.name} cannot "
                    "say whether its firmware has that change. If in doubt, flash it again."
                )

    def uploads(self, command: str | None, *, traced: bool = False) -> list[Upload]:
        devices = [self.plan.traced(each) if traced else each for each in self.running]
        return plan_uploads(devices, self.bindings, command if any(self.bindings) else None)

    @contextlib.contextmanager
    def connect(
        self, folder: Path, *, was_flashed: bool = False, traced: Sequence[DevicePlan] = ()
    ) -> Iterator[Sessions]:
        """Emulators run the trace builds of the `traced` devices."""
        urls = [
            binding.url(RESTART_SECONDS if was_flashed else 0) if binding else None
            for binding in self.bindings[: len(self.plan.reached)]
        ]
        with connect(folder, self.plan, urls, self.timeout_seconds, traced) as sessions:
            for session in sessions.values() if self.requires_hardware else ():
                if isinstance(session, Session) and not session.is_hardware:
                    raise DeviceError(
                        f"{session.url} leads to firmware that was built for an emulator, and "
                        f"--require-hardware was given. Give the port of {session.device.name}."
                    )
            yield sessions

    @contextlib.contextmanager
    def tracing(
        self, folder: Path, devices: Sequence[DevicePlan], command: str | None, progress: Progress
    ) -> Iterator[Sessions]:
        """With trace builds on these devices. A board that was flashed gets its own build back."""
        emulated = [device for device in devices if device in self.emulated]
        addresses = {device.address for device in devices if device not in emulated}
        there, back = (
            [
                each
                for each in self.uploads(command, traced=traced)
                if each.device.address in addresses
            ]
            if addresses
            else []
            for traced in (True, False)
        )
        if len(there) < len(addresses):
            raise InputError(
                "mcusplit cannot flash what is behind that port. Give --flash-command."
            )
        builds = [self.plan.traced(device.emulated()) for device in emulated]
        build_devices(folder, [*builds, *(each.device for each in (*there, *back))], progress)
        try:
            upload_all(folder, there, progress)
            with self.connect(folder, was_flashed=bool(there), traced=emulated) as sessions:
                yield sessions
        finally:
            upload_all(folder, back, progress)


def _some_of(names: Sequence[str]) -> str:
    more = len(names) - FILES_NAMED
    return ", ".join(names[:FILES_NAMED]) + (f" and {more} more" if more > 0 else "")


def upload_all(folder: Path, uploads: Sequence[Upload], progress: Progress) -> None:
    for done, upload in enumerate(uploads):
        progress("Flashing", done, len(uploads))
        upload.run(folder)
        progress("Flashing", done + 1, len(uploads))


def _require_real_boards(plan: Plan, emulate: bool) -> None:
    if emulate:
        raise InputError("--require-hardware and --emulate exclude each other. Leave one out.")
    for device in (each for each in plan.boards if not each.board.is_real):
        raise InputError(
            f"{device.name} is an emulated board, and --require-hardware was given. Generate the "
            "project for a real one."
        )


def _bindings(
    plan: Plan, ports: Sequence[str], emulate: bool, *, offers_twin: bool
) -> list[Binding | None]:
    if emulate and ports:
        raise InputError("--emulate and --port exclude each other. Leave one out.")
    if emulate:
        return [None] * len(plan.boards)
    for device in plan.reached if offers_twin and not (ports or plan.library) else ():
        if not device.board.port:
            require_own_build(device.board)
    if plan.link == "chain" and len(ports) == 1:
        return [*bind(plan.boards[:1], ports), *bind(plan.boards[1:], ())]
    named_count = plan.board_count - plan.devices[-1].board.is_python
    # A twin never stands in unasked, or a pass could be taken for the hardware's.
    return [
        require_binding(device, binding, (", or --emulate to use its twin" if offers_twin else ""))
        if device.board.is_real and device in plan.reached
        else binding
        for device, binding in zip(plan.boards, bind(plan.boards, ports, named_count), strict=True)
    ]


def _offloaded(plan: Plan, after: int | None) -> Plan:
    """The board keeps its firmware, and is only no longer asked for its later groups."""
    if after is None:
        return plan
    if len(plan.devices) < 2 or not plan.devices[-1].board.is_python:
        raise InputError("--offload-after needs a project whose last board is `python`.")
    *others, board, pc = plan.devices
    ends = {
        (plan.split_at[id] if plan.split_at else plan.groups[id].layers[-1]): id
        for id in board.groups
    }
    if after not in ends:
        raise InputError(
            f"{board.name} has no group that ends after layer {after}. Choose from "
            f"{', '.join(map(str, ends))}, or generate it with more cuts in --split-at."
        )
    moved = tuple(id for id in board.groups if id > ends[after])
    kept = replace(board, groups=board.groups[: len(board.groups) - len(moved)])
    return replace(plan, devices=(*others, kept, replace(pc, groups=moved + pc.groups)))
