"""Describes what is written, as plan.json will hold it."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from mcusplit.compiler.emit.network import plan_routes, plan_wires
from mcusplit.compiler.partition import Placement
from mcusplit.compiler.rendering.c_syntax import c_identifier
from mcusplit.compiler.rendering.templates import render
from mcusplit.ir.graph import Graph, Layer, Tensor
from mcusplit.ir.ops import Operation
from mcusplit.model.conversion import Converted
from mcusplit.model.cutting import Grouping
from mcusplit.model.samples import SampleFormat
from mcusplit.target.plan import (
    FLOAT_FILE,
    FORMAT_NAME,
    FORMAT_VERSION,
    REFERENCE_FILE,
    SOURCE_FILE,
    WHOLE_FILE,
    DevicePlan,
    GroupPlan,
    Plan,
    TensorPlan,
    TracePoint,
)


@dataclass(frozen=True)
class Project:
    plan: Plan
    files: dict[str, bytes]
    """By path in the project; plan.json is not among them."""


def render_groups(
    outline: Graph, grouping: Grouping, files: dict[str, bytes], converted: Converted | None
) -> Project:
    """A folder with no firmware. Its plan speaks of the source's own layers and tensors."""
    return _with_files(_plan(outline, grouping.groups, grouping.split_at, {}, converted), files)


def describe(
    placement: Placement, converted: Converted, name: str, devices: Sequence[DevicePlan]
) -> Plan:
    plan = _plan(
        placement.graph, placement.groups, placement.split_at, placement.operations, converted
    )
    parts = {tensor.name: (p.whole.name, p.start, p.end) for tensor, p in placement.parts.items()}

    def marked(tensors: Sequence[TensorPlan]) -> tuple[TensorPlan, ...]:
        return tuple(replace(tensor, part_of=parts.get(tensor.name)) for tensor in tensors)

    holders = {id: device for device in placement.devices.values() for id in device.graphs}

    def points(id: int) -> tuple[TracePoint, ...]:
        traced, kept = holders[id].traced(id), holders[id].kept_channels()
        return tuple(
            TracePoint(x.number, x.operator, x.name, described, kept.get(tensor))
            for (tensor, x), described in zip(
                traced.items(), marked(_tensor_plans(traced)), strict=True
            )
        )

    return replace(
        plan,
        name=name,
        groups=tuple(
            replace(
                g,
                inputs=marked(g.inputs),
                outputs=marked(g.outputs),
                trace_points=points(g.id),
                streams_input=placement.goal.stream_input and g.id == 0,
            )
            for g in plan.groups
        ),
        devices=tuple(devices),
        link=placement.goal.link,
        routes=plan_routes(placement),
        wires=tuple(plan_wires(placement)),
        board_count=placement.board_count,
    )


def with_models(plan: Plan, converted: Converted, files: dict[str, bytes]) -> Project:
    """Adds what `verify` judges by, and the wiring."""
    files = files | {REFERENCE_FILE: converted.model.content}
    if converted.source_model:
        files[SOURCE_FILE] = converted.source_model.content
    if converted.whole:
        files[WHOLE_FILE] = converted.whole.content
    if converted.in_float:
        files[FLOAT_FILE] = converted.in_float.content
    if plan.wires:
        files["WIRING.md"] = render("project/WIRING.md", plan=plan).encode()
    return _with_files(plan, files)


def _plan(
    graph: Graph,
    groups: Sequence[Graph],
    split_at: Sequence[int],
    operations: Mapping[Layer, Operation],
    converted: Converted | None,
) -> Plan:
    return Plan(
        FORMAT_NAME,
        FORMAT_VERSION,
        c_identifier(graph.name),
        _tensor_plans(graph.inputs),
        _tensor_plans(graph.outputs),
        tuple(split_at),
        converted.state if converted else "keep",
        converted.format if converted else SampleFormat(),
        tuple(_group_plan(id, group, operations) for id, group in enumerate(groups)),
        (),
        {},
        damage=converted.quantization.damage if converted and converted.quantization else None,
    )


def _with_files(plan: Plan, files: dict[str, bytes]) -> Project:
    digests = {path: hashlib.sha256(files[path]).hexdigest() for path in sorted(files)}
    return Project(replace(plan, files=digests), files)


def _tensor_plans(tensors: Iterable[Tensor]) -> tuple[TensorPlan, ...]:
    return tuple(TensorPlan(t.name, t.shape, t.dtype.name, t.scale, t.zero_point) for t in tensors)


def _group_plan(id: int, group: Graph, operations: Mapping[Layer, Operation]) -> GroupPlan:
    tensors = (t for layer in group.layers for t in (*layer.activations, *layer.outputs))
    macs = sum(operations[layer].macs for layer in group.layers if layer in operations)
    return GroupPlan(
        id,
        group.name,
        tuple(layer.number for layer in group.layers),
        _tensor_plans(group.inputs),
        _tensor_plans(group.outputs),
        macs + sum(tensor.elements for tensor in tensors),
        any(state.elements for state in group.states()),
    )
