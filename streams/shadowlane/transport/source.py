"""A production topic as batches. We only read it, under a group of our own."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

from aiokafka import ConsumerRebalanceListener, TopicPartition
from aiokafka.errors import IllegalStateError

from shadowlane.config.service import Kafka
from shadowlane.errors import UnavailableError
from shadowlane.intake.batch import TRACEPARENT, Batch
from shadowlane.transport.consumer import commit, new_consumer
from shadowlane.transport.topics import kafka_errors, partition_counts, started


def lane_of(partition: TopicPartition) -> str:
    return f"{partition.topic}/{partition.partition}"


def as_batch(fetched: Mapping[TopicPartition, Sequence[Any]]) -> Batch:
    records = [record for records in fetched.values() for record in records]
    sources: list[str] = []
    for partition, of_partition in fetched.items():
        sources += [lane_of(partition)] * len(of_partition)
    payloads = [record.value for record in records]
    tombstones = [i for i, payload in enumerate(payloads) if payload is None] if not all(payloads) else []
    for i in tombstones:
        payloads[i] = b"{}"
    traceparents = {
        i: parent
        for i, record in enumerate(records)
        for name, value in record.headers
        if name == "traceparent" and value and TRACEPARENT.fullmatch(parent := value.decode("latin-1"))
    }
    offsets = [record.offset for record in records]
    return Batch(
        payloads,
        sources,
        offsets,
        traceparents=traceparents,
        skipped=tombstones,
        logged=[record.timestamp or 0 for record in records],
    )


async def require_topic(kafka: Kafka, topic: str) -> int:
    """The topic's partitions."""
    counts = await partition_counts(kafka)
    if topic not in counts:
        others = sorted(name for name in counts if not name.startswith(("__", f"{kafka.prefix}.")))
        raise UnavailableError(f"Kafka has no topic {topic!r} (it has: {', '.join(others[:20]) or 'none'})")
    return counts[topic]


async def peek(kafka: Kafka, topic: str, count: int) -> Batch:
    """Some of a topic's newest events, read with no group, so that nothing is committed."""
    partitions = [TopicPartition(topic, number) for number in range(await require_topic(kafka, topic))]
    async with started(new_consumer(kafka, None), kafka) as consumer:
        with kafka_errors(kafka):
            consumer.assign(partitions)
            firsts, ends = await consumer.beginning_offsets(partitions), await consumer.end_offsets(partitions)
            for partition in partitions:
                consumer.seek(partition, max(firsts[partition], ends[partition] - count))
            return as_batch(await consumer.getmany(timeout_ms=5000, max_records=count) if firsts != ends else {})


class TopicSource(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, consumer: Any, topic: str, from_end: bool) -> None:
        self._consumer, self._topic, self._from_end = consumer, topic, from_end
        self._placed = asyncio.Event()

    @classmethod
    @asynccontextmanager
    async def open(cls, kafka: Kafka, scenario: str, topic: str, from_end: bool) -> AsyncIterator["TopicSource"]:
        """Returns once the group has placed this consumer, so no event from then on is missed."""
        consumer = new_consumer(kafka, f"mirror.{scenario}")
        source = cls(consumer, topic, from_end)
        consumer.subscribe([topic], listener=source)
        async with started(consumer, kafka):
            await source._placed.wait()
            yield source

    async def read(self, limit: int, wait: float) -> tuple[Batch, dict[TopicPartition, int]]:
        """Up to `limit` events, and the offsets to commit once their decisions are acknowledged."""
        fetched = await self._consumer.getmany(timeout_ms=int(wait * 1000), max_records=limit)
        return as_batch(fetched), {partition: records[-1].offset + 1 for partition, records in fetched.items()}

    async def commit(self, offsets: Mapping[TopicPartition, int]) -> None:
        await commit(self._consumer, offsets)

    async def progress(self) -> tuple[list[str], list[str], list[str], int]:
        """All lanes; those of ours that are read to the end; all of ours; and our lag."""
        caught_up, lag = [], 0
        for partition in self._consumer.assignment():
            # A rebalance may take the partition away between any two of these calls.
            with suppress(IllegalStateError, AssertionError):
                end = self._consumer.last_stable_offset(partition)
                if end is not None:
                    behind = max(end - await self._consumer.position(partition), 0)
                    lag += behind
                    if not behind:
                        caught_up.append(lane_of(partition))
        return list(map(lane_of, self._partitions())), caught_up, list(map(lane_of, self._consumer.assignment())), lag

    def on_partitions_revoked(self, revoked: Sequence[TopicPartition]) -> None:
        """Work in flight is still published. The next owner may repeat it, and the monitor drops the repeat."""

    async def on_partitions_assigned(self, assigned: Sequence[TopicPartition]) -> None:
        # A new group starts at the end once, and commits that. Later, a partition with no offset is a new one.
        if self._from_end and not self._placed.is_set() and assigned:
            committed = await asyncio.gather(*map(self._consumer.committed, assigned))
            if all(offset is None for offset in committed):
                ends = await self._consumer.end_offsets(list(assigned))
                for partition, offset in ends.items():
                    self._consumer.seek(partition, offset)
                await self.commit(ends)
        self._placed.set()

    def _partitions(self) -> list[TopicPartition]:
        return [
            TopicPartition(self._topic, number) for number in self._consumer.partitions_for_topic(self._topic) or ()
        ]
