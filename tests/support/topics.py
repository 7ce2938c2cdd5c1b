"""Plays production: writes events to a topic."""

import asyncio
import os
import subprocess
from contextlib import contextmanager

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic, RecordsToDelete
from aiokafka.protocol.admin import DeleteGroupsRequest

from tests.support.project import ROOT, as_lines, eventually, free_port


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


def topic_names(kafka):
    return with_admin(kafka, lambda admin: admin.list_topics())


def delete_topic(kafka, topic):
    with_admin(kafka, lambda admin: admin.delete_topics([topic]))
    eventually(lambda: topic in topic_names(kafka), False)


def expire_offsets(kafka, group):
    """Does what Kafka does to a group that has had no member for a week."""
    request = DeleteGroupsRequest([f"{kafka['prefix']}.{group}"])
    eventually(lambda: with_admin(kafka, lambda admin: admin._send_request(request)).results[0][1], 0)


def end_offsets(kafka, topic):
    async def main():
        async with AIOKafkaConsumer(topic, bootstrap_servers=kafka["brokers"]) as consumer:
            return await consumer.end_offsets(list(consumer.assignment()))

    return asyncio.run(main())


def expire_records(kafka, topic, before=None):
    """Does what retention does: removes each partition's records before an offset, or else all of them."""
    cuts = {partition: RecordsToDelete(before or end) for partition, end in end_offsets(kafka, topic).items()}
    with_admin(kafka, lambda admin: admin.delete_records(cuts))


def committed(kafka, group, topic=None):
    offsets = with_admin(kafka, lambda admin: admin.list_consumer_group_offsets(f"{kafka['prefix']}.{group}"))
    return sum(max(each.offset, 0) for partition, each in offsets.items() if topic in (None, partition.topic))


def produce(kafka, topic, events, headers=None, timestamp_ms=None, **options):
    """Keyed by content, so a repeat lands on its original's partition. None is a tombstone."""

    async def main():
        async with AIOKafkaProducer(bootstrap_servers=kafka["brokers"], linger_ms=10, **options) as producer:
            values = [event and as_lines([event]).strip() for event in events]
            sent = [await producer.send(topic, v, (v or b"")[:60], None, timestamp_ms, headers) for v in values]
            await asyncio.gather(*sent)

    asyncio.run(main())


def rewind(kafka, topic, partitions=3, to=0):
    async def main():
        group = f"{kafka['prefix']}.mirror.dispatch"
        consumer = AIOKafkaConsumer(bootstrap_servers=kafka["brokers"], group_id=group, enable_auto_commit=False)
        async with consumer:
            consumer.assign([TopicPartition(topic, number) for number in range(partitions)])
            await consumer.commit(dict.fromkeys(consumer.assignment(), to))

    asyncio.run(main())


def consume(kafka, topic, count):
    async def main():
        consumer = AIOKafkaConsumer(topic, bootstrap_servers=kafka["brokers"], auto_offset_reset="earliest")
        async with consumer, asyncio.timeout(60):
            return [((record := await consumer.getone()).key, record.value) for _ in range(count)]

    return asyncio.run(main())


def everything(kafka, topic):
    """The value of each message now on the topic."""
    return [value for _, value in consume(kafka, topic, sum(end_offsets(kafka, topic).values()))]
