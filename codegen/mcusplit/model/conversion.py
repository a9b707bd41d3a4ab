"""From a source and the user's choices to a model in groups: convert, check, quantise."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from mcusplit.base.errors import InputError, UnsupportedError
from mcusplit.base.progress import Progress, note_unused, notice
from mcusplit.ir.graph import INT16, Graph, Layer, regroup
from mcusplit.ir.ops.composed import adds_its_zero_point_again
from mcusplit.model.calibrating import RANDOM_JUDGING_SAMPLES, Calibrating, CalibrationData
from mcusplit.model.compression import CompressionReport
from mcusplit.model.cutting import Grouping, fusions
from mcusplit.model.frontends import Model, Source
from mcusplit.model.frontends.checking import check_import
from mcusplit.model.frontends.checking import relative_difference as relative_difference
from mcusplit.model.frontends.naming import LayerNamer
from mcusplit.model.judging import after_step, judge_against
from mcusplit.model.quantization import QuantizationReport, is_float
from mcusplit.model.quantization.power_of_two import with_power_of_two_formats
from mcusplit.model.quantization.quantizer import require_finite_weights
from mcusplit.model.quantization.verdict import Judge
from mcusplit.model.quantizing import Quantized, Quantizing
from mcusplit.model.samples import SampleFormat, seeded_samples
from mcusplit.model.samples.class_labels import class_labels_for
from mcusplit.model.simplify import fold_constants
from mcusplit.model.simplify.recognizing import with_known_forms
from mcusplit.model.simplify.spectrograms import with_spectrograms
from mcusplit.model.streaming.streamer import Saving, Streamer, with_default_window
from mcusplit.model.vision.decoding import Decoding
from mcusplit.model.vision.ending import with_postprocess, without_postprocess
from mcusplit.model.vision.ends import float_detector, note_clipped_levels, with_ends
from mcusplit.options.choices import State


@dataclass(frozen=True)
class Demands:
    """What the boards' back ends need of the quantised model."""

    per_channel_dense: bool = True
    power_of_two: bool = False
    compresses: bool = False
    is_for_files: bool = False
    """Other runtimes will read the result, so it keeps operators that they have and we replace."""


@dataclass(frozen=True)
class Converted:
    model: Model
    groups: Sequence[Graph]
    """Of the model's graph."""
    grouping: Grouping
    format: SampleFormat
    state: State
    quantization: QuantizationReport | None
    source_model: Model | None = None
    """What the model was before it took NNoM's formats."""
    compression: CompressionReport | None = None
    judge: Judge | None = None
    """Of what quantising gave, for later lossy steps."""
    in_int8: Graph | None = None
    """If it has remedies, the model without them."""
    whole: Model | None = None
    """If it is incremental, the same with the whole model run on each window."""
    saving: Saving | None = None
    in_float: Model | None = None
    """For a detector that was quantised here, what its boxes are compared with."""


