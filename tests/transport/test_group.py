import asyncio

from aiokafka import AIOKafkaConsumer
from aiokafka.errors import RequestTimedOutError

from shadowlane.config.kafka import Kafka
from shadowlane.transport.source import TopicSource
from tests.support.topics import produce


def test_start_latest_skips_the_history_even_if_its_first_commit_fails(kafka, topic, monkeypatch):
    commit, failures = AIOKafkaConsumer.commit, [RequestTimedOutError()]

    async def unsteady(self, offsets):
        if failures:
            raise failures.pop()
        await commit(self, offsets)

    async def first_read():
        async with asyncio.timeout(60), TopicSource.open(Kafka(**kafka), "mirror", [topic], True, None) as source:
            await asyncio.to_thread(produce, kafka, topic, [{"age": "new"}])
            while not (batch := (await source.read(100, 0.2))[0]):
                pass
            return batch.payloads

    produce(kafka, topic, [{"age": "old", "n": n} for n in range(20)])
    monkeypatch.setattr(AIOKafkaConsumer, "commit", unsteady)
    assert [b"new" in payload for payload in asyncio.run(first_read())] == [True]
