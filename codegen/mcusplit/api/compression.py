"""The function that writes a compressed file."""

import contextlib
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack, get_args

from mcusplit.api.documenting import documented
from mcusplit.api.files import replacing_file
from mcusplit.api.input_files import input_files, require_apart
from mcusplit.api.unused import note_unused_without_boards
from mcusplit.base.errors import InputError, explaining_os_errors
from mcusplit.base.progress import Progress, no_progress, note_unused
from mcusplit.compiler.compressing import compress_and_measure, fit_test
from mcusplit.compiler.job import Job, choose_boards
from mcusplit.device.verification.compressed_files import require_same_outputs
from mcusplit.ir.graph import Graph
from mcusplit.model.compression import (
    CompressionReport,
    Target,
    apply_spec,
    describe_compression,
    spec_text,
)
from mcusplit.model.frontends.tflite import read_tflite, write_tflite
from mcusplit.model.frontends.tflite.compressed import why_not_compressible
from mcusplit.model.frontends.tflite.reader import read_tensor_names
from mcusplit.model.frontends.tflite.subgraphs import with_subgraphs
from mcusplit.model.quantization import QuantizationReport, falls_short
from mcusplit.options.choices import LutFormat
from mcusplit.options.declaration import PathName, with_defaults
from mcusplit.options.verbs import CompressOptions


@dataclass(frozen=True)
class Compressed:
    output: Path
    plain_file_bytes: int
    file_bytes: int
    compression: CompressionReport
    quantization: QuantizationReport | None = None

    @property
    def ok(self) -> bool:
        return not falls_short(self.quantization)


@documented(CompressOptions)
@explaining_os_errors()
def compress(
    model: object,
    output: PathName,
    *,
    progress: Progress = no_progress,
    **options: Unpack[CompressOptions],
) -> Compressed:
    """Writes a .tflite file in one of TFLM's compressed formats. With a spec, no value changes."""
    options = with_defaults(options, CompressOptions)
    spec, format, boards = options.get("spec"), options["format"], options["boards"]
    save_spec, save_expanded = options.get("save_spec"), options.get("save_expanded")
    if format not in get_args(LutFormat):
        raise InputError(f"--format is decode or metadata, not {format!r}.")
    read = input_files(model, boards, options)
    require_apart([output, save_spec, save_expanded], read)
    job, known = Job.open(model, options), choose_boards(boards, options)
    if (spec is None) != job.compressing.is_asked:
        raise InputError(
            "Give one of --spec, which is lossless, and --bits or --fit, which are not."
        )
    given = Path(model) if isinstance(model, str | Path) else None
    original = given.read_bytes() if given and job.source.group_folder is None else None
    if not known:
        note_unused_without_boards(options)
    elif spec is not None:
        note_unused("--board", "the spec decides what is compressed")
    if spec is not None:
        if job.calibrating.calibration is not None:
            note_unused("--calibration", "a spec changes no value")
        if not (given and original):
            raise InputError(
                "A spec numbers the tensors of a .tflite file. For other models, use --bits."
            )
        plain = read_tflite(original, given)
        graph = apply_spec(plain, read_tensor_names(original), Path(spec), format)
        report, verdict = describe_compression(plain, graph, None, one_table=False), None
    else:
        converted = job.convert(progress, known, is_for_files=True)
        fits = fit_test(job, converted, known, lambda graph: len(write_tflite(graph, lut=format)))
        converted = compress_and_measure(job, converted, Target(format, fits), progress)
        assert converted.compression is not None
        graph, report, verdict = (
            converted.model.graph,
            converted.compression,
            converted.quantization,
        )
    graph = with_subgraphs(graph)
    _require_format_suits(graph, format)
    content, expanded = write_tflite(graph, lut=format), write_tflite(graph)
    require_same_outputs(content, expanded)
    files = {Path(output): content}
    if save_expanded:
        files[Path(save_expanded)] = expanded
    if save_spec:
        files[Path(save_spec)] = spec_text(graph, read_tensor_names(expanded)).encode()
    with contextlib.ExitStack() as stack:  # None takes its place until all are written.
        for path, data in files.items():
            stack.enter_context(replacing_file(path)).write_bytes(data)
    return Compressed(Path(output), len(original or expanded), len(content), report, verdict)


def _require_format_suits(graph: Graph, format: LutFormat) -> None:
    """Tensors that came compressed have not been checked against it yet."""
    graphs = (graph, *graph.subgraphs)
    for each in graphs:
        for tensor in each.compressed_tensors():
            if problem := why_not_compressible(each, tensor, format):
                raise InputError(f"The compressed tensor {tensor.name!r} {problem}.")
    listed = [bool(each.compressed_tensors()) for each in graphs]
    if format == "metadata" and listed != sorted(listed, reverse=True):
        raise InputError(
            "TFLM takes that format only if every subgraph, up to the last compressed one, has a "
            "compressed tensor. Use --format decode."
        )
