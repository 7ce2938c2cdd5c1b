"""Reads the messages that Faust passed over.

A fetch that returns between a rebalance's seek and the resumed flow is thrown away, and Faust carries on behind it.
"""

from typing import Any

from aiokafka import TopicPartition

from shadowlane.config.kafka import Kafka
from shadowlane.transport.consumer import new_consumer
from shadowlane.transport.patience import patiently
from shadowlane.transport.topics import kafka_errors, started


class Gaps:
    def __init__(self, kafka: Kafka) -> None:
        self._kafka = kafka
        self._due: dict[int, tuple[int, int]] = {}
        """By partition: the group's generation, and the offset that should come next in it."""

    async def before(self, message: Any) -> list[Any]:
        """The records that should have come before this one. A generation starts at the group's committed offset."""
        generation, due = self._due.get(message.partition, (None, 0))
        if fresh := generation != message.generation_id:
            due = 0
        self._due[message.partition] = message.generation_id, max(due, message.offset + 1)
        if message.offset <= due:
            return []
        partition = TopicPartition(message.topic, message.partition)
        return await patiently(self._read, partition, None if fresh else due, message.offset)

    async def _read(self, partition: TopicPartition, start: int | None, end: int) -> list[Any]:
        # It is assigned its partition, so it reads the group's offset without joining the group.
        async with started(new_consumer(self._kafka, "monitor"), self._kafka) as consumer:
            with kafka_errors(self._kafka):
                consumer.assign([partition])
                if start is not None:
                    consumer.seek(partition, start)
                records = []
                while await consumer.position(partition) < end:
                    records += (await consumer.getmany(timeout_ms=200)).get(partition, [])
                return [record for record in records if record.offset < end]
