"""What our consumers have in common: committed data only, and offsets that only we commit."""

import logging
from collections.abc import Mapping
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import CommitFailedError, IllegalStateError, KafkaError

from shadowlane.config.service import Kafka
from shadowlane.transport.topics import SESSION_MS, connection

log = logging.getLogger(__name__)


def new_consumer(kafka: Kafka, group: str | None, **options: int) -> Any:
    return AIOKafkaConsumer(
        **connection(kafka),
        group_id=group and f"{kafka.prefix}.{group}",
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        session_timeout_ms=SESSION_MS,
        heartbeat_interval_ms=1000,
        fetch_max_bytes=16 << 20,
        max_partition_fetch_bytes=4 << 20,
        **options,
    )


async def commit(consumer: Any, offsets: Mapping[TopicPartition, int]) -> None:
    """A commit that fails loses nothing: the events are read again, and their repeats are dropped."""
    assigned = consumer.assignment()
    try:
        if ours := {partition: offset for partition, offset in offsets.items() if partition in assigned}:
            await consumer.commit(ours)
    except KafkaError as error:
        if not (error.retriable or isinstance(error, CommitFailedError | IllegalStateError)):
            raise
        log.info("offsets were not committed (%s); their events will be read again", type(error).__name__)
