"""One member of a consumer group: its partitions, how far behind it is, and what retention took from it."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from aiokafka import ConsumerRebalanceListener, TopicPartition
from aiokafka.errors import (
    CommitFailedError,
    IllegalStateError,
    KafkaError,
    NoOffsetForPartitionError,
    OffsetOutOfRangeError,
)

from shadowlane.config.kafka import Kafka
from shadowlane.transport.consumer import commit, new_consumer
from shadowlane.transport.patience import patiently
from shadowlane.transport.topics import kafka_errors, started

log = logging.getLogger(__name__)

_ASKING_SECONDS = 2.0
REASSIGNED = (IllegalStateError, AssertionError)
"""A rebalance may take a partition away between any two calls."""


def lane_of(partition: TopicPartition) -> str:
    return f"{partition.topic}/{partition.partition}"


@dataclass(slots=True)
class Progress:
    lanes: list[str]
    """All of the group's."""
    caught_up: list[str]
    own: list[str]
    lost: int
    """Offsets that retention removed unread, since the last report."""
    held: dict[str, int] = field(default_factory=dict)
    """For a lane of a join, the event time of what is still waiting."""


class Member(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, kafka: Kafka, consumer: Any, topics: Sequence[str]) -> None:
        self._kafka, self.consumer, self._topics = kafka, consumer, topics
        self._placed, self._lost = asyncio.Event(), 0
        self._ends: dict[TopicPartition, int] = {}
        self.fetched = 0
        self.on_assigned: Callable[[], None] = lambda: None

    @classmethod
    @asynccontextmanager
    async def joined(
        cls, kafka: Kafka, group: str, partitions: Sequence[TopicPartition], from_end: bool
    ) -> AsyncIterator["Member"]:
        consumer, topics = new_consumer(kafka, group, reset="none"), sorted({each.topic for each in partitions})
        for topic in topics if from_end else ():
            await patiently(_start_at_the_end, kafka, group, [each for each in partitions if each.topic == topic])
        member = cls(kafka, consumer, topics)
        consumer.subscribe(topics, listener=member)
        async with started(consumer, kafka):
            await member._placed.wait()
            yield member

    async def fetch(self, limit: int, wait: float) -> dict[TopicPartition, list[Any]]:
        with kafka_errors(self._kafka):
            try:
                fetched: dict[Any, Any] = await self.consumer.getmany(timeout_ms=int(wait * 1000), max_records=limit)
            except NoOffsetForPartitionError as error:
                await self._restart({error.args[0]: None})
            except OffsetOutOfRangeError as error:
                await self._restart(error.args[0])
            else:
                self.fetched += len(fetched)
                return fetched
        return {}

    async def commit(self, offsets: Mapping[TopicPartition, int]) -> None:
        await commit(self.consumer, offsets)

    async def behind(self) -> dict[TopicPartition, int | None]:
        """For each of our partitions, the offsets still to read; None while that is unknown."""
        found: dict[TopicPartition, int | None] = dict.fromkeys(self.consumer.assignment())
        for partition in found:
            with suppress(*REASSIGNED, TimeoutError):
                heard = self.consumer.last_stable_offset(partition), self._ends.get(partition)
                if ends := [end for end in heard if end is not None]:
                    async with asyncio.timeout(0):  # it would wait for a position that it does not have yet
                        found[partition] = max(max(ends) - await self.consumer.position(partition), 0)
        return found

    async def lag(self) -> int:
        """By the broker's word: a consumer that is held back, or stuck, hears nothing new from its fetches."""
        with suppress(KafkaError, TimeoutError):
            async with asyncio.timeout(_ASKING_SECONDS):
                self._ends = await self.consumer.end_offsets(list(self.consumer.assignment()))
        return sum(filter(None, (await self.behind()).values()))

    async def progress(self) -> Progress:
        behind, (lost, self._lost) = await self.behind(), (self._lost, 0)
        lanes = [
            lane_of(TopicPartition(topic, number))
            for topic in self._topics
            for number in self.consumer.partitions_for_topic(topic) or ()
        ]
        return Progress(
            lanes, [lane_of(each) for each, left in behind.items() if left == 0], list(map(lane_of, behind)), lost
        )

    def on_partitions_revoked(self, revoked: Sequence[TopicPartition]) -> None:
        """Work in flight is still published. The next owner may repeat it, and the monitor drops the repeat."""

    def on_partitions_assigned(self, assigned: Sequence[TopicPartition]) -> None:
        self.on_assigned()
        self._placed.set()

    async def _restart(self, positions: Mapping[TopicPartition, int | None]) -> None:
        """From the oldest that is there. Where there was no position, the partition is new."""

        async def ask() -> Any:
            with kafka_errors(self._kafka):
                return await self.consumer.beginning_offsets(list(positions))

        firsts = await patiently(ask)
        for partition, first in firsts.items():
            with suppress(*REASSIGNED):
                self.consumer.seek(partition, first)
                if (position := positions[partition]) is not None and position < first:
                    self._lost += first - position
                    log.error("retention removed events of %s before they were read", lane_of(partition))


async def _start_at_the_end(kafka: Kafka, group: str, partitions: Sequence[TopicPartition]) -> None:
    """Once, and for every partition, whichever member will get it."""
    async with started(new_consumer(kafka, group), kafka) as consumer:
        with kafka_errors(kafka):
            consumer.assign(partitions)
            if all(offset is None for offset in await asyncio.gather(*map(consumer.committed, partitions))):
                # Any other failure must be retried: with no offset, the group would read the topic's whole history.
                with suppress(CommitFailedError):  # another member has joined meanwhile, and did this first
                    await consumer.commit(await consumer.end_offsets(list(partitions)))
