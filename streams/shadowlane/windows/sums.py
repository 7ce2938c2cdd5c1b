"""Exact sums for each minute, city and segment."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from shadowlane.evaluation.chunk import STAMP, TIME, Fate, build_table

MINUTE = 60_000


class Timing(IntEnum):
    ON_TIME = 0
    LATE = 1
    """Its window had already closed."""
    FUTURE = 2
    """It was dated after it was evaluated, so waiting for its window could take for ever."""


_KEYS = pa.schema({"minute": TIME, "city": pa.string(), "segment": pa.string(), "timing": pa.int8()})
_SUMS = pa.schema(
    {
        "evaluated": pa.int64(),
        "agent_errors": pa.int64(),
        "compared": pa.int64(),
        "diverged": pa.int64(),
        "near_ties": pa.int64(),
        "entropy_count": pa.int64(),
        "entropy_sum": pa.float64(),
        "entropy_squares": pa.float64(),
        "latency_count": pa.int64(),
        "latency_sum_us": pa.int64(),
    }
)
OPEN = pa.schema([*_KEYS, *_SUMS])
WINDOWS = OPEN.append(pa.field("closed_at", STAMP))
TALLIES = pa.schema({"closed_at": STAMP} | {fate.name.lower(): pa.int64() for fate in Fate})

SUMMED_COLUMNS = ("time", "city", "segment", "error", "compared", "diverged", "near_tie", "entropy", "latency_us")
"""What `Windows.add` reads of a decision."""

_UNSUMMED_ROWS = 50_000


def milliseconds(times: pa.ChunkedArray) -> npt.NDArray[np.int64]:
    return np.asarray(times.to_numpy().astype("datetime64[ms]").astype(np.int64))


def tally(fates: Sequence[int], closed_at_us: int) -> pa.Table:
    return build_table(TALLIES, 1, dict(zip(TALLIES.names, [closed_at_us, *fates], strict=True)))


class Windows:
    """The open windows."""

    def __init__(self, rows: pa.Table | None = None) -> None:
        self._summed = OPEN.empty_table() if rows is None else rows
        self._added: list[pa.Table] = []

    def add(self, decisions: pa.Table, timing: npt.NDArray[np.int8] | Timing = Timing.ON_TIME) -> None:
        entropy, latency = decisions["entropy"].fill_null(0.0), decisions["latency_us"]
        counts = {
            "agent_errors": pc.not_equal(decisions["error"], ""),
            "compared": decisions["compared"],
            "diverged": decisions["diverged"],
            "near_ties": decisions["near_tie"],
            "entropy_count": decisions["entropy"].is_valid(),
            "latency_count": latency.is_valid(),
            "latency_sum_us": latency.fill_null(0),
        }
        columns = {name: values.cast(pa.int64()) for name, values in counts.items()} | {
            "minute": milliseconds(decisions["time"]) // MINUTE * MINUTE,
            "city": decisions["city"],
            "segment": decisions["segment"],
            "timing": timing,
            "evaluated": 1,
            "entropy_sum": entropy,
            "entropy_squares": pc.multiply(entropy, entropy),
        }
        self._added.append(build_table(OPEN, len(decisions), columns))
        if sum(map(len, self._added)) > max(_UNSUMMED_ROWS, len(self._summed)):
            self.rows()

    def rows(self) -> pa.Table:
        if self._added:
            groups = pa.concat_tables([self._summed, *self._added]).group_by(_KEYS.names, use_threads=False)
            sums = groups.aggregate([(name, "sum") for name in _SUMS.names])
            columns = [sums[name] for name in _KEYS.names] + [sums[f"{name}_sum"] for name in _SUMS.names]
            self._summed, self._added = pa.Table.from_arrays(columns, schema=OPEN), []
        return self._summed

    def close(self, until: int, closed_at_us: int) -> pa.Table:
        """Takes out the windows that end by `until`, and every row that is not on time."""
        rows = self.rows()
        due = (milliseconds(rows["minute"]) + MINUTE <= until) | (rows["timing"].to_numpy() != Timing.ON_TIME)
        if not due.any():
            return WINDOWS.empty_table()
        closed, self._summed = rows.filter(due), rows.filter(~due)
        return closed.append_column("closed_at", pa.repeat(pa.scalar(closed_at_us, STAMP), len(closed)))
