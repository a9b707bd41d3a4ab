"""Notices for options that have nothing to act on. They are no errors, since one project file serves
every command."""

from collections.abc import Mapping

from mcusplit.api.rig import Rig
from mcusplit.base.progress import note_unused
from mcusplit.device.verification import Tolerance
from mcusplit.options.declaration import declared
from mcusplit.options.devices import VerifyOptions
from mcusplit.options.models import BoardOptions


def note_unused_without_boards(options: Mapping[str, object]) -> None:
    flags = [
        f"--{'no-' if option.default is True else ''}{name.replace('_', '-')}"
        for name, option in sorted(declared(BoardOptions).items())
        if options.get(name, option.default) != option.default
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
