"""A device's own schedules with portable kernels in place of the tuned ones, for any core to run."""

from collections import defaultdict
from dataclasses import replace

from mcusplit.compiler.backends.scheduled import ScheduledDevice
from mcusplit.compiler.kernels import Lowering, Step, family_named
from mcusplit.compiler.schedule import ARENA_ALIGNMENT_BYTES, Loop, Schedule
from mcusplit.compiler.schedule.model import Stage
from mcusplit.ir.graph import Layer
from mcusplit.ir.ops import interpret_all


def with_portable_kernels(device: ScheduledDevice) -> ScheduledDevice:
    """The order of the calls and the place of every row stay as they are."""
    groups = {id: _portable(schedule) for id, schedule in device.groups.items()}
    return replace(device, groups=groups).settled()


def _portable(schedule: Schedule) -> Schedule:
    lowering = Lowering(schedule.graph, interpret_all(schedule.graph), family_named("portable"))
    waiting: dict[Layer, list[Step]] = defaultdict(list)
    for action in lowering.actions(schedule.graph.layers):
        waiting[action.layer] += [action] if isinstance(action, Step) else []
    new_steps = []

    def whole(step: Step) -> Step:
        own = step if step.kernel.pulls_input else waiting[step.layer].pop(0)
        if type(own.kernel) is type(step.kernel):
            return step
        new_steps.append(own)
        return own

    def staged(stage: Stage) -> Stage:
        own = whole(stage.whole)
        form = lowering.row_form(own) if own is not stage.whole else None
        if form is None or type(form.step.kernel) is type(stage.step.kernel):
            return stage
        tables = {table.parameter: x.values for table, x in stage.step.row_tables.items()}
        step = form.scattered(
            {x: tables[x.parameter.name] for x in form.accesses if x.parameter.name in tables}
        )
        new_steps.append(step)
        return replace(stage, step=step, whole=own)

    phases = tuple(
        replace(phase, stages=tuple(map(staged, phase.stages)))
        if isinstance(phase, Loop)
        else whole(phase)
        for phase in schedule.phases
    )
    # Their scratch need not fit where the tuned kernels' did, so it lies beyond all else.
    end_bytes = schedule.arena_bytes + -schedule.arena_bytes % ARENA_ALIGNMENT_BYTES
    return replace(
        schedule,
        phases=phases,
        offsets={**schedule.offsets, **dict.fromkeys(new_steps, end_bytes)},
        arena_bytes=end_bytes + max((step.scratch_bytes for step in new_steps), default=0),
    )
