"""From a source and the user's choices to a model in groups: convert, check, quantise."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from mcusplit.base.errors import InputError, UnsupportedError
from mcusplit.base.progress import Progress, notice
from mcusplit.ir.graph import Graph, Layer, regroup
from mcusplit.model.compression import CompressionReport
from mcusplit.model.cutting import Grouping, fusions
from mcusplit.model.frontends import Lowered, Model, Source
from mcusplit.model.frontends.checking import check_import
from mcusplit.model.frontends.checking import relative_difference as relative_difference
from mcusplit.model.quantization import (
    NeedsCalibration,
    QuantizationReport,
    is_float,
    measure_error,
    quantize,
)
from mcusplit.model.quantization.power_of_two import with_power_of_two_formats
from mcusplit.model.samples import (
    Data,
    Preprocessing,
    SampleFormat,
    Samples,
    load_labels,
    load_samples,
    seeded_samples,
)
from mcusplit.model.simplify import fold_constants
from mcusplit.options.choices import State

RANDOM_CALIBRATION_SAMPLES = 32


@dataclass(frozen=True)
class Calibrating:
    calibration: Data | None = None
    """Samples, or "random"."""
    labels: Data | None = None
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    state: State | None = None


@dataclass(frozen=True)
class Demands:
    """What the boards' back ends need of the quantised model."""

    per_channel_dense: bool = True
    power_of_two: bool = False
    compresses: bool = False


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


def convert(
    source: Source, grouping: Grouping, options: Calibrating, demands: Demands, progress: Progress
) -> Converted:
    if options.state not in (None, "keep", "reset"):
        raise InputError(f"--state is keep or reset, not {options.state!r}.")
    if options.labels is not None and options.calibration is None:
        raise InputError("--labels goes with --calibration: one label for each of its samples.")
    _warn_of_blocked_fusions(source, grouping)
    is_imported = source.group_folder is not None
    if is_imported:
        progress("Converting", 0, 1)
    lowered = source.lower(grouping.groups)
    model, format = lowered.model, SampleFormat(options.preprocessing, dict(lowered.axes))
    if is_imported:
        graph = fold_constants(model.graph)
        model = Model(graph, graph)
        check_import(source, graph, format, lowered.retyping)
        progress("Converting", 1, 1)
    options.preprocessing.check(model.graph)
    state = options.state or ("reset" if lowered.keeps_state is False else "keep")
    if options.state is None and lowered.keeps_state is None and model.graph.states():
        notice(
            f"{model.graph.name} has state, which lasts from one inference to the next as it does in "
            "TFLM. Give --state reset to start each inference afresh, or --state keep to silence this."
        )
    source_model, keeps_state = model, state == "keep"
    model, report = _quantized(model, is_imported, options, demands, format, keeps_state, progress)
    if demands.power_of_two:
        data = options.calibration
        samples = (
            None if data is None else calibration_samples(model.graph, data, format, keeps_state)
        )
        graph = with_power_of_two_formats(model.graph, samples)
        model = Model(graph, graph)
    groups = _groups_of(model.graph, lowered, grouping)
    return Converted(
        model,
        groups,
        grouping,
        format,
        state,
        report,
        source_model if demands.power_of_two else None,
    )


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


def _groups_of(graph: Graph, lowered: Lowered, grouping: Grouping) -> list[Graph]:
    members: list[list[Layer]] = [[] for _ in grouping.groups]
    for layer in graph.layers:
        members[lowered.group_of[layer.number]].append(layer)
    for group in (
        group for group, layers in zip(grouping.groups, members, strict=True) if not layers
    ):
        raise UnsupportedError(
            f"{group.name} only works out constants, so a board would have nothing to do. Move its "
            f"cut, which follows {group.layers[-1].label}."
        )
    return regroup(graph, members, grouping.groups[0].name.split("_")[0])


def _quantized(
    model: Model,
    is_imported: bool,
    options: Calibrating,
    demands: Demands,
    format: SampleFormat,
    keeps_state: bool,
    progress: Progress,
) -> tuple[Model, QuantizationReport | None]:
    graph, data = model.graph, options.calibration
    if not is_float(graph):
        if data is not None and not (demands.power_of_two or demands.compresses):
            notice(f"{graph.name} is quantised already, so --calibration changes nothing.")
        return model, None
    if data is None:
        if is_imported and any(layer.operator == "QUANTIZE" for layer in graph.layers):
            try:
                quantized = quantize(graph, None, per_channel_dense=demands.per_channel_dense)
            except NeedsCalibration:
                pass
            else:
                notice(
                    f"{graph.name} becomes int8 with the scales that it was trained or exported with."
                )
                return Model(quantized, quantized), None
        why = (
            " is a hybrid model, with int8 weights in float layers. It runs as float"
            if model.is_hybrid
            else " stays float32"
        )
        notice(
            f"{graph.name}{why}. For int8, with a quarter of the weights' size, give "
            "--calibration with typical inputs."
        )
        return model, None
    samples = calibration_samples(graph, data, format, keeps_state)
    labels = (
        None
        if options.labels is None
        else load_labels(options.labels, samples.count, samples.paths)
    )
    quantized = quantize(
        graph,
        samples,
        keeps_state=keeps_state,
        per_channel_dense=demands.per_channel_dense,
        progress=progress,
    )
    if demands.power_of_two:  # `verify` gives the error of the formats that are really used.
        return Model(quantized, quantized), None
    return Model(quantized, quantized), measure_error(
        graph, quantized, samples, labels, keeps_state, progress
    )


def calibration_samples(
    graph: Graph, data: Data, format: SampleFormat, keeps_state: bool
) -> Samples:
    if isinstance(data, np.ndarray | Mapping) or os.fspath(data) != "random":
        return load_samples(graph, data, format)
    notice(
        "--calibration random is for sizing only: the model's answers on real inputs will be poor."
    )
    return seeded_samples(graph, RANDOM_CALIBRATION_SAMPLES, keeps_state=keeps_state)
