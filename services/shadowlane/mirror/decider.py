"""`POST /v1/decide`: applies the mode to one event, and has its decision evaluated like any other."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from itertools import count

from cachetools import TTLCache

from shadowlane.agents.protocol import Replies
from shadowlane.evaluation.admission import Admitted
from shadowlane.intake.batch import Batch, Cause, Rejection, trace_parents, trimmed
from shadowlane.intake.mapping import Mapped, Mapper
from shadowlane.intake.paths import value_at
from shadowlane.mirror.link import Link
from shadowlane.mirror.output import Outlet
from shadowlane.mirror.pipeline import Pipeline
from shadowlane.rollout.router import Order
from shadowlane.rollout.steering import OBSERVED, Plan, Route, execution
from shadowlane.runtime import metrics
from shadowlane.runtime.process import background, wait_for
from shadowlane.windows.monitor import request_source

_GATHER_SECONDS = 0.25
_WRITE_SECONDS = 0.005
"""Writes start at least this far apart. Each has a fixed cost, and back to back they would take the whole core."""
_DURABLE_SECONDS = 1.0
_MAX_WAITING_BYTES = 32 << 20
_MAX_IN_FLIGHT = 5000
_FILTERED = Rejection(Cause.BAD_FIELD, "the scenario's `filter` does not take this event")

Outcome = tuple[Plan, object]
"""The plan as it was recorded, and the agent's choice."""


@dataclass(slots=True)
class _Urgent:
    plan: Plan
    answered: asyncio.Future[None] = field(default_factory=asyncio.Future)
    recorded: asyncio.Future[Outcome] = field(default_factory=asyncio.Future)


