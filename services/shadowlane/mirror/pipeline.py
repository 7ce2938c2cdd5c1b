"""Drives the evaluation core for one scenario. Batches overlap in the agent, and leave in the order they came."""

import asyncio
import logging
import socket
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from itertools import takewhile

from shadowlane.agents.load import load_agent
from shadowlane.agents.protocol import Replies
from shadowlane.config.service import Config
from shadowlane.evaluation.admission import Admitted
from shadowlane.evaluation.chunk import Chunk
from shadowlane.evaluation.evaluator import Evaluator
from shadowlane.intake.batch import BATCH_EVENTS, Batch
from shadowlane.mirror.followups import Answered, FollowUps
from shadowlane.mirror.link import Link
from shadowlane.mirror.output import Outlet
from shadowlane.rollout.router import Order
from shadowlane.rollout.steering import LEASE_SECONDS, Plan, Route
from shadowlane.runtime.process import now_us, wait_for
from shadowlane.sampling.policy import SamplingPolicy
from shadowlane.states.validator import Validator
from shadowlane.windows.monitor import Mark

log = logging.getLogger(__name__)

_MAX_EVENTS = 30_000
_MAX_BYTES = 24 << 20
_MAX_ITEMS = 1000
_BATCH_SECONDS = 2.0


@dataclass(frozen=True, slots=True)
class _Item:
    result: asyncio.Future[Chunk] | asyncio.Future[Mark]
    published: asyncio.Future[None]
    events: int
    size: int


