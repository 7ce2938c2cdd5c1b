"""What the monitor tells the deciding processes, and what those tell the executor."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import orjson
from xxhash import xxh3_64_hexdigest

from shadowlane.config.rollout import Mode, Toggle
from shadowlane.config.scenario import Scenario

LEASE_SECONDS = 30.0


class Route(IntEnum):
    """What became of the agent's answer. Only on EXECUTED is the agent's choice executed. The numbers are stored."""

    OBSERVED = 0
    UNLEASED = 1
    TOGGLED_OFF = 2
    HOLDOUT = 3
    LATE = 4
    FAILED = 5
    HARD_RULE = 6
    SUGGESTED = 7
    EXECUTED = 8
    UNCOMPARED = 9
    WITHHELD = 10


class Plan(NamedTuple):
    """The mode of one order, and the route that its answer takes."""

    mode: Mode
    route: Route

    @property
    def needs_answer(self) -> bool:
        return self.route in (Route.SUGGESTED, Route.EXECUTED)

    def unless(self, mishap: Route) -> "Plan":
        return Plan(self.mode, mishap) if self.needs_answer else self


OBSERVED = Plan(Mode.OBSERVE, Route.OBSERVED)


@dataclass(frozen=True, slots=True)
class VersionModes:
    """What one version of the agent may do."""

    mode: Mode = Mode.OBSERVE
    cities: dict[str, Mode] = field(default_factory=dict)
    allowances: list[tuple[str | None, str | None, float]] = field(default_factory=list)
    """Cities and segments (None means all), each with the rate that stands in for the divergence limit there."""

    def of(self, city: str) -> Mode:
        return self.cities.get(city, self.mode)

    def lowest(self) -> Mode:
        return min([self.mode, *self.cities.values()], key=lambda mode: mode.rank)


@dataclass(frozen=True, slots=True)
class Steering:
    """The monitor's instructions to the processes that evaluate."""

    revision: int
    mode: Mode
    """This and `cities` belong to no version yet. They go to the first version that answers."""
    cities: dict[str, Mode] = field(default_factory=dict)
    toggle: Toggle = field(default_factory=Toggle)
    high: list[tuple[str | None, str | None]] = field(default_factory=list)
    """The cities and segments whose entropy is high. None means all."""
    stored: bool = False
    """Whether any mode has ever been set."""
    versions: dict[str, VersionModes] = field(default_factory=dict)
    city_mapping: str = ""
    """The monitor's `city_mapping`, under which the cities have their names."""


def city_mapping(scenario: Scenario) -> str:
    """A fingerprint of the settings that decide which city an order is in."""
    return xxh3_64_hexdigest(orjson.dumps([scenario.fields.city, scenario.envelope]))


def is_stale(logged: int, now: int) -> bool:
    """Whether an event is too old to act on, by its Kafka timestamp. Both are in epoch milliseconds."""
    return logged < now - LEASE_SECONDS * 1000


def decision_id(time: int, key: int) -> str:
    return f"{time:012x}{key:016x}"


def time_and_key(decision_id: str) -> tuple[int, int]:
    """The reverse of `decision_id`."""
    return int(decision_id[:12], 16), int(decision_id[12:], 16)


def execution(time: int, key: int, order_id: str, plan: Plan, production: Any, choice: Any) -> bytes:
    """What the executor is told, as JSON. The agent's choice is in it only where the plan lets it out."""
    executed = plan.route == Route.EXECUTED
    return orjson.dumps(
        {
            "execute": choice if executed else production,
            "source": "agent" if executed else "production",
            "suggestion": choice if plan.route == Route.SUGGESTED else None,
            "mode": plan.mode,
            "route": plan.route.name.lower(),
            "decision_id": decision_id(time, key),
            "order_id": order_id,
        }
    )
