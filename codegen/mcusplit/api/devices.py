"""The functions that build firmware and talk to devices."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from mcusplit.api.documenting import documented
from mcusplit.api.input_files import input_files, project_files, require_apart
from mcusplit.api.models import keeping, model_name
from mcusplit.api.reporting import HtmlReport, JunitReport
from mcusplit.api.rig import upload_all
from mcusplit.api.verifier import Verifier
from mcusplit.base.errors import InputError, explaining_os_errors
from mcusplit.base.progress import Progress, no_progress, note_unused
from mcusplit.base.quoting import as_argument
from mcusplit.compiler.partition import Placement
from mcusplit.compiler.pipeline import Caller, Compiled, writing_project
from mcusplit.device.binding import bind
from mcusplit.device.building import (
    Image,
    Upload,
    build_devices,
    measure_image,
    plan_uploads,
    require_build_tools,
)
from mcusplit.device.building.platformio import require_buildable
from mcusplit.device.link import TailServer
from mcusplit.device.verification import Verification
from mcusplit.model.conversion import Converted
from mcusplit.options.declaration import PathName, with_defaults
from mcusplit.options.devices import BuildOptions, VerifyOptions
from mcusplit.options.verbs import FlashOptions, RunOptions, ServeOptions
from mcusplit.report import Subject
from mcusplit.target.plan import (
    PLAN_FILE,
    TWIN_SUFFIX,
    Plan,
    load_reference,
    load_whole,
    read_firmware_plan,
    read_plan,
)


@documented(BuildOptions)
@explaining_os_errors()
def build(
    folder: PathName, *, progress: Progress = no_progress, **options: Unpack[BuildOptions]
) -> dict[str, Image]:
    """Builds every device's firmware, or its twin's, and returns the images by device name."""
    path, emulate = Path(folder), with_defaults(options, BuildOptions)["emulate"]
    devices = [each.emulated() if emulate else each for each in _read_project_plan(path).boards]
    build_devices(path, devices, progress)
    return {device.name: measure_image(path, device) for device in devices}


@documented(FlashOptions)
@explaining_os_errors()
def flash(
    folder: PathName, *, progress: Progress = no_progress, **options: Unpack[FlashOptions]
) -> list[str]:
    """Builds and flashes the real boards, or those of the numbered devices. Returns their names."""
    options = with_defaults(options, FlashOptions)
    path, ports, devices = Path(folder), options["ports"], options["devices"]
    plan = _read_project_plan(path)
    everyone = {device.address - 1: device for device in plan.boards}
    for number in devices:
        if number not in everyone:
            raise InputError(f"There is no device {number}. Choose from {list(everyone)}.")
    chosen = [everyone[number] for number in dict.fromkeys(devices)] or plan.boards
    uploads = plan_uploads(
        chosen,
        bind(chosen, ports, 0 if devices else plan.board_count),
        options.get("flash_command"),
    )
    if not uploads:
        raise InputError(
            f"Emulated boards need no flashing. Run `mcusplit verify {as_argument(folder)}`."
        )
    build_devices(path, [upload.device for upload in uploads], progress)
    upload_all(path, uploads, progress)
    return [upload.device.name for upload in uploads]


@documented(VerifyOptions)
@explaining_os_errors()
def verify(
    folder: PathName, *, progress: Progress = no_progress, **options: Unpack[VerifyOptions]
) -> Verification:
    """Compares what the devices return with the reference. Twins are built as they are needed."""
    options = with_defaults(options, VerifyOptions)
    path = Path(folder)
    read = input_files(path, options=options)
    require_apart([options.get("save_outputs"), options.get("junit")], read)
    junit = JunitReport(options.get("junit"), path.resolve().name)
    with junit as report, contextlib.ExitStack() as stack:
        plan = read_firmware_plan(path)
        verifier = Verifier.prepare(
            plan, load_reference(path, plan), load_whole(path, plan), options, stack
        )
        if (
            options.get("flash_command")
            and any(verifier.rig.bindings)
            and not options.get("reflash")
        ):
            note_unused("--flash-command", "`verify` flashes only with --reflash")
        twins = [each for each in verifier.rig.running if each.name.endswith(TWIN_SUFFIX)]
        build_devices(path, twins, progress)
        verifier.rig.require_current(path)
        report.result = verifier.run(path, progress)
        return report.result


@documented(RunOptions)
@explaining_os_errors()
def run(
    model: object,
    boards: Sequence[str],
    output: PathName,
    *,
    progress: Progress = no_progress,
    **options: Unpack[RunOptions],
) -> Verification:
    """Generates, builds, flashes and verifies. Whatever can be refused is refused before any writing."""
    options = with_defaults(options, RunOptions)
    folder, (making, checking) = Path(output), _share_labels(options)
    read, report = input_files(model, boards, options), options.get("report")
    named = [report, options.get("save_outputs"), options.get("junit")]
    require_apart(named, [*read, folder / PLAN_FILE, *project_files(folder)])
    with (
        JunitReport(options.get("junit"), folder.resolve().name) as junit,
        HtmlReport(report, model_name(model)) as page,
        contextlib.ExitStack() as stack,
    ):

        def see_placement(converted: Converted, placement: Placement) -> None:
            page.subject = Subject(converted.model.graph, placement, converted.quantization)

        def approve(compiled: Compiled) -> tuple[Verifier, Sequence[Upload]]:
            verifier = Verifier.prepare(
                compiled.project.plan,
                compiled.converted.model,
                compiled.converted.whole,
                checking,
                stack,
            )
            uploads = verifier.rig.uploads(options.get("flash_command"))
            require_build_tools(verifier.rig.running)
            require_buildable(folder, verifier.rig.running)
            return verifier, uploads

        caller = Caller(progress, approve, keeping(read), see_placement)
        with writing_project(model, boards, folder, making, caller) as (compiled, approval):
            verifier, uploads = approval
            build_devices(folder, verifier.rig.running, progress)
        upload_all(folder, uploads, progress)
        junit.result = verifier.run(
            folder, progress, was_flashed=bool(uploads), converted=compiled.converted
        )
        assert page.subject is not None
        page.subject = replace(page.subject, verification=junit.result)
        return junit.result


def _share_labels(options: RunOptions) -> tuple[RunOptions, RunOptions]:
    """The options for generating and for verifying. Labels go with the inputs, if there are any."""
    labels, own = options.get("labels"), options.get("calibration_labels")
    inputs, calibration = options.get("inputs"), options.get("calibration")
    are_for_inputs = inputs is not None or options.get("golden") is not None or calibration is None
    is_one_file = (
        isinstance(inputs, str | Path)
        and isinstance(calibration, str | Path)
        and Path(inputs) == Path(calibration)
    )
    are_boxes = isinstance(labels, str | Path) and Path(labels).is_dir()
    if own is None and (not are_for_inputs or (is_one_file and not are_boxes)):
        own = labels
    return options | {"labels": own}, options | {"labels": labels if are_for_inputs else None}


@documented(ServeOptions)
def serve(folder: PathName, **options: Unpack[ServeOptions]) -> TailServer:
    """Listens for devices that want the PC's groups run. Call `serve_forever` on the result."""
    options = with_defaults(options, ServeOptions)
    host, port, max_connections = options["host"], options["port"], options["max_connections"]
    plan = read_plan(Path(folder))
    if not plan.devices or not plan.devices[-1].board.is_python:
        raise InputError(
            f"{folder} leaves no group to the PC. Generate it with --board python last."
        )
    if max_connections < 1:
        raise InputError("--max-connections must be at least 1.")
    try:
        return TailServer(Path(folder), plan, host, port, max_connections)
    except (OSError, OverflowError) as error:
        raise InputError(
            f"Cannot listen on {host}, port {port}: {error}. Choose another --port."
        ) from error


def _read_project_plan(folder: Path) -> Plan:
    plan = read_firmware_plan(folder)
    if plan.library:
        raise InputError(
            f"{folder} is a library for your own firmware. For test firmware, generate without --as."
        )
    return plan
