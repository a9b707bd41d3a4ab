"""The Python API: one function for each command. See docs/python-api.md."""

import importlib.metadata
import os
import tempfile
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mcusplit.board import Board, known_boards, load_board
from mcusplit.building import Image, build_project, measure_image
from mcusplit.emit import Project, c_identifier, render_groups, render_project, replacing_project
from mcusplit.errors import InputError
from mcusplit.frontends import Model, load_model
from mcusplit.graph import Array
from mcusplit.graph import split as split_graph
from mcusplit.ops import Reference
from mcusplit.partition import place
from mcusplit.partition.analysis import Analysis, analyze_graph
from mcusplit.plan import Plan, State, read_plan
from mcusplit.progress import Progress, no_progress, notice
from mcusplit.tools import find_program, install_command, require_programs
from mcusplit.verification import (
    Samples,
    Tolerance,
    Verification,
    load_samples,
    seeded_samples,
    verify_project,
)
from mcusplit.verification.compare import load_reference
from mcusplit.verification.seeded import DEFAULT_SAMPLE_COUNT

PathName = str | os.PathLike[str]
Inputs = PathName | Array | Mapping[str, Array]


def analyze(
    model: PathName, boards: Sequence[str] = (), *, split_at: Sequence[int] = ()
) -> Analysis:
    """Lists the layers and cuts, and says whether the model fits the boards."""
    return analyze_graph(load_model(Path(model)).graph, _load_boards(boards), split_at)


def split(model: PathName, output: PathName, *, split_at: Sequence[int]) -> Plan:
    """Writes each group as a model file. It takes any operator, also those that no board runs."""
    graph = load_model(Path(model)).graph
    project = render_groups(graph, split_graph(graph, split_at), split_at, {})
    with replacing_project(Path(output), project):
        return project.plan


def generate(
    model: PathName,
    boards: Sequence[str],
    output: PathName,
    *,
    split_at: Sequence[int] = (),
    name: str | None = None,
    state: State | None = None,
) -> Plan:
    """Writes the PlatformIO project."""
    project = _render(load_model(Path(model)), boards, split_at, name, state)
    with replacing_project(Path(output), project):
        return project.plan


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
    inputs: Inputs | None = None,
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
    model: PathName,
    boards: Sequence[str],
    output: PathName,
    *,
    split_at: Sequence[int] = (),
    name: str | None = None,
    state: State | None = None,
    ports: Sequence[str] = (),
    inputs: Inputs | None = None,
    samples: int | None = None,
    seed: int = 0,
    save_outputs: PathName | None = None,
    rtol: float = Tolerance.rtol,
    atol: float = Tolerance.atol,
    timeout_seconds: float | None = None,
    progress: Progress = no_progress,
) -> Verification:
    """Generates, builds and verifies. Whatever can be refused is refused before any writing."""
    loaded, folder = load_model(Path(model)), Path(output)
    project = _render(loaded, boards, split_at, name, state)
    plan = project.plan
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
    return check.run(folder, progress)


def boards() -> list[Board]:
    """The bundled boards."""
    return known_boards()


@dataclass(frozen=True)
class Tool:
    name: str
    needed_for: list[str]
    found: str | None
    """Its path or version."""
    install: str
    required: bool = True


def doctor(boards: Sequence[str] = ()) -> list[Tool]:
    """The tools that these boards need, or that all boards do."""
    users: dict[str, list[str]] = {}
    for board in _load_boards(boards) or known_boards():
        for program in (board.build.compiler, *board.emulator_programs):
            users.setdefault(program, []).append(board.name)
    return [
        *(
            Tool(name, needed, find_program(name), install_command(name))
            for name, needed in users.items()
        ),
        Tool("platformio", ["every board"], _version("platformio"), "pip install platformio"),
        Tool("scons", ["every board"], _version("scons"), "pip install scons"),
        Tool(
            "tflite-micro",
            ["the reference; NumPy stands in"],
            _version("tflite-micro"),
            "pip install --pre tflite-micro (Linux x86-64 only)",
            required=False,
        ),
    ]


def _version(distribution: str) -> str | None:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return None


def _load_boards(names: Sequence[str]) -> list[Board]:
    return [load_board(os.fspath(name)) for name in ([names] if isinstance(names, str) else names)]


def _render(
    model: Model,
    boards: Sequence[str],
    split_at: Sequence[int],
    name: str | None,
    state: State | None,
) -> Project:
    if name is not None and name != c_identifier(name):
        raise InputError(
            f"{name!r} cannot be a prefix for C symbols. Try --name {c_identifier(name)}."
        )
    placement = place(model.graph, _load_boards(boards), split_at)
    placement.require_fit()
    if state not in (None, "keep", "reset"):
        raise InputError(f"--state is keep or reset, not {state!r}.")
    if state is None and model.graph.states():
        notice(
            f"{model.graph.name} has state, which lasts from one inference to the next as it does in "
            "TFLM. Give --state reset to start each inference afresh, or --state keep to silence this."
        )
    return render_project(
        placement, name or c_identifier(model.graph.name), model.content, state or "keep"
    )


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
        inputs: Inputs | None,
        sample_count: int | None,
        seed: int,
        save_outputs: PathName | None,
        tolerance: Tolerance,
        timeout_seconds: float | None,
    ) -> "_Check":
        if sample_count is not None and sample_count < 1:
            raise InputError("--samples must be at least 1.")
        if not (0 <= tolerance.rtol < np.inf and 0 <= tolerance.atol < np.inf):
            raise InputError("--rtol and --atol must be finite and not negative.")
        samples = _samples(model, inputs, sample_count, seed, keeps_state=plan.state == "keep")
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
    model: Model, inputs: Inputs | None, count: int | None, seed: int, *, keeps_state: bool
) -> Samples:
    if inputs is None:
        return seeded_samples(
            model.graph, count or DEFAULT_SAMPLE_COUNT, seed, keeps_state=keeps_state
        )
    given = load_samples(
        model.graph, inputs if isinstance(inputs, np.ndarray | Mapping) else Path(inputs)
    )
    samples = Samples(min(given.count, count or given.count), given.make)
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
