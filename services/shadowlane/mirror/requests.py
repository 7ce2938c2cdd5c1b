"""Mirrors events that arrive over HTTP."""

import asyncio
import io
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from shadowlane.evaluation.chunk import Chunk
from shadowlane.intake.batch import TRACEPARENT
from shadowlane.intake.files import batches
from shadowlane.intake.jsonlines import read_jsonlines
from shadowlane.mirror.pipeline import Outlet, Pipeline
from shadowlane.runtime.process import background, now_us, wait_for
from shadowlane.windows.monitor import HTTP_LANE, MARK_SECONDS, Mark


class RequestMirror:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._active = False
        self._requests = 0

    @asynccontextmanager
    async def running(self, outlet: Outlet) -> AsyncIterator[None]:
        async with self._pipeline.running(outlet), background(self._mark):
            yield

    async def mirror(self, body: bytes, traceparent: str | None) -> AsyncIterator[Chunk]:
        """Takes JSON Lines, and gives each batch's chunk once it is durable."""
        self._requests += 1
        try:
            submitted = []
            for batch in batches(read_jsonlines(io.BytesIO(body)), f"{HTTP_LANE}:{uuid.uuid4().hex[:16]}"):
                if traceparent and TRACEPARENT.fullmatch(traceparent):
                    batch = replace(batch, traceparents=dict.fromkeys(range(len(batch)), traceparent))
                submitted.append(await self._pipeline.submit(batch))
                while submitted and submitted[0][1].done():
                    yield submitted.pop(0)[0].result()
            for chunk, published in submitted:
                await asyncio.shield(published)  # a caller who hangs up does not take the events back
                yield chunk.result()
        finally:
            self._requests -= 1
            self._active = True

    async def _mark(self, stop: asyncio.Event) -> None:
        while not await wait_for(stop, MARK_SECONDS) or self._requests:
            idle, self._active = not (self._active or self._requests), False
            await self._pipeline.mark(Mark(now_us() // 1000, [HTTP_LANE], [HTTP_LANE] if idle else []))
            await asyncio.sleep(0.05 if stop.is_set() else 0)
        await self._pipeline.mark(Mark(now_us() // 1000, [HTTP_LANE], [HTTP_LANE]))
