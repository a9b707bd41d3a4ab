"""Opens the ports of a plan's devices, real or emulated."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from mcusplit.base.errors import InputError
from mcusplit.base.quoting import as_argument
from mcusplit.device.link.channel import Channel
from mcusplit.device.link.emulators import Emulation, emulate
from mcusplit.device.link.local import LocalSession
from mcusplit.device.link.port import SerialPort
from mcusplit.device.link.rates import Rates
from mcusplit.device.link.renode import emulate_in_renode
from mcusplit.device.link.session import Session
from mcusplit.target.board import Renode
from mcusplit.target.plan import DevicePlan, Plan, elf_path

DEFAULT_PATIENCE_SECONDS = 5.0

Sessions = Mapping[int, Session | LocalSession]
"""By address."""


@contextlib.contextmanager
def connect(
    folder: Path,
    plan: Plan,
    urls: Sequence[str | None],
    patience_seconds: float | None = None,
    traced: Sequence[DevicePlan] = (),
) -> Iterator[Sessions]:
    """`urls` is for `Plan.reached`; those with none run in their emulators for as
    long as the block lasts, with the trace builds of the `traced` devices."""
    patience_seconds = patience_seconds or DEFAULT_PATIENCE_SECONDS
    with contextlib.ExitStack() as stack:
        emulated = [d for d, url in zip(plan.reached, urls, strict=True) if url is None]
        emulations = _emulate(stack, folder, plan, emulated, traced)
        sessions: dict[int, Session | LocalSession] = {}
        for entry, url in zip(plan.reached, urls, strict=True):
            emulation = emulations.get(entry.address)
            devices = [device if url else device.emulated() for device in plan.behind(entry)]
            port = SerialPort(
                emulation.url if emulation else str(url), devices[0], emulation, patience_seconds
            )
            stack.callback(port.close)
            names = {device.address: device.name for device in devices}
            channel = Channel(port, names, entry.board.link.baud, patience_seconds)
            rates, traits = Rates(channel, port, devices if url else ()), {}
            for device in devices:
                own = emulations.get(device.address)
                session = Session(channel, device, plan.devices, url, own.counter if own else None)
                sessions[device.address], traits[device.address] = session, session.traits
                if url:
                    stack.callback(session.leave)
            stack.callback(rates.restore)
            rates.agree(traits)
        if plan.devices[-1].board.is_python:
            sessions[plan.devices[-1].address] = LocalSession(folder, plan)
        yield sessions


def _emulate(
    stack: contextlib.ExitStack,
    folder: Path,
    plan: Plan,
    entries: Sequence[DevicePlan],
    traced: Sequence[DevicePlan],
) -> dict[int, Emulation]:
    """By address. In Renode, a chain has only its first."""
    chains = {
        entry.address: [
            plan.traced(d.emulated()) if d in traced else d.emulated() for d in plan.behind(entry)
        ]
        for entry in entries
    }
    for device in (device for chain in chains.values() for device in chain):
        if not elf_path(folder, device).is_file():
            raise InputError(
                f"{device.name} has not been built. Run `mcusplit build {as_argument(folder)}`."
            )
    in_renode = [entry for entry in entries if isinstance(entry.board.emulator, Renode)]
    images = [device for entry in in_renode for device in chains[entry.address]]
    started = stack.enter_context(emulate_in_renode(folder, in_renode, images)) if in_renode else []
    emulations = {entry.address: each for entry, each in zip(in_renode, started, strict=True)}
    for address in chains.keys() - emulations.keys():
        onward_url = None
        for device in reversed(chains[address]):
            emulations[device.address] = stack.enter_context(
                emulate(device.board, elf_path(folder, device), onward_url, counts_cycles=True)
            )
            onward_url = emulations[device.address].url
    return emulations
