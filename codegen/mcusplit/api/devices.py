"""The functions that build firmware and talk to devices."""

import tempfile
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

import numpy as np

from mcusplit.api.models import render
from mcusplit.api.options import ModelOptions, PathName
from mcusplit.building import Image, build_project, measure_image
from mcusplit.emit import replacing_project
from mcusplit.errors import InputError
from mcusplit.frontends import Model
from mcusplit.graph import Array
from mcusplit.ops import Reference
from mcusplit.plan import Plan, read_plan
from mcusplit.progress import Progress, no_progress
from mcusplit.samples import DEFAULT_SAMPLE_COUNT, Data, Samples, load_samples, seeded_samples
from mcusplit.tools import require_programs
from mcusplit.verification import Tolerance, Verification, verify_project
from mcusplit.verification.compare import load_reference


def build(folder: PathName, *, progress: Progress = no_progress) -> dict[str, Image]:
    """Builds every device's firmware, and returns the images by device name."""
    path = Path(folder)
    plan = _read_project_plan(path)
    build_project(path, plan, progress)
    return {device.name: measure_image(path, device) for device in plan.devices}


def verify(
    folder: PathName,
    *,
    ports: Sequence[str] = (),
    inputs: Data | None = None,
    samples: int | None = None,
    seed: int = 0,
    save_outputs: PathName | None = None,
    rtol: float = Tolerance.rtol,
    atol: float = Tolerance.atol,
    timeout_seconds: float | None = None,
    progress: Progress = no_progress,
) -> Verification:
    """Compares what the devices return with the reference. Without ports, they are emulated."""
    path = Path(folder)
    plan = _read_project_plan(path)
    model = load_reference(path, plan)
    check = _Check.prepare(
        plan,
        model,
        ports,
        inputs,
        samples,
        seed,
        save_outputs,
        Tolerance(rtol, atol),
        timeout_seconds,
    )
    return check.run(path, progress)


def run(
    model: object,
    boards: Sequence[str],
    output: PathName,
    *,
    name: str | None = None,
    ports: Sequence[str] = (),
    inputs: Data | None = None,
    samples: int | None = None,
    seed: int = 0,
    save_outputs: PathName | None = None,
    rtol: float = Tolerance.rtol,
    atol: float = Tolerance.atol,
    timeout_seconds: float | None = None,
    progress: Progress = no_progress,
    **options: Unpack[ModelOptions],
) -> Verification:
    """Generates, builds and verifies. Whatever can be refused is refused before any writing."""
    project, converted = render(model, boards, name, options, progress)
    plan, loaded, folder = project.plan, converted.model, Path(output)
    check = _Check.prepare(
        plan,
        loaded,
        ports,
        inputs,
        samples,
        seed,
        save_outputs,
        Tolerance(rtol, atol),
        timeout_seconds,
    )
    require_programs(device.board.build.compiler for device in plan.devices)
    with replacing_project(folder, project):
        build_project(folder, plan, progress)
    return replace(check.run(folder, progress), quantization=converted.quantization)


def _read_project_plan(folder: Path) -> Plan:
    plan = read_plan(folder)
    if not plan.devices:
        raise InputError(
            f"{folder} holds groups but no firmware. Write that with `mcusplit generate`."
        )
    return plan


@dataclass(frozen=True)
class _Check:
    """A verification whose arguments have been accepted."""

    plan: Plan
    model: Model
    ports: Sequence[str]
    samples: Samples
    outputs_path: Path | None
    tolerance: Tolerance
    timeout_seconds: float | None

    @staticmethod
    def prepare(
        plan: Plan,
        model: Model,
        ports: Sequence[str],
        inputs: Data | None,
        sample_count: int | None,
        seed: int,
        save_outputs: PathName | None,
        tolerance: Tolerance,
        timeout_seconds: float | None,
    ) -> "_Check":
        if sample_count is not None and sample_count < 1:
            raise InputError("--samples must be at least 1.")
        samples = _samples(plan, model, inputs, sample_count, seed)
        if ports and len(ports) != len(plan.devices):
            raise InputError(
                f"There are {len(plan.devices)} devices and {len(ports)} ports. "
                "Give --port once for each device, in order, or not at all to emulate them."
            )
        if not ports:
            require_programs(p for device in plan.devices for p in device.board.emulator_programs)
        outputs_path = None if save_outputs is None else Path(save_outputs)
        if outputs_path and (outputs_path.is_dir() or not outputs_path.parent.is_dir()):
            raise InputError(
                f"Cannot save outputs as {outputs_path}. Name a file in a folder that exists."
            )
        return _Check(plan, model, ports, samples, outputs_path, tolerance, timeout_seconds)

    def run(self, folder: Path, progress: Progress) -> Verification:
        result = verify_project(
            folder,
            self.plan,
            self.model,
            self.samples,
            self.ports,
            self.tolerance,
            self.timeout_seconds,
            progress,
        )
        if self.outputs_path:
            _save_arrays(self.outputs_path, result.outputs)
        return result


def _samples(
    plan: Plan, model: Model, inputs: Data | None, count: int | None, seed: int
) -> Samples:
    keeps_state = plan.state == "keep"
    if inputs is None:
        return seeded_samples(
            model.graph, count or DEFAULT_SAMPLE_COUNT, seed, keeps_state=keeps_state
        )
    samples = load_samples(model.graph, inputs, plan.samples).first(count)
    reference = Reference(model.graph, keeps_state=keeps_state)
    if any(operation.domain for operation in reference.operations.values()):
        for sample in samples:  # TFLM would read out of bounds where this refuses.
            reference.run(sample)
    return samples


def _save_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    """numpy.savez would add to the file name, and mistake a tensor called `file` for its own."""
    try:
        with tempfile.TemporaryDirectory(dir=path.parent) as staging:
            with zipfile.ZipFile(Path(staging, "outputs"), "w") as archive:
                for name, array in arrays.items():
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        np.save(member, array)
            Path(staging, "outputs").replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another file.") from error
