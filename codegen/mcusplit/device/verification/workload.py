"""Runs each sample through the devices, and sums up what they returned."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mcusplit.base.errors import DeviceError
from mcusplit.base.progress import Progress, notice
from mcusplit.device.building import Image, measure_image
from mcusplit.device.cycles import Cycles
from mcusplit.device.link import Network, Passage, Sessions
from mcusplit.device.link.session import Pattern, Session
from mcusplit.device.verification.accuracy import Accuracy, measure_accuracy
from mcusplit.device.verification.cases import Cases
from mcusplit.device.verification.clocks import INSTRUCTIONS, MICROSECONDS, Stopwatch, clock_of
from mcusplit.device.verification.comparer import Comparer, Tally
from mcusplit.device.verification.drift import measure_drift
from mcusplit.device.verification.events import events_of
from mcusplit.device.verification.predictions import predictions_of
from mcusplit.device.verification.results import DeviceResult, Identity, Verification
from mcusplit.device.verification.store import SampleStore, sample_store
from mcusplit.device.verification.tolerance import Tolerance
from mcusplit.ir.graph import Array, Graph, Tensor
from mcusplit.model.samples import Samples
from mcusplit.model.samples.classes import predicted_class
from mcusplit.target.plan import SOURCE_FILE, DevicePlan, Plan, load_reference

# The values that kernels treat specially: zero, -1 (NaN, as a float), and the ends of int8.
FLAT_PATTERNS = (0x00, 0xFF, 0x80, 0x7F)


@dataclass(frozen=True)
class Workload:
    plan: Plan
    cases: Cases
    tolerance: Tolerance
    repeat: int = 1
    labels: Array | None = None
    predicts: bool = False
    """The samples are the user's, so what the outputs say of them matters."""

    def pattern(self, repeat: int) -> Pattern | None:
        """What the arena is filled with before that run of a sample."""
        if self.repeat == 1:
            return None
        if repeat < len(FLAT_PATTERNS):
            return Pattern(FLAT_PATTERNS[repeat], 0)
        return Pattern(repeat * 151 % 256, (repeat * 74 + 1) % 256)

    def passes(self) -> Iterator[Iterator[tuple[int, int]]]:
        """Sample and repeat. State starts afresh in each pass, so it cannot repeat a sample alone."""
        indices, repeats = range(self.cases.samples.count), range(self.repeat)
        if any(map(self.plan.keeps_state, self.plan.groups)):
            return (((index, repeat) for index in indices) for repeat in repeats)
        return iter([((index, repeat) for index in indices for repeat in repeats)])


def run_workload(
    folder: Path, workload: Workload, sessions: Sessions, progress: Progress
) -> tuple[Verification, BaseException | None]:
    """With whatever ended it early, so that the results so far can be kept."""
    plan, cases, graph = workload.plan, workload.cases, workload.cases.model.graph
    total, stop = cases.samples.count * workload.repeat, None
    stopwatch = Stopwatch(plan, sessions)
    _warn_of_unfilled(workload, sessions)
    progress("Verifying", 0, total)
    with sample_store(cases.samples.count) as store:
        comparer = Comparer(plan, graph, workload.tolerance, store)
        runs, finished, latency_ms = 0, 0, 0.0
        with cases.expected(comparer.wanted) as expected:
            try:
                for passage in _passages(workload, Network(plan, sessions)):
                    index, repeat = passage.label
                    comparer.judge(index, repeat, passage, expected.at(index))
                    if workload.repeat > 1:
                        comparer.judge_stability(index, repeat, passage)
                    for t in graph.outputs if repeat == 0 else ():
                        store.write(t, index, passage.values[t.name] if t.data is None else t.data)
                    latency_ms = max(latency_ms, stopwatch.milliseconds(passage))
                    runs, finished = runs + 1, max(finished, index + 1)
                    progress("Verifying", runs, total)
            except (DeviceError, KeyboardInterrupt, SystemExit) as error:
                stop = error
        devices = [
            _result(folder, plan, device, sessions, tally)
            for device, tally in zip(plan.devices, comparer.tallies, strict=True)
        ]
        done = cases.samples.until(finished)
        result = Verification(
            not stop and all(d.difference is None and d.unstable_sample is None for d in devices),
            done.result_count,
            workload.repeat,
            expected.reference,
            devices,
            latency_ms,
            stopwatch.is_estimate,
            {
                key: plan.samples.in_source_layout(t.name, _results(store, t, done))
                for key, t in keyed_outputs(graph).items()
            },
            error=(str(stop) if isinstance(stop, DeviceError) else "Interrupted.")
            if stop
            else None,
            events=events_of(plan.samples, done, graph.outputs[0], store),
            predictions=predictions_of(plan.samples, graph, done, store.read)
            if workload.predicts
            else None,
        )
        return _with_scores(result, folder, workload, store), stop


