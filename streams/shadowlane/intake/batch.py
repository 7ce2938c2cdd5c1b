"""The unit of work: events as they arrived, not yet decoded."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

MAX_EVENT_BYTES = 1 << 20
MAX_DEPTH = 64
BATCH_EVENTS = 6000
FEW_EVENTS = 24
"""Up to this many, plain Python is quicker than a call into NumPy or Arrow."""
BATCH_BYTES = 4 << 20
TRACEPARENT = re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")


class Cause(StrEnum):
    """Why an event was dead-lettered."""

    TOO_LARGE = "too_large"
    TOO_DEEP = "too_deep"
    NOT_UTF8 = "not_utf8"
    BAD_JSON = "bad_json"
    BAD_ROW = "bad_row"
    MISSING_FIELD = "missing_field"
    BAD_FIELD = "bad_field"
    BAD_TIME = "bad_time"


@dataclass(frozen=True, slots=True)
class Rejection:
    cause: Cause
    detail: str
    quoted: str = ""
    """The part of the detail that is the event's own text."""

    def worded(self, instead: str | None) -> str:
        return self.detail.replace(self.quoted, instead, 1) if instead and self.quoted else self.detail


OVERSIZED = Rejection(Cause.TOO_LARGE, "the event is over the limit of 1 MiB")
NOT_UTF8 = Rejection(Cause.NOT_UTF8, "not UTF-8 text; save it as UTF-8")


@dataclass(frozen=True, slots=True)
class Batch:
    payloads: Sequence[bytes]
    """One JSON document for each event. They never change, so an audit shows what really came in."""
    sources: Sequence[str]
    """The file, `topic/partition` or request that each came from."""
    offsets: Sequence[int]
    """The line, row or Kafka offset of each."""
    rejected: dict[int, Rejection] = field(default_factory=dict)
    """By index, the events that the reader already found unusable."""
    skipped: Sequence[int] = ()
    """The indices of records that hold no event, such as tombstones."""
    traceparents: dict[int, str] = field(default_factory=dict)
    logged: Sequence[int] | None = None
    """Kafka's timestamp of each."""
    ordinals: tuple[int, int] | None = None
    """For a file: its rank in the replay, and how many events it had before these.

    An event with no id is identified by these rather than by file name and line, so that renaming a file or adding
    blank lines to it changes no decision id.
    """

    def __len__(self) -> int:
        return len(self.payloads)

    @classmethod
    def join(cls, requests: Sequence["Batch"]) -> "Batch":
        """Batches of one event each, as one."""
        columns = ([getattr(each, name)[0] for each in requests] for name in ("payloads", "sources", "offsets"))
        payloads, sources, offsets = columns
        parents = {i: each.traceparents[0] for i, each in enumerate(requests) if each.traceparents}
        return cls(payloads, sources, offsets, traceparents=parents)

    def part(self, start: int, end: int) -> "Batch":
        """Without the traceparents."""
        return Batch(
            self.payloads[start:end],
            self.sources[start:end],
            self.offsets[start:end],
            {i - start: rejection for i, rejection in self.rejected.items() if start <= i < end},
            [i - start for i in self.skipped if start <= i < end],
            ordinals=self.ordinals and (self.ordinals[0], self.ordinals[1] + start),
        )


def trace_parents(header: str | None, events: int) -> dict[int, str]:
    """For events that came in one request."""
    return dict.fromkeys(range(events), header) if header and TRACEPARENT.fullmatch(header) else {}
