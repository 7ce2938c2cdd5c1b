"""Two of production's topics as one stream of joined events.

Both sides are forwarded to a topic of ours, keyed by order, so that whatever their own partitioning they meet in one
partition. That is then read like any other source.
"""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Any

from aiokafka import TopicPartition
from xxhash import xxh3_64_intdigest as digest

from shadowlane.config.intake import Join
from shadowlane.config.kafka import Kafka
from shadowlane.config.scenario import Scenario
from shadowlane.intake.batch import Batch, Fate
from shadowlane.joining.arrivals import Arrival, Side, Sorter
from shadowlane.joining.joiner import as_batch
from shadowlane.joining.log import SNAPSHOT, TICK, Codec, JoinLog, tick
from shadowlane.transport.group import REASSIGNED, Member, Progress, lane_of
from shadowlane.transport.patience import patiently
from shadowlane.transport.publisher import Publisher
from shadowlane.transport.source import TopicSource, require_topic
from shadowlane.transport.topics import create_topics

_TICK_SECONDS = 1.0
_SNAPSHOT_SECONDS = 5.0
_FORWARDED = 2000
_LONGEST_OUTAGE = 7 * 86_400
_SETTINGS = {"message.timestamp.type": "LogAppendTime", "max.message.bytes": str(2 << 20)}


def join_topic(kafka: Kafka, scenario: str) -> str:
    plain = re.fullmatch(r"[A-Za-z0-9._-]+", scenario)
    return f"{kafka.prefix}.join.{scenario if plain else format(digest(scenario.encode()), 'x')}"


