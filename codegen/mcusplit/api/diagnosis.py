"""What follows a verification: reproducers, the first layer that differs, and the profile."""

import hashlib
from dataclasses import dataclass, field, replace
from pathlib import Path

from mcusplit.api.files import replacing_file
from mcusplit.api.rig import Rig
from mcusplit.base.errors import InputError, McusplitError
from mcusplit.base.progress import Progress, notice
from mcusplit.device.link import Sessions
from mcusplit.device.link.session import Session
from mcusplit.device.verification import DeviceResult, Difference, Verification, Workload
from mcusplit.device.verification.tracing import measure_profile, with_first_layer
from mcusplit.target.plan import DevicePlan

NAME_DIGITS = 8


@dataclass
class Diagnosis:
    folder: Path
    rig: Rig
    workload: Workload
    finds_layers: bool
    profiles: bool
    may_flash: bool
    flash_command: str | None
    progress: Progress
    _already_traced: set[int] = field(default_factory=set)

    def note_builds(self, sessions: Sessions) -> None:
        """A profile that cannot be had is refused before the samples are run."""
        self._already_traced = {
            address
            for address, session in sessions.items()
            if isinstance(session, Session) and session.is_trace_build
        }
        for device in self.rig.plan.boards if self.profiles else ():
            if obstacle := self._obstacle(device):
                raise InputError(f"Cannot profile {device.name}. {obstacle}")

    def with_reproducers(self, result: Verification) -> Verification:
        devices = [
            replace(d, difference=self._reproduced(d.difference)) if d.difference else d
            for d in result.devices
        ]
        return replace(result, devices=devices)

    def with_traces(self, result: Verification) -> Verification:
        plan = self.rig.plan
        results = {d.address: each for d, each in zip(plan.devices, result.devices, strict=True)}
        wrong = [d for d in plan.boards if results[d.address].difference and self.finds_layers]
        for device in [*wrong]:
            if obstacle := self._obstacle(device) or self._lack_of_points(device):
                results[device.address] = _untraced(results[device.address], obstacle)
                wrong.remove(device)
        chosen = plan.boards if self.profiles else wrong
        if chosen:
            needing = [device for device in chosen if device.address not in self._already_traced]
            try:
                with self.rig.tracing(
                    self.folder, needing, self.flash_command, self.progress
                ) as sessions:
                    for device in chosen:
                        results[device.address] = self._examined(
                            device, results[device.address], sessions, device in wrong
                        )
            except McusplitError as error:
                if self.profiles:
                    raise
                notice(f"Tracing failed. {error}")
                for device in wrong:
                    results[device.address] = _untraced(results[device.address], "Tracing failed.")
        return replace(result, devices=list(results.values()))

    def _examined(
        self, device: DevicePlan, result: DeviceResult, sessions: Sessions, is_wrong: bool
    ) -> DeviceResult:
        session, workload = sessions[device.address], self.workload
        if not isinstance(session, Session) or not session.is_trace_build:
            raise InputError(
                f"{device.name} was flashed with its trace build, but does not run it. Check that "
                "the flash command uses {elf} or {image}."
            )
        if is_wrong and (found := result.difference):
            cases, pattern = workload.cases.leading_to(found.sample), workload.pattern(found.repeat)
            found = with_first_layer(
                found, session, workload.plan, cases, workload.tolerance, pattern
            )
            result = replace(result, difference=found)
        if self.profiles:
            result = replace(
                result, profile=measure_profile(session, workload.plan, device, workload.cases)
            )
        return result

    def _obstacle(self, device: DevicePlan) -> str | None:
        """Flashing unasked could overwrite firmware of the user's own."""
        if device.address in self._already_traced or device in self.rig.emulated:
            return None
        if self.rig.plan.library:
            return "Build your firmware with -DMCS_TRACE, and verify again."
        if not self.may_flash:
            return "Give --reflash to put a trace build on the board for a moment."
        return None

    def _lack_of_points(self, device: DevicePlan) -> str | None:
        if any(self.rig.plan.groups[id].trace_points for id in device.groups):
            return None
        return "Its back end shows no layers here. Narrow the group down with --split-at."

    def _reproduced(self, difference: Difference) -> Difference:
        """Named for its content, so that it replaces no other."""
        cases = self.workload.cases.leading_to(difference.sample)
        digest = hashlib.sha256(cases.subject.fingerprint.encode())
        for values in (values for sample in cases.samples for values in sample.values()):
            digest.update(values.tobytes())
        path = self.folder / f"reproducer-{digest.hexdigest()[:NAME_DIGITS]}.npz"
        try:
            with replacing_file(path) as staged:
                cases.record(staged)
        except McusplitError as error:
            notice(f"No reproducer was saved. {error}")
            return difference
        return replace(difference, reproducer=path)


def _untraced(result: DeviceResult, reason: str) -> DeviceResult:
    found = result.difference
    return (
        replace(result, difference=replace(found, untraced=reason))
        if found and not found.layer
        else result
    )