class Pipeline:
    """What it admits, it publishes or the process dies; so an event that it remembers as seen is never lost."""

    def __init__(self, config: Config, name: str, link: Link | None = None) -> None:
        scenario = config.scenarios[name]
        self.name, self._config, self._link = name, config, link
        self.evaluator = Evaluator(name, scenario, SamplingPolicy.load(scenario.sampling), socket.gethostname())
        if scenario.contracts:
            from shadowlane.mirror.contracts import load_contracts  # the parser is slow to import

            self.evaluator.contracts = load_contracts(config, name)
            for warning in self.evaluator.contracts.warnings:
                log.warning("%s: %s", name, warning)
        self.validator = Validator(scenario, config.kafka)
        self.follow_ups = FollowUps(name, scenario, self.evaluator, self.validator)
        self.agent = load_agent(config, name)
        self._fewest = min(scenario.agent.concurrency * scenario.agent.per_call, BATCH_EVENTS)
        self.appetite = self._fewest
        """How many events to read at once: about what the agent answers in two seconds."""
        self._items: deque[_Item] = deque()
        self._then: dict[asyncio.Future[None], Callable[[], None]] = {}
        self._door = asyncio.Lock()
        self._arrived, self._left = asyncio.Event(), asyncio.Event()
        self._tasks = asyncio.TaskGroup()

    async def close(self) -> None:
        await self.agent.close()
        await self.validator.close()

    @asynccontextmanager
    async def running(self, outlet: Outlet) -> AsyncIterator["Pipeline"]:
        """Leaving the block waits until everything submitted is published."""
        async with self.follow_ups.running(outlet), self._tasks:
            publisher = self._tasks.create_task(self._publish(outlet))
            yield self
            while self._items:
                await asyncio.shield(self._items[-1].published)
            publisher.cancel()

    async def submit(
        self, batch: Batch, plans: Sequence[Plan] = ()
    ) -> tuple[asyncio.Future[Chunk], asyncio.Future[None]]:
        """Waits for room. Returns the batch's chunk, and the moment that it is published, both still to come."""
        async with self._door:
            await self._room()
            published: asyncio.Future[None] = asyncio.Future()
            chunk = self._tasks.create_task(self.evaluate(batch, plans, published))
            self._enqueue(_Item(chunk, published, len(batch), sum(map(len, batch.payloads))))
            await asyncio.sleep(0)  # lets the agent see the batch before the next one asks whether it has room
        return chunk, published

    async def mark(self, mark: Mark) -> asyncio.Future[None]:
        """Returns the moment that it is published, still to come."""
        async with self._door:
            await self._room()
            ready: asyncio.Future[Mark] = asyncio.Future()
            ready.set_result(mark)
            self._enqueue(item := _Item(ready, asyncio.Future(), 0, 0))
        return item.published

    async def evaluate(
        self, batch: Batch, plans: Sequence[Plan] = (), published: asyncio.Future[None] | None = None
    ) -> Chunk:
        """`plans` has one for each event of which the executor has already been told."""
        started = time.monotonic()
        admitted, questions = self.evaluator.prepare(batch)
        replies = await self.agent.ask(questions)
        pace = len(batch) / max(time.monotonic() - started, 1e-6)
        self.appetite = max(self._fewest, min(int(pace * _BATCH_SECONDS), BATCH_EVENTS))
        plans = [plans[i] for i in admitted.indices] if plans else self._steer(admitted, replies)
        answered = self.answered(admitted, replies, plans)
        if not (answered.claims and admitted.contracts):
            return answered.chunk(self.evaluator, {})
        if published and any(plan.needs_answer for plan in plans):  # the executor does not wait for the validator
            chunk = answered.chunk(self.evaluator, {})
            self._then[published] = partial(self.follow_ups.start, answered, chunk)
            return chunk
        return answered.chunk(
            self.evaluator, await self.validator.validate(answered.claims, admitted.contracts.checkers)
        )

    def answered(self, admitted: Admitted, replies: Replies, plans: Sequence[Plan]) -> Answered:
        router = self._link.router if self._link else None
        high = router.steering.high if router else ()
        return Answered(admitted, replies, plans, high, now_us(), self.evaluator.claims(admitted, replies), router)

    def _steer(self, admitted: Admitted, replies: Replies) -> list[Plan]:
        """Applies the modes to a topic's events. Nothing is handed out for events from anywhere else."""
        link, batch = self._link, admitted.batch
        if not (link and batch.logged) or link.router.only_observes():
            return []
        deadline, stale = link.scenario.rollout.deadline, (time.time() - LEASE_SECONDS) * 1000
        plans = []
        for row, i in enumerate(admitted.indices):
            facts = admitted.order_ids[row], admitted.cities[row], admitted.times[row], batch.payloads[i]
            plan = link.plan(Order(*facts, has_production=admitted.production[row] is not None))
            late = batch.logged[i] < stale or (replies.seconds and replies.seconds[row] > deadline)
            plans.append(plan.unless(Route.LATE) if late else plan)
        return plans

    def unseen(self) -> list[tuple[bool, str]]:
        """For each configured path that no event has had: whether the results stand without it, and a message."""
        return [
            (
                key.startswith(("hide.", "mask.")),
                f"{self._config.where('scenarios', self.name, *key.split('.'))}: {message}",
            )
            for key, message in self.evaluator.admission.mapper.unseen().items()
        ]

    def _enqueue(self, item: _Item) -> None:
        self._items.append(item)
        self._arrived.set()

    async def _room(self) -> None:
        while (
            self.agent.saturated()
            or len(self._items) >= _MAX_ITEMS
            or sum(item.events for item in self._items) >= _MAX_EVENTS
            or sum(item.size for item in self._items) >= _MAX_BYTES
        ):
            self._left.clear()
            await wait_for(self._left, 0.02)

    async def _publish(self, outlet: Outlet) -> None:
        while await self._arrived.wait():
            await self._items[0].result
            # Whatever else is ready goes along, so that many small requests share one write.
            ready = list(takewhile(lambda item: item.result.done(), self._items))
            await outlet(self.name, [item.result.result() for item in ready])
            for _ in ready:
                (published := self._items.popleft().published).set_result(None)
                if then := self._then.pop(published, None):
                    then()
            if not self._items:
                self._arrived.clear()
            self._left.set()
