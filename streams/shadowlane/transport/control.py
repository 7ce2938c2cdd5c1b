"""Marks and requests to the monitor, and its statuses back."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from aiokafka import TopicPartition
from pydantic import TypeAdapter

from shadowlane.config.kafka import Kafka
from shadowlane.transport.consumer import new_consumer
from shadowlane.transport.messages import Message
from shadowlane.transport.topics import Topic, kafka_errors, started
from shadowlane.watch.overseer import Status
from shadowlane.watch.requests import Request
from shadowlane.windows.monitor import Mark

_ORDERS: dict[str, TypeAdapter[Any]] = {"mark": TypeAdapter(Mark), "request": TypeAdapter(Request)}
_STATUS = TypeAdapter(Status)


def encode_order(scenario: str, order: Mark | Request) -> bytes:
    kind = "mark" if isinstance(order, Mark) else "request"
    return Message(scenario, notes={kind: _ORDERS[kind].dump_python(order, mode="json")}).pack()


def decode_order(message: Message) -> Mark | Request | None:
    return next((_ORDERS[kind].validate_python(note) for kind, note in message.notes.items()), None)


def encode_status(status: Status) -> bytes:
    return Message(status.scenario, notes=_STATUS.dump_python(status, mode="json")).pack()


def decode_status(data: bytes | None) -> Status:
    return _STATUS.validate_python(Message.unpack(data).notes)


@asynccontextmanager
async def status_consumer(kafka: Kafka) -> AsyncIterator[Any]:
    """From now on. Every status is whole, and an old one grants no lease."""
    async with started(new_consumer(kafka, None), kafka) as consumer:
        with kafka_errors(kafka):
            consumer.assign([TopicPartition(Topic.STATUS.named(kafka), 0)])
            await consumer.seek_to_end()
        yield consumer