def convert(
    source: Source, grouping: Grouping, options: Calibrating, demands: Demands, progress: Progress
) -> Converted:
    options.check()
    _warn_of_blocked_fusions(source, grouping)
    is_imported = source.group_folder is not None
    if is_imported:
        progress("Converting", 0, 1)
    lowered = source.lower(grouping.groups)
    model, format = lowered.model, SampleFormat(options.preprocessing, dict(lowered.axes))
    graph = fold_constants(model.graph) if is_imported else model.graph
    if not demands.is_for_files or options.calibration is not None:
        graph = with_spectrograms(graph)
        model = model if graph is model.graph else Model(graph, graph)
    if is_imported:
        graph = with_known_forms(graph)
        model = Model(graph, graph)
        check_import(source, graph, format, lowered.retyping)
        progress("Converting", 1, 1)
    preprocessing = with_default_window(
        options.preprocessing, model.graph, is_incremental=options.incremental
    )
    preprocessing.check(model.graph)
    classes = options.decoding.classes_of(model.graph)
    labels = class_labels_for(
        classes, options.class_labels, preprocessing.front_end, options.calibration
    )
    format = SampleFormat(preprocessing, format.axes, class_labels=labels)
    for layer in filter(adds_its_zero_point_again, model.graph.all_layers()):
        notice(
            f"TFLM starts the int8 sum of {layer.label} from minus its zero point, and not from zero. "
            "Boards do the same, so it is off by that much; keep this layer in float to avoid it."
        )
    state = options.state or ("reset" if lowered.keeps_state is False else "keep")
    if options.state is None and lowered.keeps_state is None and model.graph.states():
        notice(
            f"{model.graph.name} has state, which lasts from one inference to the next as it does in "
            "TFLM. Give --state reset to start each inference afresh, or --state keep to silence this."
        )
    if demands.power_of_two and options.quantize in ("best", "int16"):
        raise InputError(
            f"NNoM has formats of its own, and cannot take --quantize {options.quantize}. Leave that "
            "out, or use another back end."
        )
    source_model, keeps_state = model, state == "keep"
    namer = LayerNamer(source.outline)
    job = Quantizing(
        model.graph, format, options, keeps_state, demands.per_channel_dense, namer, progress
    )
    result = _quantized(job, model, is_imported, demands) or Quantized(model.graph, format, None)
    if demands.power_of_two:
        result = _for_nnom(job, result)
    if options.min_agreement is not None and not (result.report or demands.compresses):
        note_unused("--min-agreement", "nothing is quantised or clustered that it could judge")
    note_clipped_levels(result.graph, result.format.preprocessing)
    is_quantized_here = result.graph is not model.graph and is_float(model.graph)
    in_float = float_detector(model.graph, format, options.decoding) if is_quantized_here else None
    return Converted(
        model if result.graph is model.graph else Model(result.graph, result.graph),
        _groups_of(result.graph, lowered.group_of, grouping),
        grouping,
        result.format,
        state,
        result.report,
        source_model if demands.power_of_two else None,
        judge=result.judge,
        in_int8=result.in_int8,
        in_float=Model(in_float, in_float) if in_float else None,
    )


def as_stream(converted: Converted, streamer: Streamer, *, quiet: bool = False) -> Converted:
    """With its front end, and as --incremental asks."""
    graph, keeps_state = converted.model.graph, converted.state == "keep"
    if not (streamed := streamer.streamed(graph, converted.format, keeps_state=keeps_state)):
        return converted
    for remark in () if quiet else streamed.remarks:
        notice(remark)
    return replace(
        _with_graph(converted, streamed.graph),
        format=streamed.format,
        state="keep" if streamed.whole else converted.state,
        whole=Model(streamed.whole, streamed.whole) if streamed.whole else None,
        saving=streamed.saving,
    )


def with_camera_and_decoder(converted: Converted, decoding: Decoding) -> Converted:
    graph, format = with_ends(converted.model.graph, converted.format, decoding)
    return replace(_with_graph(converted, graph), format=format)


def _with_graph(converted: Converted, graph: Graph) -> Converted:
    """Its new layers have the numbers of their neighbours."""
    if graph is converted.model.graph:
        return converted
    group_of = {x.number: id for id, group in enumerate(converted.groups) for x in group.layers}
    groups = _groups_of(graph, group_of, converted.grouping)
    return replace(converted, model=Model(graph, graph), groups=groups)


def _for_nnom(job: Quantizing, int8: Quantized) -> Quantized:
    options, data = job.options, None
    if options.calibration is not None:
        data = CalibrationData.load(int8.graph, options, job.format, job.keeps_state)
    graph = with_power_of_two_formats(int8.graph, data.fitting if data else None)
    judge = int8.judge or judge_against(
        int8.graph, data, job.keeps_state, job.namer, options.min_agreement, job.progress
    )
    report = after_step(judge, graph, int8.report, "NNoM's formats")
    if report.needs_advice and not report.advice:
        report = replace(
            report, advice="It is sound with --backend native, which has finer scales."
        )
    return Quantized(graph, job.format, report)


