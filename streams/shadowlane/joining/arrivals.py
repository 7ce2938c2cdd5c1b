"""Reads from each record what the join needs: its side, its order and its time."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

from shadowlane.config.intake import Join
from shadowlane.config.scenario import Scenario
from shadowlane.intake.batch import MAX_EVENT_BYTES, Batch, Cause, Fate, Rejection
from shadowlane.intake.decode import decode
from shadowlane.intake.mapping import as_label
from shadowlane.intake.opening import Opener
from shadowlane.intake.paths import column
from shadowlane.intake.times import TimeReader


class Side(IntEnum):
    ORDER = 0
    DECISION = 1
    NEITHER = 2
    """It passes straight through, to be counted as skipped or rejected."""


@dataclass(slots=True)
class Arrival:
    side: Side
    key: str
    time: int | None
    payload: bytes
    source: str
    offset: int
    logged: int = 0
    """Its timestamp on production's topic."""
    traceparent: str | None = None
    fate: Fate | None = None
    rejection: Rejection | None = None


class Sorter:
    def __init__(self, scenario: Scenario, join: Join) -> None:
        fields, self._cities = scenario.fields, scenario.fields.city
        self._openers = Opener(scenario), Opener(join)
        self._ids, self._moments = (fields.id, (join.id,)), (fields.time, (join.time,) if join.time else fields.time)
        self._times = TimeReader(scenario.timezone, scenario.dates)

    def arrivals(self, batch: Batch, sides: tuple[Side, ...]) -> Iterator[Arrival]:
        """Where both sides share a source, a record is a decision if the join's filter takes it."""
        found = [self._read(batch, side) for side in sides]
        for options in zip(*found, strict=True):
            arrival = next((each for each in options[::-1] if each.fate != Fate.SKIPPED), options[0])
            if Side.ORDER in sides or arrival.fate != Fate.SKIPPED:  # what is no decision is none of our events either
                yield arrival

    def _read(self, batch: Batch, side: Side) -> Iterator[Arrival]:
        batch = self._openers[side].open(batch)
        events = decode(batch.payloads, rejected := dict(batch.rejected))
        keys, moments = column(events, self._ids[side]), column(events, self._moments[side])
        cities, undated = [as_label(city) or "" for city in column(events, self._cities)], dict[int, Rejection]()
        times = self._times.read(moments, cities, undated)
        for i, payload in enumerate(batch.payloads):
            key, logged = as_label(keys[i]) or "", batch.logged[i] if batch.logged else 0
            place = batch.sources[i], batch.offsets[i], logged, batch.traceparents.get(i)
            # An order that lacks either is rejected later, as any other would be.
            problem, stamped = rejected.get(i), side == Side.DECISION and moments[i] is None and bool(logged)
            if side == Side.DECISION and not problem:
                absent = (
                    self._ids[side][0]
                    if not key
                    else self._moments[side][0]
                    if moments[i] is None and not logged
                    else ""
                )
                missing = Rejection(Cause.MISSING_FIELD, f"production's decision has no value at {absent} (join)")
                problem = missing if absent else None if stamped else undated.get(i)
            if i in batch.unasked:
                yield Arrival(Side.NEITHER, "", None, b"{}", *place, fate=batch.unasked[i])
            elif problem or not key or (i in undated and not stamped):
                yield Arrival(Side.NEITHER, "", None, payload[:MAX_EVENT_BYTES], *place, rejection=problem)
            else:
                yield Arrival(side, key, None if stamped else times[i], payload.strip(), *place)
