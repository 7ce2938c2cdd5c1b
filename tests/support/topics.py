"""Plays production: writes events to a topic."""

import asyncio
import os
import subprocess
from contextlib import contextmanager

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from tests.support.project import ROOT, as_lines, free_port


@contextmanager
def local_kafka(folder, port=None, **variables):
    port, script = port or free_port(), ROOT / "deploy/kafka/broker.sh"
    environment = os.environ | {"KAFKA_PORT": str(port), "KAFKA_DIR": str(folder)} | variables
    subprocess.run([script, "start"], env=environment, check=True)
    try:
        yield f"127.0.0.1:{port}"
    finally:
        subprocess.run([script, "stop"], env=environment, check=True)


def with_admin(kafka, call):
    async def main():
        admin = AIOKafkaAdminClient(bootstrap_servers=kafka["brokers"])
        await admin.start()
        try:
            return await call(admin)
        finally:
            await admin.close()

    return asyncio.run(main())


def new_topic(kafka, partitions=3, name="orders"):
    topic = f"{name}-{kafka['prefix']}"
    with_admin(kafka, lambda admin: admin.create_topics([NewTopic(topic, partitions, 1)]))
    return topic


def committed(kafka, group):
    offsets = with_admin(kafka, lambda admin: admin.list_consumer_group_offsets(f"{kafka['prefix']}.{group}"))
    return sum(max(each.offset, 0) for each in offsets.values())


def produce(kafka, topic, events, headers=None, timestamp_ms=None, **options):
    """Keyed by content, so a repeat lands on its original's partition. None is a tombstone."""

    async def main():
        async with AIOKafkaProducer(bootstrap_servers=kafka["brokers"], linger_ms=10, **options) as producer:
            values = [event and as_lines([event]).strip() for event in events]
            sent = [await producer.send(topic, v, (v or b"")[:60], None, timestamp_ms, headers) for v in values]
            await asyncio.gather(*sent)

    asyncio.run(main())


def rewind(kafka, topic, partitions=3):
    async def main():
        group = f"{kafka['prefix']}.mirror.dispatch"
        consumer = AIOKafkaConsumer(bootstrap_servers=kafka["brokers"], group_id=group, enable_auto_commit=False)
        async with consumer:
            consumer.assign([TopicPartition(topic, number) for number in range(partitions)])
            await consumer.commit(dict.fromkeys(consumer.assignment(), 0))

    asyncio.run(main())


def consume(kafka, topic, count):
    async def main():
        consumer = AIOKafkaConsumer(topic, bootstrap_servers=kafka["brokers"], auto_offset_reset="earliest")
        async with consumer, asyncio.timeout(60):
            return [((record := await consumer.getone()).key, record.value) for _ in range(count)]

    return asyncio.run(main())


def everything(kafka, topic):
    """The value of each message now on the topic."""

    async def main():
        consumer = AIOKafkaConsumer(topic, bootstrap_servers=kafka["brokers"], auto_offset_reset="earliest")
        async with consumer:
            return sum((await consumer.end_offsets(list(consumer.assignment()))).values())

    return [value for _, value in consume(kafka, topic, asyncio.run(main()))]
