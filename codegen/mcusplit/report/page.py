"""Gathers what the page shows."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from mcusplit.compiler.backends import Device
from mcusplit.compiler.emit.network import plan_routes, plan_wires
from mcusplit.compiler.partition import Placement
from mcusplit.compiler.partition.timing import DeviceTiming
from mcusplit.compiler.rendering.templates import render
from mcusplit.device.verification import DeviceResult, Verification, wording
from mcusplit.ir.graph import Graph, Layer
from mcusplit.model.quantization import QuantizationReport
from mcusplit.model.quantization.wording import findings, warnings
from mcusplit.model.samples.files import IMAGE_SUFFIXES
from mcusplit.report.charts import COLUMNS, ArenaChart, arena_chart
from mcusplit.report.lanes import Crossing, lay_out
from mcusplit.report.pictures import as_data_url

PICTURES_SHOWN = 24


@dataclass(frozen=True)
class Subject:
    graph: Graph
    """Shown where there is no placement."""
    placement: Placement | None
    quantization: QuantizationReport | None
    problem: str | None = None
    verification: Verification | None = None


@dataclass(frozen=True)
class DeviceView:
    index: int
    device: Device
    timing: DeviceTiming
    result: DeviceResult | None
    arena: ArenaChart | None


@dataclass(frozen=True)
class Row:
    layer: Layer
    lanes: Crossing
    device: int | None
    opens: Graph | None
    """The group that starts here."""
    milliseconds: float | None
    """Estimated."""
    measured: int | None
    """In the unit of its device's profile."""
    error: float | None
    differs: bool


def render_report(subject: Subject) -> bytes:
    placement, result = subject.placement, subject.verification
    devices = {view.index: view for view in _devices(subject)}
    rows = list(_rows(subject, devices))
    links: Counter[tuple[int, int, bool]] = Counter()
    for route in plan_routes(placement) if placement else ():
        if route.source.address != route.target.address:
            links[route.source.address - 1, route.target.address - 1, route.is_direct] += (
                route.size_bytes
            )
    is_ok = (
        result.ok
        if result
        else None
        if subject.problem is None and not placement
        else not subject.problem
    )
    predictions = result.predictions if result else None
    pictured = [x for x in predictions or () if x.file and x.file.suffix.lower() in IMAGE_SUFFIXES]
    page = render(
        "report/page.html",
        subject=subject,
        devices=devices,
        rows=rows,
        links=links,
        wires=list(plan_wires(placement)) if placement else [],
        is_ok=is_ok,
        sentences=_sentences(subject),
        warnings=warnings(subject.quantization),
        findings=list(findings(subject.quantization)) if subject.quantization else [],
        lane_count=1
        + max((max([x.lanes.node, *x.lanes.arriving, *x.lanes.below]) for x in rows), default=0),
        columns=COLUMNS,
        pictures={each.file: (each, as_data_url(each)) for each in pictured[:PICTURES_SHOWN]},
        picture_count=len(pictured),
        wording=wording,
    )
    return page.encode(errors="replace")


def _sentences(subject: Subject) -> list[str]:
    if subject.verification:
        return wording.conclusions(subject.verification) + (
            [subject.problem or ""] if subject.problem else []
        )
    if subject.problem:
        return subject.problem.splitlines()
    if subject.placement:
        return ["These are estimates. Nothing has been built or run; `mcusplit run` does that."]
    return ["No board was named. Give --board to see whether the model fits."]


def _devices(subject: Subject) -> Iterator[DeviceView]:
    placement, ran = subject.placement, subject.verification.devices if subject.verification else []
    for index, device in placement.devices.items() if placement else ():
        assert placement is not None
        timing, by_number = placement.timing.devices[index], Counter[int]()
        for layer, duration in timing.layers.items():
            by_number[layer.number] += duration.cycles
        result = next((each for each in ran if each.name.startswith(f"device{index}_")), None)
        chart = arena_chart(device, by_number)
        yield DeviceView(index, device, timing, result, chart)


def _rows(subject: Subject, devices: Mapping[int, DeviceView]) -> Iterator[Row]:
    groups = subject.placement.groups if subject.placement else [subject.graph]
    holders = {id: view for view in devices.values() for id in view.device.graphs}
    errors = (
        {x.tensor: x.relative_error for x in subject.quantization.layers}
        if subject.quantization
        else {}
    )
    crossings = lay_out([layer for group in groups for layer in group.layers])
    for id, group in enumerate(groups):
        view = holders.get(id)
        result = view.result if view else None
        profile = result.profile.layers if result and result.profile else []
        times = {(x.number, x.operator, x.name): x.time for x in profile if x.group == group.name}
        wrong = result.difference.layer if result and result.difference else None
        for layer in group.layers:
            names = [tensor.name for tensor in layer.outputs]
            yield Row(
                layer,
                next(crossings),
                view.index if view else None,
                group if view and layer is group.layers[0] else None,
                1000 * view.timing.seconds_of(layer) if view else None,
                times.pop((layer.number, layer.operator, layer.name), None),
                max((errors[name] for name in names if name in errors), default=None),
                bool(wrong and wrong.tensor in names),
            )
