"""Says which versions of the agent have a part in an alert. The detector itself sees them all as one."""

from shadowlane.alerts.alert import Alert
from shadowlane.alerts.detector import Detector
from shadowlane.alerts.surprise import FEWEST_DECISIONS, surprise
from shadowlane.baselines.baseline import DECISIONS, EXCESS
from shadowlane.baselines.channels import Floats
from shadowlane.baselines.rows import Rows
from shadowlane.rollout.version import Version

_SPANS = (5, 20, 120)
"""In minutes. The last is how long rows are kept."""
_FEWEST_EXCESS_FAULTS = 8


class Blame:
    """Keeps each version's latest windows. They are not saved: an alert always has its own last window."""

    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self._rows: dict[Version, Rows] = {}

    def add(self, rows: dict[Version, Rows]) -> None:
        for version, new in rows.items():
            self._rows[version] = self._rows[version] + new if version in self._rows else new

    def forget(self, now: int) -> None:
        kept = {version: rows.between(now - _SPANS[-1], now) for version, rows in self._rows.items()}
        self._rows = {version: rows for version, rows in kept.items() if len(rows)}

    def at_opening(self, alert: Alert, now: int) -> list[Version]:
        """The version that is furthest off, and every other that is at least half as far off for each decision."""
        sums = {version: self._sums(version, alert, alert.onset, now) for version in self._rows}
        present = {version: each for version, each in sums.items() if each[DECISIONS] > 0}
        shifts = {version: each[EXCESS] / each[DECISIONS] for version, each in present.items()}
        # One stray decision of a rare version must not set the measure.
        excess = sum(max(each[EXCESS], 0) for each in present.values())
        worst = max((shifts[v] for v, each in present.items() if each[EXCESS] >= excess / len(present)), default=0)
        return [version for version, shift in shifts.items() if worst <= 0 or shift >= worst / 2]

    def later(self, alert: Alert, now: int) -> list[Version]:
        """The versions that have gone wrong too. The detector opens no second alert where one is open."""
        detector, found = self._detector, []
        channel = detector.channels.each[alert.channel]
        needed = detector.thresholds[detector.tree.level(alert.node), alert.channel]
        for version in (version for version in self._rows if alert.id not in version.blamed):
            for span in _SPANS:
                sums = self._sums(version, alert, max(alert.onset, now - span), now)
                least = max(sums[DECISIONS] * channel.least_shift, _FEWEST_EXCESS_FAULTS * channel.rate)
                enough = sums[DECISIONS] >= FEWEST_DECISIONS and sums[EXCESS] > least
                if enough and surprise(sums, detector.channels.rate[alert.channel]) > needed:
                    found.append(version)
                    break
        return found

    def _sums(self, version: Version, alert: Alert, start: int, end: int) -> Floats:
        """With the alert's own direction as positive."""
        rows = self._rows[version].between(start, end)
        under = self._detector.tree.under(alert.node)[rows.node]
        sums: Floats = self._detector.sums(rows[under], alert.node)[alert.channel]
        sums[EXCESS] *= 1 if alert.observed >= alert.expected else -1
        return sums
