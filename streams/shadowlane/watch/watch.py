"""Closed windows in; alerts and mode changes out. `replay` and the live monitor both drive this."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from pydantic import TypeAdapter

from shadowlane.alerts.alert import Alert
from shadowlane.alerts.detector import Detector, Expectation, Memory
from shadowlane.baselines.baseline import Baseline
from shadowlane.baselines.channels import LEARNED, MAX_OPTIONS, RATES, Channels, Signal
from shadowlane.baselines.history import resized
from shadowlane.baselines.rows import UNKNOWNS, Rows, to_rows
from shadowlane.baselines.tree import Tree
from shadowlane.config.rollout import Toggle
from shadowlane.config.scenario import EventOptions, Scenario
from shadowlane.rollout.modes import Change
from shadowlane.rollout.rollout import Rollout, RolloutMemory
from shadowlane.rollout.steering import Steering
from shadowlane.watch import snapshots
from shadowlane.watch.records import alert_rows, band_rows, change_rows
from shadowlane.watch.strays import Strays
from shadowlane.windows.sums import MINUTE, codes, milliseconds

_PROMOTION_MINUTES = 10
_REVIEW_MINUTES = 360
_VERSION_MINUTES = 60
"""A version that returns within this is part of one rolling deployment, and not a new one."""


@dataclass(slots=True)
class WatchMemory:
    places: list[tuple[str | None, str | None]] = field(default_factory=lambda: [(None, None)])
    detector: Memory = field(default_factory=Memory)
    rollout: RolloutMemory = field(default_factory=RolloutMemory)
    versions: dict[str, int] = field(default_factory=dict)
    """The last minute in which each recent agent version was seen."""
    strays: Strays = field(default_factory=Strays)
    toggle: Toggle | None = None
    seed: str | None = None
    webhooks: list[str] = field(default_factory=list)
    revision: int = 0
    """In epoch microseconds; it rises with every change."""


_MEMORY = TypeAdapter(WatchMemory)


class Watch:
    def __init__(self, scenario: Scenario, saved: bytes | None = None, baseline: bytes | None = None) -> None:
        self._scenario = scenario
        notes, arrays = snapshots.unpack(saved)
        self.memory = _MEMORY.validate_python(notes)
        options, limits = scenario.options, scenario.alerts.limits
        tracked = MAX_OPTIONS * bool(options.group) if isinstance(options, EventOptions) else len(options or ())
        channels = Channels(tracked, {signal: getattr(limits, signal) for signal in RATES})
        recent = Rows.empty(len(channels)).arrays()
        recent |= {name: arrays[name] for name in recent if name in arrays}
        for name in ("count", "total"):  # the config may now have more options, or fewer
            recent[name] = resized(recent[name], (len(recent[name]), len(channels)))
        tree = Tree(self.memory.places)
        learned = Baseline(tree, channels, snapshots.unpack(baseline)[1])
        budget = scenario.alerts.false_alerts
        self.detector = Detector(tree, channels, learned, budget, self.memory.detector, Rows(**recent))
        self.obsolete = self.detector.drop_lost_channels()
        self.rollout = Rollout(scenario, self.memory.rollout, arrays, self.detector.open_alerts(), self.memory.versions)

    @property
    def now(self) -> int:
        return self.memory.detector.now

    def snapshot(self) -> bytes:
        """Everything but the baseline, which is larger and changes once an hour."""
        self.memory.places, (self.memory.rollout, arrays) = self.detector.tree.places, self.rollout.state()
        return snapshots.pack(_MEMORY.dump_python(self.memory, mode="json"), arrays | self.detector.recent.arrays())

    def baseline_snapshot(self) -> bytes:
        notes = {"places": self.detector.tree.places, "options": self.memory.detector.options}
        return snapshots.pack(notes, self.detector.baseline.history.arrays())

    def seed(self, name: str, baseline: bytes) -> None:
        notes, arrays = snapshots.unpack(baseline)
        self.detector.adopt(notes["places"], notes["options"], arrays)
        self.memory.seed = name

    def steering(self) -> Steering:
        modes, toggle = self.rollout.modes, self.memory.toggle or self._scenario.rollout.toggle
        cities = {city: mode for city, mode in modes.stored.items() if city is not None}
        high = [(alert.city, alert.segment) for alert in self.detector.open_alerts() if alert.signal == Signal.ENTROPY]
        return Steering(self.memory.revision, modes.of(None), cities, toggle, high, bool(modes.stored))

    def advance(self, windows: pa.Table, now_us: int) -> dict[str, pa.Table]:
        """Takes whole minutes, later than any before. Returns rows for the store, by kind."""
        detector, rollout, before = self.detector, self.rollout, self.now
        rows = to_rows(windows, detector.tree, self.memory.detector.options, detector.channels, self._scenario.timezone)
        expected: list[Expectation] = []
        alerts = list(detector.advance(rows, expected))
        news: defaultdict[int, list[Alert]] = defaultdict(list)
        for alert in alerts:
            news[alert.changed_at].append(alert)
        versions = self._new_versions(windows)

        def every(minutes: int) -> set[int]:
            return set((rows.minute[np.diff(rows.minute // minutes, prepend=(before - 1) // minutes) > 0] + 1).tolist())

        promotions, reviews = (
            every(_PROMOTION_MINUTES) if self._scenario.rollout.auto_promote else set(),
            every(_REVIEW_MINUTES),
        )

        city = rollout.numbers([city for city, _ in detector.tree.places])[rows.node]
        rates = [each[:, k] for k in LEARNED[1:] for each in (rows.count, rows.total)]
        counts = np.column_stack([*rates, rows.extra[:, UNKNOWNS]])
        changes: list[Change] = []
        counted, limits = 0, self._scenario.alerts.limits
        for minute in sorted({*news, *versions, *promotions, *reviews, self.now}):
            upto = int(np.searchsorted(rows.minute, minute))
            rollout.count(rows.minute[counted:upto], city[counted:upto], counts[counted:upto])
            counted = upto
            for alert in news[minute]:
                rollout.note(alert)
            if minute in versions:
                rollout.restart(None, minute)
            changes += rollout.enforce(minute)
            if minute in reviews:
                changes += rollout.enforce_limits(
                    rollout.standing(minute), limits, "decisions", minute * MINUTE, minute
                )
            if minute in promotions:
                changes += rollout.promote_by_itself(minute)
        return self.record(alerts, changes, now_us) | {"bands": band_rows(expected, detector.tree.places)}

    def guard(self, at: int) -> list[Change]:
        """What must be lowered between windows, at this time of the clock in epoch milliseconds."""
        strays, limits = self.memory.strays.due(at // MINUTE), self._scenario.alerts.limits
        changes = self.rollout.enforce_limits(strays, limits, "late or future decisions", at, self.now)
        # The config may have been given a higher mode while an alert was open.
        return changes + self.rollout.enforce(self.now)

    def record(self, alerts: list[Alert], changes: list[Change], now_us: int) -> dict[str, pa.Table]:
        first = max(self.memory.revision + 1, now_us)
        self.memory.revision = first + len(changes)
        rows = {"alerts": alert_rows(alerts)} if alerts else {}
        return rows | ({"mode_changes": change_rows(changes, first)} if changes else {})

    def _new_versions(self, windows: pa.Table) -> set[int]:
        """The ends of the windows in which another agent version appears."""
        # A call that failed stated no version.
        if not len(windows := windows.filter(windows["evaluated"].to_numpy() > windows["agent_errors"].to_numpy())):
            return set()
        minute, (version, names) = milliseconds(windows["minute"]) // MINUTE, codes(windows["agent_version"])
        seen, appears = self.memory.versions, set()
        if len(names) == 1 and seen.keys() <= set(names):
            seen[names[0]] = int(minute.max())
            return set()
        for pair in np.unique(minute * len(names) + version).tolist():
            now, name = pair // len(names), names[pair % len(names)]
            if seen and name not in seen:
                appears.add(now + 1)
            seen[name] = now
            for old in [old for old, last in seen.items() if last < now - _VERSION_MINUTES] or list(seen)[:-100]:
                del seen[old]
        return appears
