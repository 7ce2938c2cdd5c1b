"""What a mode means for one order."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import orjson
from xxhash import xxh3_64_intdigest as digest

from shadowlane.config.rollout import Mode, Toggle, minutes_of
from shadowlane.config.scenario import Scenario
from shadowlane.intake.paths import column, fingerprint
from shadowlane.intake.zones import local_second

LEASE_SECONDS = 30.0


class Route(IntEnum):
    """What became of the agent's answer. On all but the last, production's decision is executed."""

    OBSERVED = 0
    UNLEASED = 1
    TOGGLED_OFF = 2
    HOLDOUT = 3
    LATE = 4
    FAILED = 5
    HARD_RULE = 6
    SUGGESTED = 7
    EXECUTED = 8


class Plan(NamedTuple):
    mode: Mode
    route: Route

    @property
    def needs_answer(self) -> bool:
        return self.route >= Route.SUGGESTED

    def unless(self, mishap: Route) -> "Plan":
        return Plan(self.mode, mishap) if self.needs_answer else self


OBSERVED = Plan(Mode.OBSERVE, Route.OBSERVED)


@dataclass(frozen=True, slots=True)
class Steering:
    """The monitor's word to the processes that evaluate."""

    revision: int
    mode: Mode
    cities: dict[str, Mode] = field(default_factory=dict)
    toggle: Toggle = field(default_factory=Toggle)
    high: list[tuple[str | None, str | None]] = field(default_factory=list)
    """The cities and segments whose entropy is high. None means all."""
    stored: bool = False
    """Whether any mode has ever been set."""

    def plan(self, scenario: Scenario, order_id: str, city: str, time: int, payload: bytes, leased: bool) -> Plan:
        mode, rollout = self.cities.get(city, self.mode), scenario.rollout
        if mode == Mode.OBSERVE:
            return OBSERVED
        if not leased:
            return Plan(mode, Route.UNLEASED)
        if not self._toggled_on(scenario, city, time, payload):
            return Plan(mode, Route.TOGGLED_OFF)
        # A seed of its own keeps this independent of which orders the agent sees.
        draw = digest(order_id.encode(), 1) / 2**64
        if mode == Mode.WEAK:
            return Plan(mode, Route.SUGGESTED if draw < rollout.suggest else Route.OBSERVED)
        return Plan(mode, Route.HOLDOUT if 1 - draw <= rollout.holdout and rollout.holdout else Route.EXECUTED)

    def _toggled_on(self, scenario: Scenario, city: str, time: int, payload: bytes) -> bool:
        toggle = self.toggle
        if toggle.cities is not None and city not in toggle.cities:
            return False
        if toggle.hours is not None:
            now = local_second(scenario.timezone, time, city) % 86_400 // 60
            if not any(a <= now < b if a <= b else not b <= now < a for a, b in map(minutes_of, toggle.hours)):
                return False
        event = [orjson.loads(payload)] if toggle.cohort else []
        return all(
            fingerprint(column(event, [path])[0]) in map(fingerprint, values) for path, values in toggle.cohort.items()
        )


def decision_id(time: int, key: int) -> str:
    return f"{time:012x}{key:016x}"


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
