"""Runs samples through all the devices of a plan, several at a time."""

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from mcusplit.base.errors import DeviceError, DeviceResetError
from mcusplit.base.progress import notice
from mcusplit.device.cycles import Cycles
from mcusplit.device.link.channel import SilenceError
from mcusplit.device.link.local import LocalSession
from mcusplit.device.link.session import Inference, Pattern, Session
from mcusplit.ir.graph import Array
from mcusplit.target.plan import GroupPlan, Plan, Route
from mcusplit.target.protocol import HOST_ADDRESS

ATTEMPTS_AFTER_RESET = 2
PROBE_SECONDS = 1.0


@dataclass
class Passage:
    """One sample's way through the devices."""

    values: dict[str, Array]
    """The inputs, and every tensor that has left a group."""
    label: tuple[int, int] = (0, 0)
    """The caller's own."""
    pattern: Pattern | None = None
    """Fills each arena before the inputs come."""
    ticks: dict[int, int] = field(default_factory=dict)
    """By group, as are the next two."""
    seconds: dict[int, float] = field(default_factory=dict)
    cycles: dict[int, Cycles] = field(default_factory=dict)
    """Of the groups that have an estimate."""


class Network:
    """In each round, every device whose inputs are ready takes its next sample."""

    def __init__(self, plan: Plan, sessions: Mapping[int, Session | LocalSession]) -> None:
        """`sessions` are by address."""
        self._plan, self._sessions = plan, sessions
        self._holders = {id: sessions[d.address] for d in plan.devices for id in d.groups}
        self._routes: dict[int, list[Route]] = {group.id: [] for group in plan.groups}
        self._takers: dict[int, set[int]] = {group.id: set() for group in plan.groups}
        for route in (each for each in plan.routes if each.target.address != HOST_ADDRESS):
            self._routes[route.target.group].append(route)
            if route.is_direct:
                self._takers[route.source.group].add(route.target.group)
        self._stateful = list(filter(plan.keeps_state, plan.groups))

    def reset(self) -> None:
        for group in self._stateful:
            session = self._holders[group.id]
            try:
                session.reset(group)
            except DeviceResetError:
                assert isinstance(session, Session)
                session.greet()
                session.reset(group)

    def stream(self, samples: Iterable[Passage]) -> Iterator[Passage]:
        waiting, passages = iter(samples), list[Passage]()
        pool, restarts = ThreadPoolExecutor(len(self._sessions)), 0
        try:
            while True:
                while (
                    len(passages) < len(self._sessions)
                    and (sample := next(waiting, None)) is not None
                ):
                    passages.append(sample)
                if not passages:
                    return
                jobs = self._ready(passages)
                try:
                    self._run_round(jobs, pool)
                except DeviceResetError as error:
                    restarts += 1
                    self._restart(error, restarts, passages)
                except SilenceError as error:
                    raise self._first_silent() or error from None
                while passages and len(passages[0].ticks) == len(self._plan.groups):
                    restarts = 0
                    yield passages.pop(0)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _ready(self, passages: list[Passage]) -> list[tuple[GroupPlan, Passage]]:
        """From the last group back, since a board must hand on its outputs before it gets new inputs."""
        jobs: dict[object, tuple[GroupPlan, Passage]] = {}
        loading: set[int] = set()
        for group in reversed(self._plan.groups):
            place = next((i for i, each in enumerate(passages) if group.id not in each.ticks), None)
            if place is None or self._holders[group.id] in jobs:
                continue
            is_free = place == 0 or self._takers[group.id] <= loading | set(
                passages[place - 1].ticks
            )
            if is_free and all(tensor.name in passages[place].values for tensor in group.inputs):
                jobs[self._holders[group.id]] = group, passages[place]
                loading.add(group.id)
        return list(jobs.values())

    def _run_round(self, jobs: list[tuple[GroupPlan, Passage]], pool: ThreadPoolExecutor) -> None:
        if self._plan.link == "chain":
            inferences = self._run_chained(jobs)
        elif len(jobs) == 1:
            inferences = [self._run_alone(jobs[0])]
        else:
            inferences = list(pool.map(self._run_alone, jobs))
        for (group, passage), inference in zip(jobs, inferences, strict=True):
            passage.values |= {
                t.name: x for t, x in zip(group.outputs, inference.outputs, strict=True)
            }
            passage.ticks[group.id], passage.seconds[group.id] = inference.ticks, inference.seconds
            if inference.cycles:
                passage.cycles[group.id] = inference.cycles.whole

    def _run_alone(self, job: tuple[GroupPlan, Passage]) -> Inference:
        group, passage = job
        session, inputs = self._holders[group.id], [passage.values[t.name] for t in group.inputs]
        if not isinstance(session, Session):
            return session.infer(group, inputs)
        for attempts_left in range(ATTEMPTS_AFTER_RESET, -1, -1):
            try:
                session.fill(passage.pattern)
                return session.infer(group, inputs)
            except DeviceResetError as error:
                self._require_no_state(error, session)
                if not attempts_left:
                    raise
                notice(f"{error} Sending the sample again.")
                session.greet()
        raise AssertionError

    def _run_chained(self, jobs: list[tuple[GroupPlan, Passage]]) -> list[Inference]:
        """A busy board passes nothing on, so the farthest starts first and is heard last."""
        boards = {g.id: (g, s) for g, _ in jobs if isinstance(s := self._holders[g.id], Session)}
        for group, passage in (job for job in jobs if job[0].id in boards):
            boards[group.id][1].fill(passage.pattern)
            for route in () if group.streams_input else self._routes[group.id]:
                sender = self._sessions.get(route.source.address)
                if route.is_direct and isinstance(sender, Session):
                    sender.push(route)
                else:
                    boards[group.id][1].write(
                        group, route.target.index, passage.values[route.tensor]
                    )
        pending = {
            g.id: boards[g.id][1].stream(g, passage.values[g.inputs[0].name])
            if g.streams_input
            else boards[g.id][1].start(g)
            for g, passage in jobs
            if g.id in boards
        }
        local = {job[0].id: self._run_alone(job) for job in jobs if job[0].id not in boards}
        finished = {id: boards[id][1].finish(pending[id]) for id in reversed(boards)}
        return [local.get(g.id) or boards[g.id][1].collect(g, finished[g.id]) for g, _ in jobs]

    def _restart(self, error: DeviceResetError, count: int, passages: list[Passage]) -> None:
        """Outputs that waited on a board of a chain may be gone, so its samples start over."""
        if self._plan.link != "chain" or count > ATTEMPTS_AFTER_RESET:
            raise error
        self._require_no_state(error, None)
        notice(f"{error} Sending the samples in the chain again.")
        for passage in passages:
            passage.values = {
                tensor.name: passage.values[tensor.name] for tensor in self._plan.inputs
            }
            passage.ticks.clear()
        for session in self._boards():
            session.greet()

    def _require_no_state(self, error: DeviceResetError, holder: Session | None) -> None:
        if any(holder in (None, self._holders[group.id]) for group in self._stateful):
            raise DeviceResetError(
                f"{error} Its state is lost, so start again from the first sample."
            ) from error

    def _boards(self) -> list[Session]:
        return [session for session in self._sessions.values() if isinstance(session, Session)]

    def _first_silent(self) -> DeviceError | None:
        for session in self._boards() if self._plan.link == "chain" else ():
            session.channel.patience_seconds = min(session.channel.patience_seconds, PROBE_SECONDS)
            try:
                session.greet()
            except DeviceError as error:
                return error
        return None
