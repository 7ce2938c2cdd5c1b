"""Checks the actions of decisions that could not wait for it, and amends their records."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from shadowlane.agents.protocol import Replies
from shadowlane.baselines.tree import Place
from shadowlane.config.rollout import Mode
from shadowlane.config.scenario import Scenario
from shadowlane.evaluation.admission import Admitted
from shadowlane.evaluation.chunk import Amendment, Chunk
from shadowlane.evaluation.evaluator import Evaluator
from shadowlane.mirror.output import Outlet
from shadowlane.rollout.router import Router
from shadowlane.rollout.steering import Plan, Route
from shadowlane.runtime.process import background, wait_for
from shadowlane.states.compensation import compensations
from shadowlane.states.observation import Promise, promises
from shadowlane.states.validator import Claim, Validator, Verdicts

_GATHER_SECONDS = 0.25
_MAX_WATCHED_BYTES = 64 << 20

Compensate = Callable[[list[dict[str, Any]]], Awaitable[None]]


@dataclass(slots=True)
class Answered:
    """All that a batch's chunk is made from."""

    admitted: Admitted
    replies: Replies
    plans: Sequence[Plan]
    high: Sequence[Place]
    now_us: int
    claims: dict[int, Claim]
    router: Router | None
    """Settles the plans when the first chunk is made. From then on they are final, and this is None."""

    def chunk(self, evaluator: Evaluator, verdicts: Verdicts, earlier_us: int = 0) -> Chunk:
        """The claims that have no verdict are pending."""
        states = dict.fromkeys(self.claims) | verdicts
        at = self.now_us - earlier_us
        chunk = evaluator.conclude(self.admitted, self.replies, at, self.plans, self.high, states, self.router)
        if self.router and self.plans:
            modes, routes = (chunk.decisions[name].to_pylist() for name in ("mode", "route"))
            self.plans = [Plan(list(Mode)[mode], Route(route)) for mode, route in zip(modes, routes, strict=True)]
        self.router = None
        return chunk


class FollowUps:
    def __init__(self, name: str, scenario: Scenario, evaluator: Evaluator, validator: Validator) -> None:
        self._name, self._scenario, self._evaluator, self._validator = name, scenario, evaluator, validator
        self._tasks, self._stop = asyncio.TaskGroup(), asyncio.Event()
        self._ready: list[Amendment] = []
        self._watched_bytes = 0
        self.compensate: Compensate | None = None

    @asynccontextmanager
    async def running(self, outlet: Outlet) -> AsyncIterator[None]:
        async def send(stop: asyncio.Event) -> None:
            while self._ready or not stop.is_set():
                await wait_for(stop, _GATHER_SECONDS)
                if ready := self._ready:
                    self._ready = []
                    tables = zip(*((each.decisions, each.audits) for each in ready), strict=True)
                    await outlet(self._name, [Amendment(*(pa.concat_tables(each).combine_chunks() for each in tables))])

        async with background(send), self._tasks:
            yield
            self._stop.set()

    def start(self, answered: Answered, recorded: Chunk) -> None:
        """Call it once the chunk is durable and the executor has been told."""
        if answered.claims:
            self._tasks.create_task(self._follow(answered, recorded.decisions["route"].to_pylist()))

    async def _follow(self, answered: Answered, routes: list[int]) -> None:
        assert answered.admitted.contracts
        claims, checkers, topics = answered.claims, answered.admitted.contracts.checkers, self._validator.topics
        executed = {row for row in claims if routes[row] == answered.plans[row].route == Route.EXECUTED}
        for row in executed:
            claims[row].executed = True
        verdicts = await self._validator.validate(claims, checkers)
        watched = {row: own for row in executed if not verdicts[row] and (own := promises(claims[row], topics))}
        await self._amend(answered, {row: found for row, found in verdicts.items() if row not in watched})

        def outcome(promise: Promise) -> Any:
            entity, entity_id = promise.entity
            over = time.monotonic() - started > self._scenario.state[entity].confirm
            fields = checkers[entity].fields[:1]
            return promise.outcome(topics[entity].history(entity_id, fields), fields[0], over or self._hurried())

        started, size = time.monotonic(), sum(map(len, answered.admitted.batch.payloads)) * 4
        self._watched_bytes += size
        while watched:
            await wait_for(self._stop, _GATHER_SECONDS)
            outcomes = {row: list(map(outcome, own)) for row, own in watched.items()}
            settled = {row: [f for found in each for f in found] for row, each in outcomes.items() if None not in each}
            watched = {row: own for row, own in watched.items() if row not in settled}
            await self._amend(answered, settled)
        self._watched_bytes -= size

    def _hurried(self) -> bool:
        return self._stop.is_set() or self._watched_bytes > _MAX_WATCHED_BYTES

    async def _amend(self, answered: Answered, verdicts: Verdicts) -> None:
        if not verdicts:
            return
        # The store keeps the earliest attempt at a decision, so a microsecond makes this outrank the recorded one.
        chunk = answered.chunk(self._evaluator, verdicts, earlier_us=1)
        decisions = chunk.decisions.take(rows := sorted(verdicts))
        masking = self._evaluator.masking(answered.admitted)
        found = [[masking.finding(row, each) for each in verdicts[row]] for row in rows]
        if self.compensate and (events := compensations(self._name, decisions, found)):
            await self.compensate(events)
        self._ready.append(Amendment(decisions, chunk.audits.filter(pc.is_in(chunk.audits["key"], decisions["key"]))))
