"""The mode of a scenario and of each city, and every change to them."""

from collections.abc import Collection
from dataclasses import dataclass

from shadowlane.config.rollout import Mode


@dataclass(frozen=True, slots=True)
class Cause:
    at: int
    """In epoch milliseconds: event time for the monitor's own changes, and the clock for a request."""
    who: str
    reason: str
    evidence: str


@dataclass(frozen=True, slots=True)
class Change:
    city: str | None
    before: Mode
    after: Mode
    cause: Cause


class Modes:
    """The key None is the mode of every city that has none of its own."""

    def __init__(self, initial: Mode, stored: dict[str | None, Mode]) -> None:
        self._initial, self.stored = initial, stored

    def of(self, city: str | None) -> Mode:
        return self.stored.get(city) or self.stored.get(None) or self._initial

    def within(self, city: str | None) -> list[str | None]:
        """What a change for this city, or for the whole scenario, reaches."""
        return [city] if city is not None else [None, *(each for each in self.stored if each is not None)]

    def put(self, city: str | None, mode: Mode, cause: Cause) -> list[Change]:
        changes = [Change(each, self.of(each), mode, cause) for each in self.within(city) if self.of(each) != mode]
        if city is None:
            self.stored.clear()
        self.stored[city] = mode
        return changes

    def lower(self, city: str | None, ceiling: Mode, cause: Cause, spared: Collection[str | None] = ()) -> list[Change]:
        """Never raises a mode, so doing it twice is doing it once."""
        above = [each for each in self.within(city) if self.of(each).rank > ceiling.rank and each not in spared]
        changes = [Change(each, self.of(each), ceiling, cause) for each in above]
        self.stored |= dict.fromkeys(above, ceiling)
        return changes
