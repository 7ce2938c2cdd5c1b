"""Our topics, and questions to the cluster."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from enum import StrEnum
from typing import Any

from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.errors import KafkaError, TopicAlreadyExistsError, for_code

from shadowlane.config.service import Kafka
from shadowlane.errors import ShadowlaneError, UnavailableError

SESSION_MS = 10_000
"""How long the partitions of a worker that died stay unread."""


class Topic(StrEnum):
    DECISIONS = "decisions"
    """From the mirror to the monitor and the sink: decisions, and progress marks."""
    AUDITS = "audits"
    """From the mirror to the sink: audits and dead letters."""
    WINDOWS = "windows"
    """From the monitor to the sink."""
    STATUS = "status"
    """From the monitor to the mirror and the API: modes, leases and replies."""
    EXECUTIONS = "executions"
    """From the mirror to the user's executor."""
    COMPENSATIONS = "compensations"
    """To whoever undoes an executed action that was a violation."""
    CHECKPOINTS = "checkpoints"
    """The monitor's changelog."""

    def named(self, kafka: Kafka) -> str:
        return f"{kafka.prefix}.{self.value}"


def connection(kafka: Kafka) -> dict[str, Any]:
    """The arguments that every client of ours shares."""
    return {"bootstrap_servers": kafka.brokers, "client_id": kafka.prefix}


@contextmanager
def kafka_errors(kafka: Kafka) -> Iterator[None]:
    try:
        yield
    except KafkaError as error:
        where = f"Kafka at {','.join(kafka.brokers)}"
        if error.retriable or type(error).__name__ in ("KafkaTimeoutError", "NoBrokersAvailable"):
            raise UnavailableError(f"{where} does not answer ({type(error).__name__})") from None
        raise ShadowlaneError(f"{where}: {error}") from None


@asynccontextmanager
async def started(client: Any, kafka: Kafka) -> AsyncIterator[Any]:
    """Runs an aiokafka consumer, producer or admin client."""
    try:
        with kafka_errors(kafka):
            await client.start()
        yield client
    finally:
        await (client.close() if isinstance(client, AIOKafkaAdminClient) else client.stop())


async def partition_counts(kafka: Kafka) -> dict[str, int]:
    """Every topic of the cluster. Asking about one by name could make the broker create it."""
    async with started(AIOKafkaAdminClient(**connection(kafka)), kafka) as admin:
        with kafka_errors(kafka):
            return {topic["topic"]: len(topic["partitions"]) for topic in await admin.describe_topics()}


async def ensure_topics(kafka: Kafka) -> int:
    """Creates those of our topics that are missing. Returns the partitions of the decisions topic."""
    existing = await partition_counts(kafka)
    partitions = existing.get(Topic.DECISIONS.named(kafka), kafka.partitions)
    if existing.get(Topic.CHECKPOINTS.named(kafka), partitions) != partitions:
        names = f"{Topic.DECISIONS.named(kafka)} and {Topic.CHECKPOINTS.named(kafka)}"
        raise ShadowlaneError(f"{names} must have the same number of partitions")
    configs = {
        Topic.CHECKPOINTS: {"cleanup.policy": "compact", "segment.bytes": str(32 << 20)},  # keeps recovery short
        Topic.STATUS: {"retention.ms": "3600000", "segment.ms": "3600000"},
    }
    missing = {
        topic.named(kafka): (1 if topic is Topic.STATUS else partitions, configs.get(topic, {}))
        for topic in Topic
        if topic.named(kafka) not in existing
    }
    if missing:
        await create_topics(kafka, missing)
    return partitions


async def create_topics(kafka: Kafka, wanted: dict[str, tuple[int, dict[str, str]]]) -> None:
    """Takes the partitions and the settings of each."""
    # -1 with no assignments asks for the broker's default replication factor.
    topics = [NewTopic(name, partitions, -1, {}, config) for name, (partitions, config) in wanted.items()]
    async with started(AIOKafkaAdminClient(**connection(kafka)), kafka) as admin:
        with kafka_errors(kafka):
            for name, code, *_ in (await admin.create_topics(topics)).topic_errors:
                if code and code != TopicAlreadyExistsError.errno:
                    raise for_code(code)(f"cannot create the topic {name}")
