"""Notices for options that have nothing to act on. They are no errors, since one project file serves
every command."""

from collections.abc import Mapping
from dataclasses import fields

from mcusplit.api.options import VerifyOptions
from mcusplit.api.rig import Rig
from mcusplit.base.progress import note_unused
from mcusplit.compiler.partition import Goal
from mcusplit.device.verification import Tolerance

_FOR_BOARDS = {"backend": "native"} | {each.name: each.default for each in fields(Goal)}


def note_unused_without_boards(options: Mapping[str, object]) -> None:
    flags = [
        "--no-prune" if name == "prune" else f"--{name.replace('_', '-')}"
        for name, default in sorted(_FOR_BOARDS.items())
        if options.get(name, default) != default
    ]
    if flags:
        note_unused(", ".join(flags), "there is no --board")


def note_unused_for_verifying(options: VerifyOptions, rig: Rig) -> None:
    if options.get("flash_command") and not any(rig.bindings):
        note_unused("--flash-command", "no device is behind a port")
    has_floats = any(t.type == "float32" for group in rig.plan.groups for t in group.outputs)
    for name in ("rtol", "atol") if not has_floats else ():
        if options.get(name, getattr(Tolerance, name)) != getattr(Tolerance, name):
            note_unused(f"--{name}", "integers are compared bit for bit")