class Decider:
    def __init__(self, pipeline: Pipeline, link: Link) -> None:
        self._pipeline, self._link = pipeline, link
        self._mapper = Mapper(pipeline.name, link.scenario)
        self._source, self._offsets = request_source(secrets.token_hex(8)), count(1)
        self._waiting: list[tuple[Batch, Plan]] = []
        self._waiting_bytes = 0
        self._answered: list[tuple[_Urgent, Admitted, Replies]] = []
        self._in_flight = 0
        self._wake = asyncio.Event()
        self._tasks = asyncio.TaskGroup()
        # A caller that retries is told what it was told before. A call that is over is kept as bytes: the garbage
        # collector would hold every caller up while it walked so many tasks.
        self._told: TTLCache[int, asyncio.Future[bytes] | bytes] = TTLCache(maxsize=100_000, ttl=300)

    @asynccontextmanager
    async def running(self, outlet: Outlet) -> AsyncIterator[None]:
        async def record(stop: asyncio.Event) -> None:
            while not stop.is_set() or self._in_flight:
                await wait_for(self._wake, 0.1)
                self._wake.clear()
                while self._answered:
                    due = time.monotonic() + _WRITE_SECONDS
                    await self._record(outlet)
                    await asyncio.sleep(due - time.monotonic())

        await self._pipeline.evaluate(Batch([], [], []))  # loads what the first caller would otherwise wait for
        async with self._tasks, background(record), background(self._mirror_the_rest):
            yield

    async def decide(self, body: bytes, traceparent: str | None) -> bytes | Rejection:
        """The executor's instructions as JSON, or why the event cannot be read."""
        started = time.monotonic()
        batch = Batch([body], [self._source], [next(self._offsets)], traceparents=trace_parents(traceparent, 1))
        mapped = self._mapper.map(batch := self._pipeline.evaluator.admission.opener.open(batch))
        if batch.unasked:
            self._later(batch, OBSERVED)
            return _FILTERED
        if mapped.rejected:
            self._later(batch, OBSERVED)
            return mapped.rejected[0]
        at, key, order_id = mapped.times[0], mapped.keys[0], mapped.order_ids[0]
        plan = self._link.plan(
            Order(order_id, mapped.cities[0], at, batch.payloads[0], mapped.production[0] is not None)
        )
        late = plan.unless(Route.LATE)

        def instructions(plan: Plan, choice: object = None) -> bytes:
            return execution(at, key, order_id, plan, mapped.production[0], choice)

        async def ask() -> bytes:
            told = self._told[key] = trimmed(instructions(*await self._ask(batch, mapped, plan, started)))
            return told

        if plan.needs_answer and (told := self._told.get(key)):
            self._later(batch, late)
            if not isinstance(told, bytes):
                await asyncio.wait([told], timeout=self._link.scenario.rollout.deadline)
                told = told.result() if told.done() else instructions(late)
        elif plan.needs_answer and self._in_flight < _MAX_IN_FLIGHT and not self._pipeline.agent.saturated():
            asking = self._told[key] = self._tasks.create_task(ask())
            told = await asyncio.shield(asking)
        else:
            self._later(batch, late)
            told = instructions(late)
        metrics.DECIDE_LATENCY.labels(self._pipeline.name).observe(time.monotonic() - started)
        return told

    async def _ask(self, batch: Batch, mapped: Mapped, plan: Plan, started: float) -> Outcome:
        urgent = _Urgent(plan)
        self._in_flight += 1
        self._tasks.create_task(self._answer(batch, mapped, urgent))
        await asyncio.wait([urgent.answered], timeout=started + self._link.scenario.rollout.deadline - time.monotonic())
        if urgent.answered.done():  # its choice is handed out only once its record is durable
            await asyncio.wait([urgent.recorded], timeout=_DURABLE_SECONDS)
        if urgent.recorded.done():
            return urgent.recorded.result()
        urgent.plan = plan.unless(Route.LATE)
        return urgent.plan, None

    async def _answer(self, batch: Batch, mapped: Mapped, urgent: _Urgent) -> None:
        admitted, questions = self._pipeline.evaluator.prepare(batch, mapped)
        replies = await self._pipeline.agent.ask(questions)
        urgent.answered.set_result(None)
        self._answered.append((urgent, admitted, replies))
        self._wake.set()

    async def _record(self, outlet: Outlet) -> None:
        """All that were answered during the last write share the next."""
        contracts = self._answered[0][1].contracts
        answered = [each for each in self._answered if each[1].contracts is contracts]
        self._answered = [each for each in self._answered if each[1].contracts is not contracts]
        asked = [urgent for urgent, admitted, _ in answered if admitted.keys]
        seconds = [each for _, _, replies in answered for each in replies.seconds or ()]
        together = self._pipeline.answered(
            Admitted.join([admitted for _, admitted, _ in answered]),
            Replies([each for _, _, replies in answered for each in replies.answers], seconds or None),
            [urgent.plan for urgent in asked],
        )
        chunk = together.chunk(self._pipeline.evaluator, {})
        await outlet(self._pipeline.name, [chunk])
        settled = together.plans
        # A caller may have stopped waiting meanwhile.
        together.plans = [
            plan if each.plan.needs_answer else each.plan for each, plan in zip(asked, settled, strict=True)
        ]
        self._pipeline.follow_ups.start(together, chunk)
        # The answer's own choice, because the row's may be masked.
        for urgent, plan, reply in zip(asked, settled, together.replies.answers, strict=True):
            urgent.recorded.set_result((plan, value_at(reply, "choice")))
        for urgent, _, _ in answered:
            if not urgent.recorded.done():  # a duplicate, or outside the agent's sample
                urgent.recorded.set_result((urgent.plan.unless(Route.OBSERVED), None))
        self._in_flight -= len(answered)

    def _later(self, batch: Batch, plan: Plan) -> None:
        """The caller does not wait for this, and does not suffer when there is no room for it."""
        if self._waiting_bytes < _MAX_WAITING_BYTES:
            self._waiting.append((batch, plan))
            self._waiting_bytes += len(batch.payloads[0]) + 1000
        else:
            metrics.UNRECORDED.labels(self._pipeline.name).inc()

    async def _mirror_the_rest(self, stop: asyncio.Event) -> None:
        while self._waiting or not stop.is_set():
            if len(self._waiting) < self._pipeline.appetite:
                await wait_for(stop, _GATHER_SECONDS)
            taken, self._waiting = self._waiting[: self._pipeline.appetite], self._waiting[self._pipeline.appetite :]
            if taken:
                batch = Batch.join([batch for batch, _ in taken])
                await self._pipeline.submit(batch, [plan for _, plan in taken])
                self._waiting_bytes -= sum(map(len, batch.payloads)) + 1000 * len(batch)
