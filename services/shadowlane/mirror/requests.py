"""Mirrors events that arrive over HTTP."""

import asyncio
import io
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from shadowlane.evaluation.chunk import Chunk
from shadowlane.intake.batch import Rejection, trace_parents
from shadowlane.intake.files import batches
from shadowlane.intake.jsonlines import read_jsonlines
from shadowlane.journal.folder import Journal
from shadowlane.mirror.confirmations import Confirmations
from shadowlane.mirror.decide.decider import Decider
from shadowlane.mirror.link import Link
from shadowlane.mirror.output import Outlet
from shadowlane.mirror.pipeline import Pipeline
from shadowlane.runtime.health import Health
from shadowlane.runtime.process import background, wait_for
from shadowlane.windows.monitor import HTTP_LANE, MARK_SECONDS, request_source

_STOP_SECONDS = 12.0
"""After the signal to stop, the agent has this long for the calls that have been answered."""


class RequestMirror:
    def __init__(
        self, pipeline: Pipeline, link: Link, health: Health, journal: Journal, confirmations: Confirmations
    ) -> None:
        self._pipeline, self._link, self._health = pipeline, link, health
        self._decider = Decider(pipeline, link, journal, confirmations)
        self._requests = 0

    @asynccontextmanager
    async def running(self, outlet: Outlet) -> AsyncIterator[None]:
        async def limit_the_stop() -> None:
            await self._health.stopping.wait()
            await asyncio.sleep(_STOP_SECONDS)
            self._pipeline.give_up_on_calls()

        async with asyncio.TaskGroup() as tasks:
            limit = tasks.create_task(limit_the_stop())
            async with self._pipeline.running(outlet), background(self._mark), self._decider.running(outlet):
                yield
            limit.cancel()

    async def decide(self, body: bytes, traceparent: str | None) -> bytes | Rejection:
        return await self._decider.decide(body, traceparent)

    async def mirror(self, body: bytes, traceparent: str | None) -> AsyncIterator[Chunk]:
        """Takes JSON Lines, and gives each batch's chunk once it is durable."""
        self._requests += 1
        try:
            submitted = []
            for batch in batches(read_jsonlines(io.BytesIO(body)), request_source(secrets.token_hex(8))):
                traced = replace(batch, traceparents=trace_parents(traceparent, len(batch)))
                submitted.append(await self._pipeline.submit(traced))
                while submitted and submitted[0][1].done():
                    yield submitted.pop(0)[0].result()
            for chunk, published in submitted:
                await asyncio.shield(published)  # a caller who hangs up does not take the events back
                yield chunk.result()
        finally:
            self._requests -= 1

    async def _mark(self, stop: asyncio.Event) -> None:
        lanes = [HTTP_LANE]
        while not stop.is_set() or self._requests:
            self._health.beat(f"the intake of {self._pipeline.name}")
            await self._pipeline.mark(self._link.mark(lanes, [] if self._requests else lanes, lanes))
            await (asyncio.sleep(0.05) if stop.is_set() else wait_for(stop, MARK_SECONDS))
        # Nothing more can come, so the last mark may speak for a moment later, and closes what is over.
        for later in (0, 1000):
            mark = self._link.mark(lanes, lanes, lanes)
            await self._pipeline.mark(replace(mark, at=mark.at + later))
