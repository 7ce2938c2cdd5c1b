"""Moves a scenario's modes: down when an alert opens, and up when the gates pass."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from shadowlane.alerts.alert import Alert
from shadowlane.baselines.channels import RATES, Floats, Ints, Signal
from shadowlane.config.rollout import Gate, Limits, Mode
from shadowlane.config.scenario import Scenario
from shadowlane.rollout.evidence import Evidence, Figures
from shadowlane.rollout.gates import Check, Verdict, check_cases, check_rate, judge, overall, wilson
from shadowlane.rollout.modes import Cause, Change, Modes
from shadowlane.windows.sums import MINUTE

MONITOR = "monitor"
_REMEMBERED_VERSIONS = 200
_MANY_FAULTS, _SURELY = 20, 4.0
_CEILINGS = dict.fromkeys([Signal.ENTROPY, *RATES], Mode.WEAK) | {Signal.ERRORS: Mode.OBSERVE}


class RefusedError(Exception):
    """A request that the monitor will not carry out."""


@dataclass(slots=True)
class RolloutMemory:
    modes: list[tuple[str | None, Mode]] = field(default_factory=list)
    cities: list[str] = field(default_factory=list)
    cooling: list[tuple[str | None, int]] = field(default_factory=list)
    overruled: list[tuple[str, str | None]] = field(default_factory=list)
    """Open alerts, each with the city that an operator forced up in spite of it."""
    cases: dict[str, bool] = field(default_factory=dict)
    """By agent version, whether the regression gate passed."""


class Rollout:
    def __init__(
        self,
        scenario: Scenario,
        memory: RolloutMemory,
        arrays: dict[str, Any],
        alerts: list[Alert],
        versions: Collection[str],
    ) -> None:
        self._config = config = scenario.rollout
        self._versions, self._cases = versions, memory.cases
        self._stateful = bool(scenario.state)
        self.modes = Modes(config.mode, dict(memory.modes))
        self.cities = {city: number for number, city in enumerate(memory.cities)}
        self._cooling, self._overruled = dict(memory.cooling), set(memory.overruled)
        self._alerts = {alert.id: alert for alert in alerts}
        self._gates: dict[Mode, Gate] = {Mode.WEAK: config.gates.weak, Mode.STRONG: config.gates.strong}
        self._evidence = {
            mode: Evidence(
                math.ceil(gate.running / 60),
                {name.partition(".")[2]: array for name, array in arrays.items() if name.startswith(f"{mode}.")},
            )
            for mode, gate in self._gates.items()
        }

    def state(self) -> tuple[RolloutMemory, dict[str, Any]]:
        modes, cooling = list(self.modes.stored.items()), list(self._cooling.items())
        arrays = {f"{mode}.{name}": a for mode, each in self._evidence.items() for name, a in each.arrays().items()}
        return RolloutMemory(modes, list(self.cities), cooling, list(self._overruled), self._cases), arrays

    def count(self, minute: Ints, city: Ints, counts: Floats) -> None:
        for evidence in self._evidence.values() if len(minute) else ():
            evidence.add(minute, city, counts)

    def restart(self, city: str | None, now: int) -> None:
        if city is None or city in self.cities:
            for evidence in self._evidence.values():
                evidence.restart(None if city is None else self.cities[city], now)

    def note_cases(self, version: str, passed: bool) -> None:
        self._cases.pop(version, None)
        self._cases = dict([*self._cases.items(), (version, passed)][-_REMEMBERED_VERSIONS:])

    def note(self, alert: Alert) -> None:
        before = self._alerts.pop(alert.id, alert)
        if alert.closed_at is None:
            self._alerts[alert.id] = alert
        # An incident that has spread is more than the operator overruled.
        if alert.closed_at is not None or alert.node != before.node:
            self._overruled = {pair for pair in self._overruled if pair[0] != alert.id}

    def enforce(self, now: int) -> list[Change]:
        """Lowers whatever stands above what the open alerts allow."""
        changes = []
        for alert in self._alerts.values():
            if ceiling := _CEILINGS.get(alert.signal):
                spared = {city for name, city in self._overruled if name == alert.id}
                if None not in spared:
                    cause = Cause(now * MINUTE, MONITOR, alert.signal.value, alert.message)
                    changes += self.lower(alert.city, ceiling, cause, now, spared)
        return changes

    def enforce_limits(self, figures: dict[str, Figures], limits: Limits, what: str, at: int, now: int) -> list[Change]:
        """Lowers the cities that are over an absolute limit on decisions that the detector cannot weigh together."""
        changes = []
        for city, each in figures.items():
            for signal in sorted(RATES, key=lambda signal: _CEILINGS[signal].rank):
                (hits, count), limit = each.rate(signal), getattr(limits, signal)
                if hits - limit * count >= _MANY_FAULTS and wilson(hits, count, _SURELY)[0] > limit:
                    evidence = f"{signal}: {hits / count:.1%} of {count:,} {what}, above the limit of {limit:.1%}."
                    cause = Cause(at, MONITOR, signal.value, evidence)
                    changes += self.lower(self._scope(city), _CEILINGS[signal], cause, now)
        return changes

    def standing(self, now: int) -> dict[str, Figures]:
        """The evidence of each city in which the agent has a part, unless an operator has overruled an alert there."""
        overruled = {city for _, city in self._overruled}
        return {
            city: self._evidence[Mode.STRONG].figures(number, now)
            for city, number in self.cities.items()
            if self.modes.of(city) != Mode.OBSERVE and overruled.isdisjoint([None, city])
        }

    def only_lowers(self, city: str | None, mode: Mode) -> bool:
        """Whether asking for this mode is pulling back, which leaves lower cities as they are."""
        return mode.rank <= self.modes.of(city).rank and any(
            self.modes.of(c).rank > mode.rank for c in self.modes.within(city)
        )

    def lower(
        self, city: str | None, ceiling: Mode, cause: Cause, now: int, spared: Collection[str | None] = ()
    ) -> list[Change]:
        """A downgrade: a cool-down follows, and the gates start from nothing."""
        changes = self.modes.lower(city, ceiling, cause, spared)
        for change in changes:
            self._cooling[change.city] = now + math.ceil(self._config.cool_down / 60)
            self.restart(change.city, now)
        return changes

    def promote_by_itself(self, now: int) -> list[Change]:
        """One step for each city whose gates pass."""
        changes = []
        for name in self.cities:
            city = self._scope(name)
            for mode in self._gates:
                if mode.rank == self.modes.of(city).rank + 1:
                    if overall(checks := self.checks(city, mode, now)) == Verdict.PASS:
                        changes += self.modes.put(city, mode, Cause(now * MINUTE, MONITOR, "promotion", _told(checks)))
                    break
        return changes

    def put(self, city: str | None, mode: Mode, cause: Cause, force: bool, now: int) -> list[Change]:
        """An operator's change. Raising a mode needs its gates, or force and a reason."""
        if self.only_lowers(city, mode):
            return self.lower(city, mode, cause, now)
        if any(mode.rank > self.modes.of(each).rank for each in self.modes.within(city)):
            checks = self.checks(city, mode, now)
            if overall(checks) != Verdict.PASS:
                if not (force and cause.reason.strip()):
                    unmet = _told([check for check in checks if check.verdict != Verdict.PASS])
                    raise RefusedError(f"the gates for {mode} do not pass ({unmet}). Forcing it needs a reason")
                cause = replace(cause, who=f"{cause.who}, forced")
                self.restart(city, now)  # or the evidence that was overruled would lower it again
            self._overruled |= {(alert.id, city) for alert in self.alerts_of(city)}
            cause = replace(cause, evidence=_told(checks))
        return self.modes.put(city, mode, cause)

    def alerts_of(self, city: str | None) -> list[Alert]:
        return [alert for alert in self._alerts.values() if city is None or alert.city in (None, city)]

    def checks(self, city: str | None, mode: Mode, now: int) -> list[Check]:
        gate, evidence = self._gates[mode], self._evidence[mode]
        figures = evidence.figures(None if city is None else self.cities.get(city, len(self.cities)), now)
        cooling = max(
            (until for each, until in self._cooling.items() if city is None or each in (None, city)), default=0
        )
        alerts = [alert.message for alert in self.alerts_of(city)]
        checks = judge(gate, figures, alerts, max(cooling - now, 0), self._stateful)
        checks += [check_cases(self._versions, self._cases)] if gate.cases else []
        # A small city that plainly fails must not hide in the scenario's figures.
        for name, number in self.cities.items() if city is None and len(self.cities) > 1 else ():
            own = evidence.figures(number, now)
            rates = [check_rate(f"{signal} in {name}", *own.rate(signal), getattr(gate, signal)) for signal in RATES]
            checks += [check for check in rates if check.verdict == Verdict.FAIL]
        return checks

    def _scope(self, city: str) -> str | None:
        """Events without a city are the whole scenario when there are no others."""
        return None if city == "" and not any(self.cities) else city

    def numbers(self, cities: list[str | None]) -> Ints:
        return np.array([-1 if city is None else self.cities.setdefault(city, len(self.cities)) for city in cities])


def _told(checks: list[Check]) -> str:
    return "; ".join(check.reason for check in checks[:20])
