"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import mcusplit as api
from mcusplit.base.errors import InputError, McusplitError, MissingToolError, explaining_os_errors
from mcusplit.base.quoting import as_argument
from mcusplit.cli import options, training
from mcusplit.cli.help import Group
from mcusplit.cli.project_file import fill_in, project_folder
from mcusplit.options import verbs
from mcusplit.options.devices import BuildOptions, VerifyOptions

if TYPE_CHECKING:
    from mcusplit.cli.terminal import Terminal
    from mcusplit.device.verification import Verification
    from mcusplit.model.quantization import QuantizationReport

INTERRUPTED_STATUS = 130


@click.group(
    cls=Group, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="mcusplit")
def mcusplit() -> None:
    """Turn a neural network into C for one microcontroller or several, and prove that the boards
    return the right bytes. Start with `mcusplit demo`, then `mcusplit init MODEL`.

    \b
    Exit status: 0 done; 1 outputs differ, a limit is missed or a device failed;
    2 input refused or does not fit; 3 a tool is missing.
    """


@contextlib.contextmanager
def _with_project_file(arguments: dict[str, Any]) -> Iterator[None]:
    if "project_file" not in arguments:
        yield
        return
    from mcusplit.cli import guards

    context, reports = click.get_current_context(), guards.EarlierReports(arguments)
    generating = [each.name or "" for each in mcusplit.commands["generate"].params]
    try:
        file = fill_in(context, arguments, mcusplit.commands["run"])
        reports = guards.EarlierReports(arguments)
        with guards.following_project_file(file, context.command.name or "", arguments, generating):
            yield
    except BaseException as error:
        reports.outdate(error)
        raise


def command(function: options.Command) -> click.Command:
    """Adds --json, and turns the function's result or failure into the exit status."""

    @functools.wraps(function)
    def invoke(as_json: bool, **arguments: Any) -> None:
        from mcusplit.cli.terminal import Terminal

        terminal = Terminal(as_json)
        try:
            with explaining_os_errors(), terminal, _with_project_file(arguments):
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


def _one_model(model: Path | None, named_model: Path | None, option: str) -> Path:
    path = model or named_model
    if path is None or (model and named_model):
        raise InputError(f"Name the model once: as MODEL, or with {option}.")
    return path


def _report_line(arguments: dict[str, Any]) -> list[str]:
    return [f"The report is in {arguments['report']}."] if arguments.get("report") else []


def _warnings(report: "QuantizationReport | None") -> list[str]:
    from mcusplit.model.quantization.wording import warnings

    return warnings(report)


def _analyze(terminal: "Terminal", **arguments: Any) -> int:
    from mcusplit.cli import tables
    from mcusplit.model.quantization import falls_short

    analysis = api.analyze(**arguments, progress=terminal.progress)
    terminal.show(
        analysis,
        *tables.analysis(analysis),
        *_report_line(arguments),
        *_warnings(analysis.quantization),
    )
    if analysis.problem:
        raise InputError(analysis.problem)
    return int(falls_short(analysis.quantization))


@command
@click.argument("model", type=options.PATH)
@options.of(verbs.BoardsOption)
def init(terminal: "Terminal", model: Path, boards: tuple[str, ...]) -> int:
    """Write a commented mcusplit.toml for a model."""
    started = api.init(model, boards)
    steps = (f"{number}. {step}" for number, step in enumerate(started.next_steps, 1))
    terminal.show({"ok": True, **vars(started)}, f"Wrote {started.file}. Next:", *steps)
    return 0


@command
@options.model
@options.of(verbs.BoardsOption)
@options.of(verbs.AnalyzeOptions)
def analyze(terminal: "Terminal", **arguments: Any) -> int:
    """List layers, sizes and cuts, and say whether the model fits."""
    return _analyze(terminal, **arguments)