def _results(store: SampleStore, tensor: Tensor, samples: Samples) -> Array:
    every = store.mapped(tensor, samples.count)
    runs = [every[results.start : results.stop] for results in samples.results]
    return runs[0] if len(runs) == 1 else np.concatenate(runs)


def keyed_outputs(graph: Graph) -> dict[str, Tensor]:
    """In the model's order. A tensor that is listed again keeps its place, as NAME_2 and so on."""
    names, keyed = {tensor.name for tensor in graph.outputs}, dict[str, Tensor]()
    for tensor in graph.outputs:
        numbered = (f"{tensor.name}_{count}" for count in itertools.count(2))
        free = (key for key in numbered if key not in names and key not in keyed)
        keyed[next(free) if tensor.name in keyed else tensor.name] = tensor
    return keyed


def _passages(workload: Workload, network: Network) -> Iterator[Passage]:
    def passage(index: int, repeat: int) -> Passage:
        values = {t.name: array for t, array in workload.cases.samples.make(index).items()}
        return Passage(values, (index, repeat), workload.pattern(repeat))

    for runs in workload.passes():
        network.reset()  # A board may still hold the state of an earlier run.
        yield from network.stream(passage(*run) for run in runs)


def _warn_of_unfilled(workload: Workload, sessions: Sessions) -> None:
    for device in workload.plan.boards if workload.repeat > 1 else ():
        if isinstance(session := sessions[device.address], Session) and not session.can_fill:
            notice(f"{device.name} keeps records in its arena, so that is not prefilled.")


def _with_scores(
    result: Verification, folder: Path, workload: Workload, store: SampleStore
) -> Verification:
    graph, count = workload.cases.model.graph, result.samples
    if count and workload.labels is not None:
        result = replace(result, accuracy=_accuracy(result, workload, store))
    if SOURCE_FILE in workload.plan.files and not result.error:
        source = load_reference(folder, workload.plan, SOURCE_FILE).graph
        outputs = {tensor: store.mapped(tensor, count) for tensor in graph.outputs}
        result = replace(
            result, source_error=measure_drift(source, graph, workload.cases.samples, outputs)
        )
    return result


def _accuracy(result: Verification, workload: Workload, store: SampleStore) -> Accuracy:
    assert workload.labels is not None
    if ranking := workload.plan.samples.results:
        picks = (prediction.found[0].index for prediction in result.predictions or ())
        return measure_accuracy(ranking.classes, picks, workload.labels)
    output = workload.cases.model.graph.outputs[0]
    returned = _results(store, output, workload.cases.samples.first(result.samples))
    picks = (predicted_class(output, each) for each in returned)
    return measure_accuracy(output.elements, picks, workload.labels)


def identify(device: DevicePlan, sessions: Sessions) -> Identity:
    session = sessions[device.address]
    if not isinstance(session, Session):
        return Identity(device.name, device.board.name, True, None, None, device.fingerprint, 0, 0)
    return Identity(
        device.name,
        device.board.name,
        not session.is_hardware,
        session.device.board.name if device.board.is_real and not session.url else None,
        session.url,
        session.build_hash,
        session.channel.retries[device.address],
        session.channel.reset_count(device.address),
    )


def _result(
    folder: Path, plan: Plan, device: DevicePlan, sessions: Sessions, tally: Tally
) -> DeviceResult:
    session, identity = sessions[device.address], identify(device, sessions)
    image = (
        measure_image(folder, session.device)
        if isinstance(session, Session) and not plan.library
        else Image(None, None, None, None)
    )
    clock = clock_of(device, session)
    time = clock.time(tally.ticks) if tally.samples_checked or tally.ticks else None
    instructions = time if clock.unit == INSTRUCTIONS else None
    is_estimated = tally.cycles and all(tally.cycles)
    cycles = sum(filter(None, tally.cycles), Cycles()) if is_estimated else None
    return DeviceResult(
        **vars(identity),
        backend=device.board.backend_name,
        groups=[plan.groups[id].name for id in device.groups],
        **vars(image),
        arena_bytes=device.arena_bytes,
        instructions=None if identity.twin else instructions,
        twin_instructions=instructions if identity.twin else None,
        microseconds=time if clock.unit == MICROSECONDS and not identity.twin else None,
        samples_checked=tally.samples_checked,
        bit_exact=tally.bit_exact,
        difference=tally.difference,
        unstable_sample=tally.unstable_sample,
        cycles=cycles.total if cycles else None,
        flash_wait_cycles=cycles.flash_waits if cycles and device.board.waits_for_flash else None,
    )