class JoinedSource:
    def __init__(
        self, scenario: Scenario, join: Join, upstream: TopicSource, member: Member, publisher: Publisher
    ) -> None:
        self._scenario, self._join, self._upstream = scenario, join, upstream
        self._member, self._publisher = member, publisher
        self._logs: dict[TopicPartition, JoinLog] = {}
        self._saved_at = time.monotonic()
        member.on_assigned = self._logs.clear  # it goes back to its commits

    @classmethod
    @asynccontextmanager
    async def open(
        cls, kafka: Kafka, name: str, scenario: Scenario, publisher: Publisher
    ) -> AsyncIterator["JoinedSource"]:
        assert scenario.join
        assert scenario.topic
        settings = _SETTINGS | {"retention.ms": str(round((_LONGEST_OUTAGE + 2 * scenario.join.within) * 1000))}
        await patiently(create_topics, kafka, {join_topic(kafka, name): (kafka.partitions, settings)})
        partitions = await patiently(require_topic, kafka, join_topic(kafka, name))
        topics = sorted({scenario.topic, scenario.join.topic or scenario.topic})
        async with (
            TopicSource.open(kafka, f"mirror.{name}", topics, scenario.start == "latest", shed=None) as upstream,
            Member.joined(kafka, f"join.{name}", partitions, from_end=False) as member,
        ):
            source = cls(scenario, scenario.join, upstream, member, publisher)
            async with asyncio.TaskGroup() as group:
                forwarding = group.create_task(source._forward(partitions))
                yield source
                forwarding.cancel()

    async def read(self, limit: int, wait: float) -> tuple[Batch, dict[TopicPartition, Any]]:
        """What is committed is a snapshot of who is waiting."""
        found: list[Arrival] = []
        for partition, records in (await self._member.fetch(limit, wait)).items():
            if log := self._logs.get(partition) or self._begin(partition, records[0]):
                found += (self._unless_old(each, record.timestamp) for record in records for each in log.take(record))
        snapshots = {}
        if time.monotonic() - self._saved_at > _SNAPSHOT_SECONDS:
            self._saved_at = time.monotonic()
            snapshots = {partition: saved for partition, log in self._logs.items() if (saved := log.snapshot())}
        return as_batch(found, live=True), snapshots

    async def commit(self, offsets: Mapping[TopicPartition, Any]) -> None:
        """The group's offset is that of the snapshot's own record."""
        places = await self._publisher.send_to(
            [(partition, (SNAPSHOT, b""), saved) for partition, saved in offsets.items()]
        )
        await self._member.commit(dict(zip(offsets, places, strict=True)))

    async def progress(self) -> Progress:
        progress, logs = await self._member.progress(), {lane_of(each): log for each, log in self._logs.items()}
        progress.caught_up = [lane for lane in progress.caught_up if lane in logs and logs[lane].fed]
        progress.held = {lane: at for lane, log in logs.items() if (at := log.joiner.earliest())}
        progress.lost += (await self._upstream.progress()).lost
        return progress

    def members(self) -> list[Member]:
        return [self._member, self._upstream.member]

    def _unless_old(self, arrival: Arrival, released: int) -> Arrival:
        """An order's age leaves out its wait for production's decision."""
        if not (shed := self._scenario.shed) or arrival.side != Side.ORDER or arrival.fate:
            return arrival
        due = min(released, arrival.logged + self._join.within * 1000)
        return replace(arrival, payload=b"{}", fate=Fate.SHED) if due < (time.time() - shed) * 1000 else arrival

    def _begin(self, partition: TopicPartition, first: Any) -> JoinLog | None:
        """None when what was fetched with the first record is to be fetched again, from further back."""
        restores = bool(first.headers) and first.headers[0][0] == SNAPSHOT
        log = self._logs[partition] = JoinLog(lane_of(partition), self._join, first.value if restores else None)
        if restores:
            self._member.consumer.seek(partition, log.start)
        return None if restores else log

    async def _forward(self, partitions: list[TopicPartition]) -> None:
        sorter, codec, upstream, ticked = Sorter(self._scenario, self._join), Codec(self._join), self._upstream, 0.0
        reached: dict[str, int] = {}
        unsaved: dict[TopicPartition, int] = {}
        while True:
            batch, offsets = await upstream.read(_FORWARDED, _TICK_SECONDS / 4)
            records = []
            for part, sides in self._by_topic(batch):
                for each in sorter.arrivals(part, sides):
                    # A record with no order must go to the same partition each time too, for its repeats to be seen.
                    spread = digest(each.key.encode()) if each.key else each.offset
                    records.append((partitions[spread % len(partitions)], *codec.encode(each)))
            reached |= dict(zip(batch.sources, batch.logged or (), strict=True))
            behind = await upstream.member.behind()
            self._keep_abreast(behind, reached)
            if ticks := time.monotonic() - ticked >= _TICK_SECONDS:
                late = any(left is None or left > _FORWARDED for left in behind.values())
                records[:0] = [(partition, (TICK, b""), tick(self._join, late)) for partition in partitions]
            await self._publisher.send_to(records)
            unsaved |= offsets
            if ticks:
                await upstream.commit(unsaved)
                unsaved, ticked = {}, time.monotonic()

    def _by_topic(self, batch: Batch) -> list[tuple[Batch, tuple[Side, ...]]]:
        orders, decisions = self._scenario.topic, self._join.topic or self._scenario.topic
        edges = [i for i, source in enumerate(batch.sources) if not i or source != batch.sources[i - 1]]
        parts = [batch.part(start, end) for start, end in zip(edges, [*edges[1:], len(batch)], strict=False)]
        topics = ((Side.ORDER, orders), (Side.DECISION, decisions))
        return [
            (part, tuple(s for s, topic in topics if topic == part.sources[0].rpartition("/")[0])) for part in parts
        ]

    def _keep_abreast(self, behind: Mapping[TopicPartition, int | None], reached: Mapping[str, int]) -> None:
        """In a backlog, one side must not run so far ahead that it expires before the other comes."""
        slowest = min((reached.get(lane_of(each), 0) for each, left in behind.items() if left != 0), default=2**62)
        consumer = self._upstream.member.consumer
        for partition in behind:
            ahead = reached.get(lane_of(partition), 0) > slowest + self._join.within * 250
            with suppress(*REASSIGNED):
                (consumer.pause if ahead else consumer.resume)(partition)