@command
@options.named_model("--model")
@options.output("The folder to write.  [default: the model's name, beside it]", "--output-dir")
@options.of(verbs.SplitOptions)
@click.option("--analyze", "only_analyze", is_flag=True, help="Only list the layers and cuts.")
@click.option(
    "--log",
    metavar="LEVEL|FILE",
    help="DEBUG, INFO, WARNING or ERROR; or a file to copy notices to.",
)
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
    from mcusplit.api.input_files import input_files, require_apart
    from mcusplit.cli import tables

    path = _one_model(model, named_model, "--model")
    if log:
        require_apart([log], input_files(path, options=arguments))
        terminal.log_as(log)
    if only_analyze:
        checking = ("verify", "inputs", "rtol", "atol")
        return _analyze(
            terminal, model=path, **{k: v for k, v in arguments.items() if k not in checking}
        )
    # A SavedModel is itself a folder of the model's name.
    folder = output or path.resolve().with_name(
        path.resolve().stem + ("_groups" if path.is_dir() or not path.suffix else "")
    )
    written = api.split(path, folder, **arguments, progress=terminal.progress)
    terminal.show(
        tables.written_json(written, folder),
        *tables.written(written),
        f"Wrote {folder}.",
        *_warnings(written.quantization),
    )
    return int(not written.ok)


@command
@options.named_model("--input")
@options.output("[default: MODEL.compressed.tflite]")
@options.of(verbs.CompressOptions)
def compress(
    terminal: "Terminal",
    model: Path | None,
    named_model: Path | None,
    output: Path | None,
    **arguments: Any,
) -> int:
    """Write a .tflite file whose weights are indices into tables."""
    from mcusplit.cli import tables

    path = _one_model(model, named_model, "--input")
    output = output or path.resolve().with_name(f"{path.resolve().stem}.compressed.tflite")
    result = api.compress(path, output, **arguments, progress=terminal.progress)
    terminal.show(
        {"ok": result.ok, **vars(result)},
        *tables.compression(result.compression),
        *tables.quantization(result.quantization),
        f"Wrote {output}: {result.file_bytes:,} bytes, from {result.plain_file_bytes:,}.",
        *_warnings(result.quantization),
    )
    return int(not result.ok)


@command
@options.model
@options.of(verbs.BoardsOption)
@options.project_output
@options.of(verbs.GenerateOptions)
def generate(terminal: "Terminal", model: Path, output: Path | None, **arguments: Any) -> int:
    """Write the PlatformIO project, or a library."""
    from mcusplit.cli import tables

    folder = project_folder(model, output)
    written = api.generate(model, output=folder, **arguments, progress=terminal.progress)
    emulating = " --emulate" if any(each.board.is_bare for each in written.plan.devices) else ""
    terminal.show(
        tables.written_json(written, folder),
        *tables.written(written),
        f"Wrote {folder}. Its README.md says how to use it."
        if written.plan.library
        else f"Wrote {folder}. Next: mcusplit build {as_argument(folder)}{emulating}",
        *_warnings(written.quantization),
    )
    return int(not written.ok)


@command
@options.folder
@options.of(BuildOptions)
def build(terminal: "Terminal", folder: Path, emulate: bool) -> int:
    """Build a project's firmware with PlatformIO."""
    from mcusplit.cli import tables
    from mcusplit.target.plan import read_plan

    images = api.build(folder, emulate=emulate, progress=terminal.progress)
    devices = [{"name": name, **vars(image)} for name, image in images.items()]
    if emulate:
        advice = f"Next: mcusplit verify {as_argument(folder)} --emulate"
    elif any(device.board.is_real for device in read_plan(folder).devices):
        advice = f"Next: mcusplit flash {as_argument(folder)} --port PORT"
    else:
        advice = f"Next: mcusplit verify {as_argument(folder)}"
    terminal.show({"ok": True, "devices": devices}, tables.images(images), advice)
    return 0


@command
@options.folder
@options.of(verbs.FlashOptions)
def flash(terminal: "Terminal", folder: Path, **arguments: Any) -> int:
    """Build a project's firmware and put it on the boards."""
    names = api.flash(folder, **arguments, progress=terminal.progress)
    terminal.show(
        {"ok": True, "flashed": names},
        f"Flashed {', '.join(names)}. Next: mcusplit verify {as_argument(folder)}, with the same ports.",
    )
    return 0


def _verify(
    terminal: "Terminal", verb: Callable[[], "Verification"], folder: Path | None = None, *more: str
) -> int:
    from mcusplit.cli import verdicts
    from mcusplit.device.verification.wording import model_warnings

    def show(result: "Verification") -> None:
        terminal.show(
            verdicts.verification_json(result) | ({"folder": folder} if folder else {}),
            *verdicts.verification(result),
            *([f"The project is in {folder}."] if folder else []),
            *more,
            *model_warnings(result),
        )

    try:
        result = verb()
    except BaseException as error:
        if so_far := getattr(error, "result", None):
            show(so_far)
        raise
    show(result)
    return int(not result.ok)


