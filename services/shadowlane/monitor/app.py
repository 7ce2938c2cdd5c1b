"""The monitor as a Faust app, keyed by scenario. It sees chunks, so Faust's cost for each message does not matter."""

import asyncio
import logging
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

import faust
from faust.contrib.asgi import faust_app_running

from shadowlane.config.service import Kafka
from shadowlane.monitor.changelog import Changelog
from shadowlane.runtime import metrics
from shadowlane.runtime.process import background, wait_for
from shadowlane.transport.messages import ForeignMessageError, Message
from shadowlane.transport.publisher import Publisher
from shadowlane.transport.topics import SESSION_MS, Topic
from shadowlane.windows.monitor import Mark, Monitor

log = logging.getLogger(__name__)

_MAX_UNACKNOWLEDGED = 200


@dataclass(slots=True)
class _Scenario:
    monitor: Monitor
    offset: int
    """Of the last message that the monitor has taken in."""
    version: bytes | None
    """Of the checkpoint that it grew from."""
    changed: bool = False
    unacknowledged: list[Any] = field(default_factory=list)


class _Steps:
    def __init__(self, changelog: Changelog, publisher: Publisher) -> None:
        self._changelog, self._publisher = changelog, publisher
        self._scenarios: dict[str, _Scenario] = {}

    async def take(self, event: Any) -> list[Any]:
        """Returns the events that a checkpoint now covers."""
        try:
            message = Message.unpack(event.message.value)
        except ForeignMessageError:
            log.warning("%s holds messages that are not ours; they are ignored", event.message.topic)
            return [event]
        name, closed = message.scenario, {}
        state = await self._state(name)
        state.unacknowledged.append(event)
        if event.message.offset > state.offset:
            state.offset = event.message.offset
            if "mark" in message.notes:
                closed = state.monitor.mark(Mark(**message.notes["mark"]))
            else:
                state.monitor.add(message.tables["positions"], message.tables["decisions"])
                state.changed = True
        if "mark" not in message.notes and len(state.unacknowledged) < _MAX_UNACKNOWLEDGED:
            return []
        if closed or state.changed:
            progress, open_windows = state.monitor.state()
            checkpoint = Message(name, {"open": open_windows, **closed}, {"progress": progress, "offset": state.offset})
            await self._changelog.save(name, event.message.partition, checkpoint.pack())
            state.version, state.changed = self._changelog.version(name), False
            await self._publisher.send_rows(Topic.WINDOWS, name, closed)
            metrics.WINDOWS.labels(name).inc(len(closed.get("windows", ())))
        covered, state.unacknowledged = state.unacknowledged, []
        return covered

    async def _state(self, name: str) -> _Scenario:
        version = self._changelog.version(name)
        # Another version means that another worker had the scenario in between.
        if name not in self._scenarios or self._scenarios[name].version != version:
            state = _Scenario(Monitor(), -1, version)
            if data := self._changelog.load(name):
                checkpoint = Message.unpack(data)
                closed = dict(checkpoint.tables)
                state.monitor = Monitor(checkpoint.notes["progress"], closed.pop("open"))
                state.offset = checkpoint.notes["offset"]
                await self._publisher.send_rows(Topic.WINDOWS, name, closed)
            self._scenarios[name] = state
        return self._scenarios[name]


@asynccontextmanager
async def faust_monitor(kafka: Kafka, partitions: int, publisher: Publisher) -> AsyncIterator[None]:
    with tempfile.TemporaryDirectory(prefix="shadowlane-faust-") as scratch:
        app = _new_app(kafka, partitions, scratch)
        raw = {"key_serializer": "raw", "value_serializer": "raw", "partitions": partitions}
        changelog = app.topic(Topic.CHECKPOINTS.named(kafka), **raw, acks=False, allow_empty=True)
        table = app.Table("checkpoints", key_type=bytes, value_type=bytes, changelog_topic=changelog)
        steps = _Steps(Changelog(table), publisher)
        failures: list[Exception] = []

        @app.agent(app.topic(Topic.DECISIONS.named(kafka), **raw))  # type: ignore[untyped-decorator]
        async def monitor(stream: Any) -> None:
            async for event in stream.noack().events():
                try:
                    for covered in await steps.take(event):
                        await stream.ack(covered)
                except Exception as error:
                    # Faust would restart the agent past this message. We stop the process instead.
                    failures.append(error)
                    await asyncio.Future()

        async def watch(stop: asyncio.Event) -> None:
            while not await wait_for(stop, 0.2):
                if failures or app.crashed:
                    raise failures[0] if failures else app.crash_reason or RuntimeError("Faust crashed")

        async with background(watch), faust_app_running(app, stop_timeout=15):
            yield


def _new_app(kafka: Kafka, partitions: int, scratch: str) -> Any:
    return faust.App(
        f"{kafka.prefix}.monitor",
        broker=[f"kafka://{broker}" for broker in kafka.brokers],
        store="memory://",
        datadir=scratch,
        web_enabled=False,
        topic_partitions=partitions,
        topic_allow_declare=False,  # we create our topics, with the broker's replication factor
        topic_disable_leader=True,
        table_standby_replicas=0,
        consumer_auto_offset_reset="earliest",
        broker_session_timeout=SESSION_MS / 1000,
        broker_heartbeat_interval=1.0,
        broker_max_poll_records=20,
        stream_buffer_maxsize=64,  # messages are large
        stream_wait_empty=False,  # some wait for the next checkpoint, on purpose
        producer_acks=-1,
    )
