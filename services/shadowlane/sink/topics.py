"""Moves rows from our topics to ClickHouse: read, insert, and only then commit."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiokafka import TopicPartition

from shadowlane.config.kafka import Kafka
from shadowlane.runtime.health import Health
from shadowlane.runtime.process import background
from shadowlane.sink.flush import flush
from shadowlane.store.writer import Writer
from shadowlane.transport.consumer import commit, new_consumer
from shadowlane.transport.messages import ForeignMessageError, Message
from shadowlane.transport.topics import Topic, started

log = logging.getLogger(__name__)

_FLUSH_SECONDS = 2.0
_LAST_SECONDS = 0.5


@asynccontextmanager
async def sink_topics(kafka: Kafka, writer: Writer, health: Health) -> AsyncIterator[None]:
    consumer = new_consumer(kafka, "sink", fetch_min_bytes=1 << 20, fetch_max_wait_ms=200)  # it is in no hurry
    consumer.subscribe([topic.named(kafka) for topic in (Topic.DECISIONS, Topic.AUDITS, Topic.WINDOWS)])

    async def one_round(seconds: float) -> None:
        offsets: dict[TopicPartition, int] = {}
        deadline = time.monotonic() + seconds
        while not writer.full and (left := deadline - time.monotonic()) > 0:
            for partition, records in (await consumer.getmany(timeout_ms=left * 1000, max_records=20)).items():
                offsets[partition] = records[-1].offset + 1
                for record in records:
                    try:
                        message = Message.unpack(record.value)
                    except ForeignMessageError:
                        log.warning("%s holds messages that are not ours; they are ignored", partition.topic)
                    else:
                        writer.add(message.scenario, message.tables)
        await flush(writer)
        await commit(consumer, offsets)

    async def work(stop: asyncio.Event) -> None:
        while not stop.is_set():
            health.beat("the sink")
            await one_round(_FLUSH_SECONDS)
        await one_round(_LAST_SECONDS)  # for what the roles that stopped before us published last

    async with started(consumer, kafka), background(work):
        yield
