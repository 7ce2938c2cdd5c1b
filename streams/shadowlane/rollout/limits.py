"""Holds one version's live decisions to the absolute limits, in the order that they arrive. It reads no event time.

For each signal and place it keeps a CUSUM (Page, 1954): the faults beyond what the limit allows, never below zero.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from shadowlane.baselines.channels import Signal
from shadowlane.baselines.tree import EVERYWHERE, Place, places_of
from shadowlane.rollout.gates import SURELY, wilson

_THRESHOLD = 45.0
"""The excess of faults at which a place is over its limit. A good agent's clumps stay well below it."""
_CONFIRM_SECONDS = 5.0
"""An excess must stand for this long. In heavy traffic, that of a short burst has begun to fall by then."""
_STILL_HIGH = 0.9
_RECENT_SECONDS = 600.0
_FEWEST_FAULTS = 10
_MAX_EXCURSIONS = 10_000


class Arrival(NamedTuple):
    """The decisions of one slice that have just arrived, for one signal."""

    city: str
    segment: str
    decisions: int
    faults: int
    minute: int
    """Their event time, which only dates the alert."""


@dataclass(slots=True)
class Excursion:
    """A stretch of one place's decisions during which its faults have stayed above what the limit allows."""

    first_minute: int
    last_minute: int = 0
    decisions: int = 0
    faults: int = 0
    allowed: float = 0.0
    excess: float = 0.0
    peak: float = 0.0
    reported: bool = False
    reached_at: float | None = None
    """When the excess reached the threshold, on the monitor's monotonic clock, as is `grew_at`."""
    grew_at: float | None = None

    @property
    def rate(self) -> float:
        return self.faults / self.decisions

    @property
    def limit(self) -> float:
        return self.allowed / self.decisions

    def is_over_limit(self, z: float) -> bool:
        return self.faults >= _FEWEST_FAULTS and wilson(self.faults, self.decisions, z)[0] > self.limit

    def add(self, more: "Excursion", now: float) -> None:
        self.last_minute = max(self.last_minute, more.last_minute)
        self.decisions += more.decisions
        self.faults += more.faults
        self.allowed += more.allowed
        self.excess += more.faults - more.allowed
        if more.faults > more.allowed:
            self.grew_at = now
        if self.reported:  # so that it falls soon after the incident has ended
            self.excess = min(self.excess, _THRESHOLD)
        self.peak = max(self.peak, self.excess)
        if self.excess < _THRESHOLD:
            self.reached_at, self.peak = None, self.excess
        elif self.reached_at is None:
            self.reached_at = now

    def is_due(self, now: float) -> bool:
        if self.reached_at is None:
            return False
        if self.reported:
            return self.grew_at == now
        confirmed = now - self.reached_at >= _CONFIRM_SECONDS and self.excess >= _STILL_HIGH * self.peak
        return confirmed and self.is_over_limit(SURELY)


class Exceedance(NamedTuple):
    """A place that is over a limit."""

    signal: Signal
    place: Place
    excursion: Excursion
    new: bool
    """False when it was reported before, and is still going on."""


SavedExcursions = list[tuple[Signal, Place, Excursion]]


