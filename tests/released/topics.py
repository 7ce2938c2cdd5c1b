"""Copies topics and the offsets of consumer groups from one broker to another, through plain JSON values."""

import asyncio

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from tests.support.topics import with_admin

PREFIX = "released"
"""The tests must use the same names as the release, because the checkpoints hold them."""


def _text(data):
    """Latin-1 has one character for each byte. It compresses far better than Base64."""
    return None if data is None else data.decode("latin-1")


def _bytes(text):
    return None if text is None else text.encode("latin-1")


def dump(kafka):
    async def read(topic, number):
        partition, messages = TopicPartition(topic, number), []
        async with AIOKafkaConsumer(bootstrap_servers=kafka["brokers"], auto_offset_reset="earliest") as consumer:
            consumer.assign([partition])
            for _ in range((await consumer.end_offsets([partition]))[partition]):
                record = await consumer.getone()
                message = {"offset": record.offset, "timestamp": record.timestamp, "key": _text(record.key)}
                headers = [(name, _text(value)) for name, value in record.headers]
                messages.append(message | {"headers": headers, "value": _text(record.value)})
        return messages

    async def everything(admin):
        topics = {
            each["topic"]: [await read(each["topic"], number) for number in range(len(each["partitions"]))]
            for each in await admin.describe_topics()
            if each["topic"].startswith(PREFIX)
        }
        groups = {}
        for group, *_ in await admin.list_consumer_groups():
            offsets = await admin.list_consumer_group_offsets(group)
            groups[group] = [(*partition, each.offset) for partition, each in offsets.items() if each.offset >= 0]
        return {"topics": topics, "groups": groups}

    return with_admin(kafka, everything)


def restore(kafka, topics, groups):
    """Puts each message at its old partition and offset, with its old timestamp."""
    forever = {"retention.ms": "-1"}  # The broker would otherwise delete messages that are this old.

    async def everything(admin):
        await admin.create_topics(
            [NewTopic(name, len(each), 1, topic_configs=forever) for name, each in topics.items()]
        )
        async with AIOKafkaProducer(bootstrap_servers=kafka["brokers"], enable_idempotence=True) as producer:
            for name, partitions in topics.items():
                for number, messages in enumerate(partitions):
                    await _write(producer, name, number, messages)
        # The broker dates the messages of a join topic, but only now that the old ones have their own timestamps.
        settings = forever | {"message.timestamp.type": "LogAppendTime"}
        joins = [name for name in topics if name.startswith(f"{PREFIX}.join.")]
        await admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, name, settings) for name in joins])
        for group, offsets in groups.items():
            await _commit(kafka, group, {TopicPartition(topic, number): at for topic, number, at in offsets})

    with_admin(kafka, everything)


async def _write(producer, topic, partition, messages):
    sent = []
    for each in messages:
        headers = [(name, _bytes(value)) for name, value in each["headers"]]
        value, key = _bytes(each["value"]), _bytes(each["key"])
        sent.append(await producer.send(topic, value, key, partition, each["timestamp"], headers))
    assert [result.offset for result in await asyncio.gather(*sent)] == [each["offset"] for each in messages]


async def _commit(kafka, group, offsets):
    consumer = AIOKafkaConsumer(bootstrap_servers=kafka["brokers"], group_id=group, enable_auto_commit=False)
    async with consumer:
        consumer.assign(list(offsets))
        await consumer.commit(offsets)
