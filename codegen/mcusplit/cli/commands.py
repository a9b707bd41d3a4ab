"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

import functools
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import mcusplit as api
from mcusplit.cli import options
from mcusplit.errors import InputError, McusplitError, MissingToolError

if TYPE_CHECKING:
    from mcusplit.cli.terminal import Terminal

INTERRUPTED_STATUS = 130


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="mcusplit")
def mcusplit() -> None:
    """Split a neural network over microcontrollers, generate C, and prove that the boards return
    the right bytes. Start with `mcusplit demo`.

    \b
    Exit status: 0 done; 1 outputs differ or a device failed;
    2 input refused or does not fit; 3 a tool is missing.
    """


def command(function: options.Command) -> click.Command:
    """Adds --json, and turns the function's result or failure into the exit status."""

    @functools.wraps(function)
    def invoke(as_json: bool, **arguments: Any) -> None:
        from mcusplit.cli.terminal import Terminal

        terminal = Terminal(as_json)
        try:
            with terminal:
                status = function(terminal, **arguments)
        except McusplitError as error:
            terminal.fail(str(error))
            status = error.exit_status
        except KeyboardInterrupt:
            terminal.fail("Interrupted.")
            status = INTERRUPTED_STATUS
        raise SystemExit(status)

    json_help = "Print one JSON object on standard output, and all else on standard error."
    return mcusplit.command()(
        click.option("--json", "as_json", is_flag=True, help=json_help)(invoke)
    )


def _project_folder(model: Path, output: Path | None) -> Path:
    return output or Path(f"mcusplit-{model.stem}")


def _check_emulate(arguments: dict[str, Any]) -> None:
    if arguments.pop("emulate") and arguments["ports"]:
        raise InputError("--emulate and --port exclude each other. Leave one out.")


def _analyze(terminal: "Terminal", **arguments: Any) -> int:
    from mcusplit.cli import tables

    analysis = api.analyze(**arguments, progress=terminal.progress)
    terminal.show(analysis, *tables.analysis(analysis))
    if analysis.problem:
        raise InputError(analysis.problem)
    return 0


@command
@options.model
@options.boards(required=False)
@options.model_options
def analyze(terminal: "Terminal", **arguments: Any) -> int:
    """List layers, sizes and cuts, and say whether the model fits."""
    return _analyze(terminal, **arguments)


@command
@options.splitting
def split(
    terminal: "Terminal",
    model: Path | None,
    named_model: Path | None,
    output: Path | None,
    only_analyze: bool,
    log: str | None,
    **arguments: Any,
) -> int:
    """Write each group as files of its own, and check them."""
    from mcusplit.cli import tables

    path = model or named_model
    if path is None or (model and named_model):
        raise InputError("Name the model once: as MODEL, or with --model.")
    if log:
        terminal.log_as(log)
    if only_analyze:
        checking = ("verify", "inputs", "rtol", "atol")
        return _analyze(
            terminal, model=path, **{k: v for k, v in arguments.items() if k not in checking}
        )
    # A SavedModel is itself a folder of the model's name.
    folder = output or path.resolve().with_name(
        path.resolve().stem + "_groups" * (path.is_dir() or not path.suffix)
    )
    written = api.split(path, folder, **arguments, progress=terminal.progress)
    terminal.show(
        tables.written_json(written, folder), *tables.written(written), f"Wrote {folder}."
    )
    return int(not written.ok)


@command
@options.project
def generate(terminal: "Terminal", model: Path, output: Path | None, **arguments: Any) -> int:
    """Write the PlatformIO project."""
    from mcusplit.cli import tables

    folder = _project_folder(model, output)
    written = api.generate(model, output=folder, **arguments, progress=terminal.progress)
    terminal.show(
        tables.written_json(written, folder),
        *tables.written(written),
        f"Wrote {folder}. Next: mcusplit build {folder}",
    )
    return 0


@command
@options.folder
def build(terminal: "Terminal", folder: Path) -> int:
    """Build a project's firmware with PlatformIO."""
    from mcusplit.cli import tables

    images = api.build(folder, progress=terminal.progress)
    devices = [{"name": name, **vars(image)} for name, image in images.items()]
    terminal.show(
        {"ok": True, "devices": devices}, tables.images(images), f"Next: mcusplit verify {folder}"
    )
    return 0


@command
@options.folder
@options.verification
def verify(terminal: "Terminal", **arguments: Any) -> int:
    """Feed inputs to the devices and compare their outputs."""
    from mcusplit.cli import tables

    _check_emulate(arguments)
    result = api.verify(**arguments, progress=terminal.progress)
    terminal.show(tables.verification_json(result), *tables.verification(result))
    return int(not result.ok)


@command
@options.project
@options.verification
def run(terminal: "Terminal", model: Path, output: Path | None, **arguments: Any) -> int:
    """Generate, build and verify."""
    from mcusplit.cli import tables

    _check_emulate(arguments)
    folder = _project_folder(model, output)
    result = api.run(model, output=folder, **arguments, progress=terminal.progress)
    terminal.show(
        tables.verification_json(result) | {"folder": folder},
        *tables.verification(result),
        f"The project is in {folder}.",
    )
    return int(not result.ok)


@command
def boards(terminal: "Terminal") -> int:
    """List the known boards."""
    from mcusplit.cli import tables

    known = api.boards()
    terminal.show({"boards": known}, *tables.boards(known))
    return 0


@command
@options.boards(required=False)
def doctor(terminal: "Terminal", boards: tuple[str, ...]) -> int:
    """Find missing tools, and say how to get them."""
    from mcusplit.cli import tables

    tools = api.doctor(boards)
    ok = all(tool.found or not tool.required for tool in tools)
    terminal.show({"ok": ok, "tools": tools}, *tables.tools(tools))
    return 0 if ok else MissingToolError.exit_status


@command
@click.option("-o", "--output", type=options.PATH, help="Keep the project in this folder.")
def demo(terminal: "Terminal", output: Path | None) -> int:
    """Do the whole job on a bundled model and two emulated boards."""
    import tempfile

    from mcusplit.cli import tables
    from mcusplit.demo import run_demo

    with tempfile.TemporaryDirectory(prefix="mcusplit-demo-") as scratch:
        result = run_demo(output or Path(scratch), terminal.progress)
    classes = {"predicted": result.predicted, "true": result.true}
    terminal.show(tables.verification_json(result.verification) | classes, *tables.demo(result))
    return int(not result.verification.ok)