class LimitCheck:
    """Finds the places in which one version is over an absolute limit."""

    def __init__(self, saved: SavedExcursions) -> None:
        self._excursions = defaultdict[Signal, dict[Place, Excursion]](dict)
        for signal, place, excursion in saved:
            self._excursions[signal][place] = excursion

    def state(self) -> SavedExcursions:
        """Without the times, which mean nothing to another process."""
        return [
            (signal, place, replace(excursion, reached_at=None, grew_at=None))
            for signal, excursions in self._excursions.items()
            for place, excursion in excursions.items()
            if excursion.faults >= _FEWEST_FAULTS
        ]

    def is_watching(self, signal: Signal) -> bool:
        """If not, arrivals without a fault change nothing."""
        return bool(self._excursions[signal])

    def add(self, signal: Signal, arrivals: Iterable[Arrival], limit: Callable[[str, str], float], now: float) -> None:
        excursions = self._excursions[signal]
        sums: dict[Place, Excursion] = {}
        for city, segment, decisions, faults, minute in arrivals:
            allowed = decisions * limit(city, segment)
            # A city that has been reported is no evidence against the whole scenario.
            reported_alone = _is_reported(excursions, (city, None)) and not _is_reported(excursions, EVERYWHERE)
            for place in places_of(city, segment)[1 if reported_alone else 0 :]:
                total = sums.setdefault(place, Excursion(minute))
                total.first_minute, total.last_minute = min(total.first_minute, minute), max(total.last_minute, minute)
                total.decisions += decisions
                total.faults += faults
                total.allowed += allowed
        for place, total in sums.items():
            excursion = excursions.setdefault(place, Excursion(total.first_minute))
            excursion.add(total, now)
            if excursion.excess <= 0:
                del excursions[place]
        for place in sorted(excursions, key=lambda place: excursions[place].excess)[:-_MAX_EXCURSIONS]:
            del excursions[place]

    def exceedances(self, now: float) -> list[Exceedance]:
        found = []
        for signal, excursions in self._excursions.items():
            due = [place for place, excursion in excursions.items() if excursion.is_due(now)]
            named = _narrowest(due, excursions)
            news = [place for place in named if not excursions[place].reported]
            found += [Exceedance(signal, place, replace(excursions[place]), place in news) for place in named]
            # What a city explains is no evidence against the scenario.
            if news and EVERYWHERE not in named and not _is_reported(excursions, EVERYWHERE):
                excursions.pop(EVERYWHERE, None)
            for place in excursions.keys() & {*due, *named, *((city, None) for city, _ in named)}:
                excursions[place].reported = True
        return found

    def ongoing(self, now: float) -> list[tuple[Signal, Place]]:
        """The reported places that have not recovered, and have had too many faults in the last ten minutes."""
        return [
            (signal, place)
            for signal, excursions in self._excursions.items()
            for place, each in excursions.items()
            if each.reported and each.excess >= _THRESHOLD / 2
            if each.grew_at is not None and now - each.grew_at < _RECENT_SECONDS
        ]

    def overrule(self, city: str | None) -> dict[tuple[Signal, Place], float]:
        """Forgets the excursions in a city, or everywhere. Returns the rates of those that were over their limit."""
        rates: dict[tuple[Signal, Place], float] = {}
        for signal, excursions in self._excursions.items():
            for place, excursion in excursions.items():
                recovering = excursion.reported and excursion.excess < _THRESHOLD / 2
                if recovering or not excursion.is_over_limit(z=1.96):
                    continue
                if place == EVERYWHERE and _is_widespread(excursions):
                    rates.setdefault((signal, (city, None)), excursion.rate)
                elif place != EVERYWHERE and city in (None, place[0]):
                    rates[signal, place] = excursion.rate
            for place in [place for place in excursions if city is None or place[0] in (city, None)]:
                del excursions[place]
        return rates


def _is_reported(excursions: Mapping[Place, Excursion], place: Place) -> bool:
    return place in excursions and excursions[place].reported


def _narrowest(due: list[Place], excursions: Mapping[Place, Excursion]) -> list[Place]:
    """One place for each incident: the scenario, a city, or the one slice that explains its city."""
    cities = [city for city, _ in due if city is not None]
    if EVERYWHERE in due:
        if not _is_widespread(excursions):
            cities += _suspects(excursions)
        elif not excursions[EVERYWHERE].reported:
            return [EVERYWHERE]
    slices = defaultdict[str | None, list[Place]](list)
    for place in excursions if cities else ():
        if place[1] is not None:
            slices[place[0]].append(place)
    named = [EVERYWHERE] if EVERYWHERE in due and excursions[EVERYWHERE].reported else []
    for city in dict.fromkeys(cities):
        worst = max(slices[city], key=lambda place: excursions[place].faults, default=(city, None))
        whole = excursions.get((city, None))
        if whole is None or ((city, None) not in due and worst in due) or _explains(excursions[worst], whole):
            named.append(worst)
        else:
            named.append((city, None))
    return named


def _explains(part: Excursion, whole: Excursion) -> bool:
    """Whether a part has nearly all of the faults, although the whole had a fair number of other decisions."""
    return part.faults >= 0.9 * whole.faults and part.decisions <= 0.9 * whole.decisions


def _suspects(excursions: Mapping[Place, Excursion]) -> list[str]:
    """The cities with an excess that chance does not explain."""
    return [
        city
        for (city, segment), each in excursions.items()
        if city is not None and segment is None and each.excess >= _THRESHOLD / 3 and not each.reported
    ]


def _is_widespread(excursions: Mapping[Place, Excursion]) -> bool:
    """Whether the scenario's excess is the scenario's own, and not that of a few cities."""
    whole, suspects = excursions[EVERYWHERE], [excursions[city, None] for city in _suspects(excursions)]
    if whole.reported or sum(each.excess for each in suspects) < 0.75 * whole.excess:
        return True
    other_decisions = whole.decisions - sum(each.decisions for each in suspects)
    other_faults = whole.faults - sum(each.faults for each in suspects)
    # The other cities may be just as wrong, and only too thin to be suspects.
    measurable = _FEWEST_FAULTS / 2 <= other_faults <= other_decisions
    if measurable and wilson(other_faults, other_decisions)[0] > max(whole.limit, whole.rate / 3):
        return True
    traffic = 1 - other_decisions / whole.decisions
    return (len(suspects) >= 2 and traffic >= 0.9) or (len(suspects) >= 3 and traffic >= 0.5)
