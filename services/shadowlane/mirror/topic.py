"""Mirrors a production topic: read, evaluate, publish, and only then commit."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from aiokafka import TopicPartition

from shadowlane.config.service import Kafka
from shadowlane.mirror.link import Link
from shadowlane.mirror.output import Outlet
from shadowlane.mirror.pipeline import Pipeline
from shadowlane.runtime import metrics
from shadowlane.runtime.health import Health
from shadowlane.runtime.process import background
from shadowlane.transport.patience import patiently
from shadowlane.transport.source import TopicSource, require_topic
from shadowlane.windows.monitor import MARK_SECONDS

_LINGER = 0.05


@asynccontextmanager
async def mirror_topic(
    kafka: Kafka, link: Link, pipeline: Pipeline, outlet: Outlet, health: Health
) -> AsyncIterator[None]:
    scenario = link.scenario
    assert scenario.topic
    await patiently(require_topic, kafka, scenario.topic)
    published: dict[TopicPartition, int] = {}

    async def commit() -> None:
        offsets = published.copy()
        published.clear()
        await source.commit(offsets)

    def note(offsets: dict[TopicPartition, int], _: object) -> None:
        published.update(offsets)

    async def read(stop: asyncio.Event) -> None:
        marked = 0.0
        while not stop.is_set():
            health.beat(f"the mirror of {pipeline.name}")
            batch, offsets = await source.read(pipeline.appetite, wait=MARK_SECONDS / 4)
            if batch:
                _, done = await pipeline.submit(batch)
                done.add_done_callback(partial(note, offsets))
            if len(batch) < pipeline.appetite // 10:
                await asyncio.sleep(_LINGER)  # a batch has a fixed cost, so let a trickle gather
            if time.monotonic() - marked >= MARK_SECONDS:
                marked = time.monotonic()
                lanes, caught_up, own, lag = await source.progress()
                metrics.LAG.labels(pipeline.name).set(lag)
                await pipeline.mark(link.mark(lanes, caught_up, own))
                await commit()

    async with TopicSource.open(kafka, pipeline.name, scenario.topic, scenario.start == "latest") as source:
        async with pipeline.running(outlet), background(read):
            yield
        await commit()
