"""Makes a converted model take a signal as it comes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec

from mcusplit.base.errors import InputError
from mcusplit.base.progress import note_unused
from mcusplit.ir.graph import Graph
from mcusplit.ir.graph.sketch import Sketch
from mcusplit.ir.ops import interpret_all
from mcusplit.model.samples import Preprocessing, SampleFormat
from mcusplit.model.samples.stream import Stream
from mcusplit.model.simplify import prune
from mcusplit.model.simplify.joining import with_distinct_names
from mcusplit.model.streaming.detecting import Detecting
from mcusplit.model.streaming.flows import Flows
from mcusplit.model.streaming.hearing import Hearing, require_no_clip
from mcusplit.model.streaming.incremental import incrementally, latest_rows, with_window

# Every family of kernels is fast with channels in multiples of this.
CHANNEL_STEP = 16
HOPS_TRIED = 64
NOTICED_SHARE = 0.75


@dataclass(frozen=True)
class Saving:
    """What --incremental spares the model itself, and what it costs."""

    whole_macs: int
    hop_macs: int
    kept_bytes: int


@dataclass(frozen=True)
class Streamed:
    graph: Graph
    format: SampleFormat
    whole: Graph | None = None
    """If the graph is incremental, the same with the whole model run on each window."""
    saving: Saving | None = None
    remarks: Sequence[str] = ()


def with_default_window(
    preprocessing: Preprocessing, graph: Graph, *, is_incremental: bool
) -> Preprocessing:
    """A reading is then a whole row, and a frame has a --mean for each of its features."""
    if preprocessing.window is not None or len(graph.inputs) != 1 or not graph.inputs[0].shape:
        return preprocessing
    (tensor,), count = graph.inputs, max(len(preprocessing.mean), len(preprocessing.scale))
    if preprocessing.front_end is not None:
        is_by_feature = count not in (1, tensor.shape[-1]) and tensor.elements % count == 0
        window = tensor.elements // count if is_by_feature else None
    else:
        window = next((size for size in tensor.shape if size > 1), 1) if is_incremental else None
    return msgspec.structs.replace(preprocessing, window=window)


@dataclass(frozen=True)
class Streamer:
    incremental: bool = False
    prune: bool = True
    detecting: Detecting = Detecting()  # noqa: RUF009

    def streamed(self, graph: Graph, format: SampleFormat, *, keeps_state: bool) -> Streamed | None:
        """None where nothing asks for it."""
        if hearing := Hearing.of(graph, format, keeps_state=keeps_state):
            return self._listening(graph, format, hearing)
        if self.detecting.is_asked:
            note_unused(
                "--threshold, --smoothing, --pause and --background", "there is no --front-end"
            )
        return self._on_readings(graph, format) if self.incremental else None

    def _on_readings(self, graph: Graph, format: SampleFormat) -> Streamed:
        preprocessing = format.preprocessing
        if len(graph.inputs) != 1 or not preprocessing.window:
            raise InputError(
                f"--incremental needs a model with one input of rows, unlike {graph.name}."
            )
        (source,), rows = graph.inputs, preprocessing.window
        axis = next((axis for axis, size in enumerate(source.shape) if size > 1), 0)
        if source.shape[axis] != rows:
            sketch, axis = Sketch("rows", graph.layers[0].number), 1
            in_rows = replace(source, shape=(1, rows, source.elements // rows))
            sketch.rename(in_rows, source)
            graph = with_distinct_names(
                replace(graph, layers=(*sketch.layers, *graph.layers), inputs=(in_rows,))
            )
        result, hop = self._in_hops(graph, format, axis), preprocessing.stride or 0
        stream = _warming(Stream(hop, hop, source.elements // rows), rows, hop, 1)
        own = msgspec.structs.replace(preprocessing, window=hop, stride=None)
        return replace(
            result, format=msgspec.structs.replace(format, preprocessing=own, stream=stream)
        )

    def _listening(self, graph: Graph, format: SampleFormat, hearing: Hearing) -> Streamed:
        (source,), settings, frames = graph.inputs, hearing.layout.settings, hearing.layout.shape[0]
        lines, stride = hearing.lines(source), format.preprocessing.stride
        result = Streamed(hearing.arranging(graph), format)
        is_incremental = self.incremental and not hearing.has_memory
        if is_incremental:
            require_no_clip(settings, "--incremental")
            result = self._in_hops(result.graph, format, 0)
            assert stride and settings.step  # noqa: PT018
            # Zeros before the sound would count in the estimate of its noise.
            lead_step = 0 if settings.kind == "micro" else settings.step
            stream = _warming(hearing.stream(stride, stride), frames, stride, lead_step)
        else:
            stream = hearing.stream(frames, stride)
            if self.incremental:
                note_unused("--incremental", f"{graph.name} keeps its own rows already")

        def heard(each: Graph) -> Graph:
            return hearing.before(
                each, stream, lines, is_continuous=is_incremental or hearing.has_memory
            )

        detection = self.detecting.settled(graph, format.class_labels, stream.hop / settings.rate)
        own = SampleFormat(
            Preprocessing(columns=format.preprocessing.columns),
            {name: axes for name, axes in format.axes.items() if name != source.name},
            msgspec.structs.replace(stream, detection=detection),
            format.class_labels,
        )
        return replace(
            result,
            graph=heard(result.graph),
            whole=result.whole and heard(result.whole),
            format=own,
        )

    def _in_hops(self, graph: Graph, format: SampleFormat, axis: int) -> Streamed:
        hop, rows = format.preprocessing.stride, graph.inputs[0].shape[axis]
        if graph.states():
            raise InputError(
                f"{graph.name} has state of its own, such as an LSTM's, which --incremental cannot "
                "start afresh for each window. Leave that option out."
            )
        if hop is None or hop >= rows:
            raise InputError(
                f"--incremental needs windows that overlap. Give a --stride below their {rows} rows."
            )
        pruned = prune(graph, interpret_all(graph), CHANNEL_STEP) if self.prune else None
        lean, latest = pruned.graph if pruned else graph, latest_rows(graph, axis, hop)
        flows = Flows(lean, axis, hop)
        hopping = incrementally(lean, flows, latest)
        saving = Saving(_macs(lean), _macs(hopping), sum(t.size_bytes for t in hopping.states()))
        remark = _why_little_is_saved(lean, flows, axis, hop, saving)
        return Streamed(
            hopping, format, with_window(graph, axis, latest), saving, [remark] if remark else []
        )


def _warming(stream: Stream, rows: int, hop: int, readings_per_row: int) -> Stream:
    return msgspec.structs.replace(
        stream, lead=-rows % hop * readings_per_row, warm_up=(rows - 1) // hop
    )


def _macs(graph: Graph) -> int:
    return sum(operation.macs for operation in interpret_all(graph).values())


def _why_little_is_saved(
    graph: Graph, flows: Flows, axis: int, hop: int, saving: Saving
) -> str | None:
    if flows.unsuited:
        layer, rows = flows.unsuited[0], graph.inputs[0].shape[axis]
        nearest = sorted(range(1, rows), key=lambda each: abs(each - hop))[:HOPS_TRIED]
        better = next((each for each in nearest if not Flows(graph, axis, each).unsuited), None)
        return (
            f"A hop of {hop} does not suit the strides: it moves the input of {layer.label} by "
            f"{flows.of[layer.activations[0]].shift} rows, which that layer's stride does not divide. "
            "From there on, each window is computed whole."
            + (f" --stride {better} suits them all." if better else "")
        )
    if saving.hop_macs <= NOTICED_SHARE * saving.whole_macs:
        return None
    whole = next((layer for layer in graph.layers if not flows.streams(layer)), None)
    why = (
        f"from {whole.label} on, no row stays as it was" if whole else "few rows stay as they were"
    )
    return f"--incremental saves little here: {why}."
