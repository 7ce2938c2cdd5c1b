"""Runs awaitable calls side by side, up to a limit that all batches share."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from operator import length_hint
from typing import Any

from shadowlane.agents.protocol import Failure


class Slots:
    def __init__(self, timeout: float, concurrency: int) -> None:
        self._timeout, self._concurrency = timeout, concurrency
        self._free = asyncio.Semaphore(concurrency)
        self._waiting = 0

    def saturated(self) -> bool:
        return self._waiting >= self._concurrency

    async def run(self, count: int, call: Callable[[int], Awaitable[Any]]) -> tuple[list[Any], list[float]]:
        """The result and the duration of `call(i)` for each i below `count`. A call past its deadline is a Failure."""
        results: list[Any] = [None] * count
        seconds = [0.0] * count
        todo = iter(range(count))
        self._waiting += count

        async def lane() -> None:
            async with self._free:
                for i in todo:
                    self._waiting -= 1
                    started = time.perf_counter()
                    try:
                        async with asyncio.timeout(self._timeout):
                            results[i] = await call(i)
                    except TimeoutError:
                        results[i] = Failure.timeout(self._timeout)
                    seconds[i] = time.perf_counter() - started

        async with asyncio.TaskGroup() as lanes:
            lanes.create_task(lane())
            await asyncio.sleep(0)  # an agent that never waits has now finished, and needs no further lane
            for _ in range(min(length_hint(todo), self._concurrency - 1)):
                lanes.create_task(lane())
        return results, seconds
