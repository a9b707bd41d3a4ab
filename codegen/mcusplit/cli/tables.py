"""Results as tables and sentences for people, and as objects for --json."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from rich import box
from rich.table import Table

from mcusplit.api.environment import Tool
from mcusplit.api.library_run import LibraryRun
from mcusplit.api.models import Written
from mcusplit.cli.terminal import plain
from mcusplit.compiler.partition.analysis import Analysis
from mcusplit.device.building import Image
from mcusplit.device.verification.wording import reference_name
from mcusplit.model.compression import CompressionReport
from mcusplit.model.quantization import QuantizationReport
from mcusplit.model.quantization.report import worst_layers
from mcusplit.model.quantization.wording import findings
from mcusplit.target.board import Board
from mcusplit.target.plan import Plan

NAME_WIDTH = 32
CUTS_RANKED = 8
WORST_SHOWN = 5
Parts = list[Table | str]


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    rows = list(rows)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for index, heading in enumerate(headings):
        is_numeric = any(isinstance(row[index], int) for row in rows)
        table.add_column(heading, justify="right" if is_numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(
            *(plain(f"{c:,}" if isinstance(c, int) else "-" if c is None else c) for c in row)
        )
    return table


def group_numbers(names: Iterable[str]) -> str:
    return ",".join(name.removeprefix("group_") for name in names)


def analysis(result: Analysis) -> Parts:
    cuts = {cut.after: (cut.tensors, cut.size_bytes) for cut in result.cuts}
    layers = result.layers
    parts: Parts = [
        table(
            ["layer", "operator", "name", "output", "parameters", "MACs", "cut: tensors", "bytes"],
            (
                (
                    layer.number,
                    layer.operator,
                    layer.name[-NAME_WIDTH:],
                    " ".join(
                        "x".join(map(str, shape)) or "scalar" for shape in layer.output_shapes
                    ),
                    layer.parameters,
                    layer.macs,
                    *cuts.get(layer.number, (None, None)),
                )
                for layer in layers
            ),
        ),
        f"{result.name}: {len(layers)} layers, {sum(layer.macs for layer in layers):,} MACs, "
        f"{sum(layer.parameter_bytes for layer in layers):,} bytes of parameters. "
        "The last two columns show what crosses a cut after that layer.",
    ]
    elements = {cut.after: cut.elements for cut in result.cuts}
    if ranked := [f"{after} ({elements[after]:,})" for after in result.ranking[:CUTS_RANKED]]:
        parts.append(f"Smallest cuts, with the elements that cross: {', '.join(ranked)}.")
    parts += [*compression(result.compression), *quantization(result.quantization)]
    if result.fits is None:
        parts += [
            f"Layer {x.number} ({x.operator}) {x.unsupported}." for x in layers if x.unsupported
        ]
    if result.devices:
        parts.append(
            table(
                [
                    "board",
                    "groups",
                    "flash (estimate)",
                    "of",
                    "RAM (estimate)",
                    "of",
                    "arena",
                    "compute ms (estimate)",
                    "link ms (estimate)",
                ],
                (
                    (
                        device.board,
                        group_numbers(device.groups),
                        device.flash_bytes,
                        device.flash_limit_bytes,
                        device.ram_bytes,
                        device.ram_limit_bytes,
                        device.arena_bytes,
                        f"{device.compute_ms:,.1f}",
                        f"{device.link_ms:,.1f}",
                    )
                    for device in result.devices
                ),
            )
        )
    parts += _streaming(result)
    if result.fits:
        parts += _times(result)
        cut_list = ",".join(map(str, result.split_at))
        parts.append(f"It fits with --split-at {cut_list}." if cut_list else "It fits.")
    return parts


def _times(result: Analysis) -> Parts:
    parts: Parts = [f"Estimated, not measured: {result.compute_ms:,.1f} ms for one inference."]
    if bauds := sorted({device.baud for device in result.devices if device.baud}):
        parts.append(
            f"Apart from that, the link takes {result.link_ms:,.1f} ms for its tensors at "
            f"{' and '.join(f'{baud:,}' for baud in bauds)} baud."
        )
    if len(result.devices) > 1:
        parts.append(
            f"With samples from the PC, at best one ends every {result.period_ms:,.1f} ms."
        )
    return parts


def _streaming(result: Analysis) -> Parts:
    parts: Parts = []
    if saving := result.incremental:
        parts.append(
            f"With --incremental, a hop takes {saving.hop_macs:,} of a window's {saving.whole_macs:,} "
            f"MACs ({saving.hop_macs / max(saving.whole_macs, 1):.0%}), and the rows that it keeps take "
            f"{saving.kept_bytes:,} bytes of RAM."
        )
    if pace := result.pace:
        parts.append(f"An inference is due every {pace.hop_ms:,.1f} ms.")
    if pace and pace.real_time_share is not None:
        parts.append(
            f"Listening in real time takes an estimated {pace.real_time_share:.1%} of the board's "
            f"time, and the front end is {pace.front_end_share:.0%} of that."
        )
    return parts


def quantization(report: QuantizationReport | None) -> Parts:
    if report is None:
        return []
    rows = [
        (
            x.name or x.tensor[-NAME_WIDTH:],
            x.operator,
            f"{x.added_error:.1%}",
            f"{x.relative_error:.1%}",
        )
        for x in worst_layers(report.layers, WORST_SHOWN)
    ]
    worst = table(["worst layers", "operator", "error added", "error so far"], rows)
    return [*([worst] if rows else []), *findings(report)]


def compression(report: CompressionReport | None) -> Parts:
    if report is None:
        return []
    rows = (
        (
            t.name[-NAME_WIDTH:],
            t.bits,
            t.plain_bytes,
            t.plain_bytes - t.stored_bytes,
            f"{t.relative_error:.1%}",
        )
        for t in sorted(report.tensors, key=lambda t: -t.relative_error)[:WORST_SHOWN]
    )
    more = len(report.tensors) - WORST_SHOWN
    return [
        table(["compressed tensor", "bits", "bytes", "saved", "error"], rows),
        *([f"Those have the largest errors; --json lists {more:,} more."] if more > 0 else []),
        f"The weights take {report.stored_bytes:,} bytes, from {report.plain_bytes:,}.",
    ]


def written(result: Written) -> Parts:
    verdicts = [
        f"The {check.files} files in a chain {'match' if check.ok else 'DIFFER from'} the whole model "
        f"({check.samples} samples, largest difference {check.largest_difference:g})."
        for check in result.checks
    ]
    parts: Parts = [
        *compression(result.compression),
        *quantization(result.quantization),
        _groups(result.plan),
        *verdicts,
        *map(_library_run, result.runs),
    ]
    if wires := result.plan.wires:
        rows = ((w.source, w.source_pin, w.target, w.target_pin, w.warning) for w in wires)
        parts.append(table(["wire from", "pin", "to", "pin", "warning"], rows))
    return parts


def _library_run(run: LibraryRun) -> str:
    if run.not_run:
        return f"NOT checked: the model of {run.device} was not run, as {run.not_run}."
    place = "on this PC" if run.board == "host" else f"on {run.board}, in emulation"
    kernels = (
        "with its own kernels"
        if run.has_own_kernels
        else "in its own schedule but with portable kernels, as its tuned ones cannot run here"
    )
    return (
        f"Checked: the model of {run.device} matches {reference_name(run.reference or '')} on "
        f"{run.samples} seeded sample{'s' if run.samples != 1 else ''}. It ran {place}, {kernels}."
    )


def _groups(result: Plan) -> Table:
    holders = {
        id: (device.name, device.arena_bytes) for device in result.devices for id in device.groups
    }
    return table(
        ["group", "layers", "inputs", "outputs", *(["device", "arena"] if holders else [])],
        (
            (
                group.id,
                f"{group.layers[0]}-{group.layers[-1]}",
                len(group.inputs),
                len(group.outputs),
                *holders.get(group.id, ()),
            )
            for group in result.groups
        ),
    )


def written_json(outcome: Written, folder: Path) -> dict[str, object]:
    result = outcome.plan
    return {
        "ok": outcome.ok,
        "checks": outcome.checks,
        "runs": outcome.runs,
        "quantization": outcome.quantization,
        "compression": outcome.compression,
        "folder": folder,
        "split_at": result.split_at,
        "wires": result.wires,
        "groups": [
            {
                "name": group.name,
                "inputs": [tensor.name for tensor in group.inputs],
                "outputs": [tensor.name for tensor in group.outputs],
            }
            for group in result.groups
        ],
        "devices": [
            {
                "name": device.name,
                "board": device.board.name,
                "groups": [result.groups[id].name for id in device.groups],
                "arena_bytes": device.arena_bytes,
            }
            for device in result.devices
        ],
    }


def images(built: Mapping[str, Image]) -> Table:
    return table(
        ["device", "flash", "of it the model", "RAM"],
        ((name, i.flash_bytes, i.model_flash_bytes, i.ram_bytes) for name, i in built.items()),
    )


def boards(known: Sequence[Board]) -> Parts:
    def rows(boards: Iterable[Board]) -> Iterable[Sequence[object]]:
        for b in boards:
            memory = (None, None) if b.is_bare else (b.flash_bytes, b.ram_bytes)
            yield b.name, b.description, *memory, b.twin and b.twin.board, b.has_run

    kinds = {
        "emulated board": [b for b in known if not b.is_real],
        "bare core": [b for b in known if b.is_bare],
        "real board": [b for b in known if b.is_real and not b.is_bare],
    }
    headings = ["what it is", "flash", "RAM", "twin", "has been run"]
    return [
        *(table([kind, *headings], rows(each)) for kind, each in kinds.items()),
        "Nothing has been run on hardware, and no vendor's platform has built a project. Each real "
        "board's code has run on its twin; docs/boards.md says what was done with its Arduino core.",
        "A bare core is for a build of your own: --board cortex-m33:flash=512K,ram=128K,clock=160MHz",
        "The id of any board in a PlatformIO platform that you have installed works too.",
        "Change a board's limits or leave room like this: --board esp32dev:flash=1M,reserve-ram=32K",
        *(
            f"{b.name}:{name} is for {choice.description}."
            for b in known
            for name, choice in b.choices.items()
        ),
    ]


def tools(found: Sequence[Tool]) -> Parts:
    rows = ((tool.name, ", ".join(tool.needed_for), tool.found or "MISSING") for tool in found)
    advice = [f"To get {tool.name}: {tool.install}" for tool in found if not tool.found]
    return [table(["tool", "needed for", "found"], rows), *(advice or ["Nothing is missing."])]
