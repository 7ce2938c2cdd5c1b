"""What our consumers have in common: committed data only, and offsets that only we commit."""

import asyncio
import logging
from collections.abc import Mapping
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import CommitFailedError, IllegalStateError, KafkaError

from shadowlane.config.kafka import Kafka
from shadowlane.transport.topics import connection

log = logging.getLogger(__name__)

_COMMIT_SECONDS = 5.0
_REBALANCED = (CommitFailedError, IllegalStateError)


def new_consumer(kafka: Kafka, group: str | None, reset: str = "earliest", **options: int) -> Any:
    return AIOKafkaConsumer(
        **connection(kafka),
        group_id=group and f"{kafka.prefix}.{group}",
        enable_auto_commit=False,
        auto_offset_reset=reset,
        isolation_level="read_committed",
        session_timeout_ms=round(kafka.session * 1000),
        heartbeat_interval_ms=round(kafka.session * 100),
        metadata_max_age_ms=30_000,
        fetch_max_bytes=16 << 20,
        max_partition_fetch_bytes=4 << 20,
        **options,
    )


async def commit(consumer: Any, offsets: Mapping[TopicPartition, int]) -> None:
    """A commit that fails loses nothing: the events are read again, and their repeats are dropped."""
    assigned = consumer.assignment()
    try:
        if ours := {partition: offset for partition, offset in offsets.items() if partition in assigned}:
            async with asyncio.timeout(_COMMIT_SECONDS):  # it would try for as long as the cluster is down
                await consumer.commit(ours)
    except (KafkaError, TimeoutError) as error:
        if isinstance(error, KafkaError) and not (error.retriable or isinstance(error, _REBALANCED)):
            raise
        log.info("offsets were not committed (%s); their events will be read again", type(error).__name__)
