"""Pairs each arrival with the nearest of the other side that is still waiting. It does no I/O and reads no clock."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from shadowlane.config.intake import JOINED
from shadowlane.intake.batch import Batch, Fate
from shadowlane.joining.arrivals import Arrival, Side

MAX_WAITING, MAX_WAITING_BYTES = 200_000, 128 << 20
_MAX_OF_A_KEY = 100


class Joiner:
    """Every order comes out once, with its decision or without. A decision that finds no order is an orphan."""

    def __init__(self, within_ms: int) -> None:
        self._within, self._bytes = within_ms, 0
        self.waiting: OrderedDict[int, tuple[Arrival, int]] = OrderedDict()
        """By serial number, each with the clock's time at its arrival."""
        self._by_key: dict[tuple[int, str], list[int]] = {}

    def add(self, serial: int, arrival: Arrival, clock: int) -> Iterator[Arrival]:
        if arrival.side == Side.NEITHER:
            yield arrival
            return
        others = self._by_key.get((1 - arrival.side, arrival.key), ())
        gap, nearest = min(((_apart(arrival, self.waiting[each][0]), each) for each in others), default=(0, None))
        if nearest is not None and gap <= self._within:
            order, decision = sorted((arrival, self._take(nearest)), key=lambda each: each.side)
            yield _joined(order, decision.payload)
            return
        self.keep(serial, arrival, clock)
        if len(own := self._by_key[arrival.side, arrival.key]) > _MAX_OF_A_KEY:
            yield _alone(self._take(own[0]))

    def keep(self, serial: int, arrival: Arrival, clock: int) -> None:
        self.waiting[serial] = arrival, clock
        self._by_key.setdefault((arrival.side, arrival.key), []).append(serial)
        self._bytes += len(arrival.payload)

    def expire(self, clock: int) -> Iterator[Arrival]:
        """Those that have waited their time, and the oldest while there are too many."""
        while self.waiting:
            serial, (_, since) = next(iter(self.waiting.items()))
            if clock - since <= self._within and len(self.waiting) <= MAX_WAITING and self._bytes <= MAX_WAITING_BYTES:
                return
            yield _alone(self._take(serial))

    def earliest(self) -> int | None:
        """The event time of the longest waiting, before which no window should close."""
        return next((arrival.time for arrival, _ in self.waiting.values() if arrival.time), None)

    def _take(self, serial: int) -> Arrival:
        arrival, _ = self.waiting.pop(serial)
        (own := self._by_key[arrival.side, arrival.key]).remove(serial)
        if not own:
            del self._by_key[arrival.side, arrival.key]
        self._bytes -= len(arrival.payload)
        return arrival


def as_batch(arrivals: Sequence[Arrival], live: bool) -> Batch:
    listed = list(enumerate(arrivals))
    return Batch(
        [each.payload for each in arrivals],
        [each.source for each in arrivals],
        [each.offset for each in arrivals],
        {i: each.rejection for i, each in listed if each.rejection},
        {i: each.fate for i, each in listed if each.fate},
        {i: each.traceparent for i, each in listed if each.traceparent},
        [each.logged for each in arrivals] if live else None,
        opened=True,
    )


def _apart(a: Arrival, b: Arrival) -> int:
    return abs(a.logged - b.logged if a.time is None or b.time is None else a.time - b.time)


def _joined(order: Arrival, decision: bytes) -> Arrival:
    """Of two equal keys the last counts, so an order cannot bring a `joined` of its own."""
    return replace(order, payload=b'%s,"%s":%s}' % (order.payload[:-1], JOINED.encode(), decision))


def _alone(arrival: Arrival) -> Arrival:
    return (
        _joined(arrival, b"null") if arrival.side == Side.ORDER else replace(arrival, payload=b"{}", fate=Fate.ORPHAN)
    )
