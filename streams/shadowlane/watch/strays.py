"""Late and future decisions belong to no window that the detector sees, yet their choices may be executed."""

from dataclasses import dataclass, field

import pyarrow as pa

from shadowlane.baselines.tree import MAX_NODES
from shadowlane.rollout.evidence import COUNTS, Figures

_FADING = 0.95


@dataclass(slots=True)
class Strays:
    """Their counts by city, over about the last twenty minutes of the clock."""

    minute: int = 0
    counts: dict[str, list[float]] = field(default_factory=dict)

    def add(self, windows: pa.Table) -> None:
        for row in windows.select(["city", *COUNTS]).to_pylist():
            if row["city"] in self.counts or len(self.counts) < MAX_NODES:
                before = self.counts.get(row["city"], [0.0] * len(COUNTS))
                self.counts[row["city"]] = [count + row[name] for count, name in zip(before, COUNTS, strict=True)]

    def forget(self, city: str | None) -> None:
        self.counts = {name: counts for name, counts in self.counts.items() if city not in (None, name)}

    def due(self, minute: int) -> dict[str, Figures]:
        """Each city's figures, once a minute."""
        if minute <= self.minute:
            return {}
        figures = {city: Figures.of(0, counts) for city, counts in self.counts.items()}
        self.minute = minute
        self.counts = {city: [n * _FADING for n in counts] for city, counts in self.counts.items() if max(counts) >= 1}
        return figures