def _warn_of_blocked_fusions(source: Source, grouping: Grouping) -> None:
    holders = {layer: group for group in grouping.groups for layer in group.layers}
    blocked = [
        (first, second)
        for first, second in fusions(source)
        if holders[first] is not holders[second]
    ]
    if blocked:
        first, second = blocked[0]
        notice(
            f"A cut keeps {first.label} and {second.label} from fusing"
            + (f", and {len(blocked) - 1} more do the like" if len(blocked) > 1 else "")
            + ". The model is converted with the cut in place, which costs time and a rounding; "
            f"cutting after layer {second.number} avoids that."
        )


def _groups_of(graph: Graph, group_of: Mapping[int, int], grouping: Grouping) -> list[Graph]:
    members: list[list[Layer]] = [[] for _ in grouping.groups]
    for layer in graph.layers:
        members[group_of[layer.number]].append(layer)
    for group in (
        group for group, layers in zip(grouping.groups, members, strict=True) if not layers
    ):
        raise UnsupportedError(
            f"{group.name} only works out constants or shapes, so a board would have nothing to do. "
            f"Move its cut, which follows {group.layers[-1].label}."
        )
    return regroup(graph, members, grouping.groups[0].name.split("_")[0])


def _quantized(
    job: Quantizing, model: Model, is_imported: bool, demands: Demands
) -> Quantized | None:
    graph, options = job.graph, job.options
    asks_for_more = options.quantize in ("best", "int16")
    if not is_float(graph):
        if asks_for_more:
            note_unused(f"--quantize {options.quantize}", f"{graph.name} is quantised already")
        if options.calibration is not None and not (demands.power_of_two or demands.compresses):
            notice(f"{graph.name} is quantised already, so --calibration changes nothing.")
        return None
    if options.calibration is not None and (heads := without_postprocess(graph)):
        return _before_postprocess(replace(job, graph=heads), graph)
    if options.calibration is not None:
        return job.calibrated(CalibrationData.load(graph, options, job.format, job.keeps_state))
    why = " stays float32"
    if is_imported and any(layer.operator == "QUANTIZE" for layer in graph.layers):
        if isinstance(result := _as_trained(job), Quantized):
            if asks_for_more:
                note_unused(f"--quantize {options.quantize}", "the model keeps its own scales")
            return result
        why += f", as {result}"
    elif model.is_hybrid:
        why = " is a hybrid model, with int8 weights in float layers. It runs as float"
    if asks_for_more:
        raise InputError(f"--quantize {options.quantize} needs --calibration, with typical inputs.")
    notice(
        f"{graph.name}{why}. For int8, with a quarter of the weights' size, give "
        "--calibration with typical inputs."
    )
    return None


def _before_postprocess(job: Quantizing, source: Graph) -> Quantized:
    result = job.calibrated(
        CalibrationData.load(job.graph, job.options, job.format, job.keeps_state)
    )
    if not (graph := with_postprocess(result.graph, source)):
        raise InputError(
            f"--quantize {job.options.quantize} parts the heads that {source.layers[-1].label} reads. "
            "Use --quantize int8 or int16."
        )
    return Quantized(graph, result.format, result.report)


def _as_trained(job: Quantizing) -> Quantized | str:
    require_finite_weights(job.graph)
    try:
        noise = seeded_samples(job.graph, RANDOM_JUDGING_SAMPLES, keeps_state=job.keeps_state)
    except InputError:
        noise = None  # The import's check has said that seeded inputs do not suit it.
    result = job.as_trained(noise)
    if isinstance(result, Quantized):
        is_wide = any(tensor.dtype == INT16 for x in result.graph.layers for tensor in x.outputs)
        notice(
            f"{job.graph.name} becomes {'int16, with int8 weights and' if is_wide else 'int8 with'} "
            "the scales that it was trained or exported with."
        )
    return result