@command
@options.folder
@options.of(VerifyOptions)
def verify(terminal: "Terminal", **arguments: Any) -> int:
    """Feed inputs to the devices and compare their outputs."""
    return _verify(terminal, lambda: api.verify(**arguments, progress=terminal.progress))


@command
@options.model
@options.of(verbs.BoardsOption)
@options.project_output
@options.of(verbs.RunOptions)
def run(terminal: "Terminal", model: Path, output: Path | None, **arguments: Any) -> int:
    """Generate, build, flash and verify."""
    folder = project_folder(model, output)
    return _verify(
        terminal,
        lambda: api.run(model, output=folder, **arguments, progress=terminal.progress),
        folder,
        *_report_line(arguments),
    )


@command
@options.model
@options.output("[default: MODEL.golden.npz; with --training, MODEL.training.npz or MODEL.info]")
@options.of(verbs.BoardsOption)
@options.of(verbs.RecordOptions)
@training.training_options
def record(
    terminal: "Terminal", model: Path, output: Path | None, is_training: bool, **arguments: Any
) -> int:
    """Store inputs and every layer's right outputs. MODEL may be a project's folder."""
    given = options.given(arguments)
    if is_training:
        return training.record_training(terminal, model, output, given)
    training.refuse_training_options(given)
    output = output or Path(f"{model.resolve().stem}.golden.npz")
    result = api.record(model, output, **given, progress=terminal.progress)
    terminal.show(
        {"ok": result.ok, **vars(result)},
        f"Wrote {output}: {result.tensors:,} tensors for each of {result.samples:,} samples. "
        f"Next: mcusplit verify DIR --golden {as_argument(output)}",
        *_warnings(result.quantization),
    )
    return int(not result.ok)


@command
@click.argument("folder", type=options.PATH)
@click.option("--golden", type=options.PATH, required=True, help="What `mcusplit record` wrote.")
@options.output("The header to write.", required=True)
@options.of(verbs.SelftestOptions)
def selftest(terminal: "Terminal", **arguments: Any) -> int:
    """Export a recording as a C header, for a self-test at boot."""
    path = api.selftest(**arguments)
    terminal.show(
        {"ok": True, "output": path}, f"Wrote {path}. Call its function after the model's init."
    )
    return 0


@command
@options.folder
@options.of(verbs.ServeOptions)
def serve(terminal: "Terminal", **arguments: Any) -> int:
    """Run the PC's groups for devices that connect over TCP."""
    with api.serve(**arguments) as server:
        host, port = server.server_address[:2]
        terminal.show(
            {"ok": True, "host": host, "port": port},
            f"Listening on {host!s}, port {port}. Ctrl-C stops it.",
        )
        server.serve_forever()
    return 0


@command
@click.argument("folder", type=options.PATH, default=".")
def hook(terminal: "Terminal", folder: Path) -> int:
    """Make a PlatformIO project of your own regenerate its model whenever that changes."""
    path = api.hook(folder)
    terminal.show(
        {"ok": True, "script": path},
        f"Wrote {path}. Add to your environment in platformio.ini:",
        f"extra_scripts = pre:{path.name}\ncustom_mcusplit_model = model.tflite",
    )
    return 0


@command
def boards(terminal: "Terminal") -> int:
    """List the known boards."""
    from mcusplit.cli import tables

    known = api.boards()
    terminal.show({"boards": known}, *tables.boards(known))
    return 0


@command
@options.of(verbs.BoardsOption)
def doctor(terminal: "Terminal", boards: tuple[str, ...]) -> int:
    """Find missing tools, and say how to get them."""
    from mcusplit.cli import tables

    tools = api.doctor(boards)
    ok = all(tool.found or not tool.required for tool in tools)
    terminal.show({"ok": ok, "tools": tools}, *tables.tools(tools))
    return 0 if ok else MissingToolError.exit_status


@command
@options.output("Keep the project in this folder.")
def demo(terminal: "Terminal", output: Path | None) -> int:
    """Do the whole job on a bundled model and two emulated boards."""
    import tempfile

    from mcusplit.cli import verdicts
    from mcusplit.cli.demo import run_demo

    with tempfile.TemporaryDirectory(prefix="mcusplit-demo-") as scratch:
        result = run_demo(output or Path(scratch), terminal.progress)
    classes = {"predicted": result.predicted, "true": result.true}
    terminal.show(verdicts.verification_json(result.verification) | classes, *verdicts.demo(result))
    return int(not result.verification.ok)
