"""JSON Lines, from a file or a request body."""

import codecs
from collections.abc import Iterator
from functools import partial
from typing import IO

from shadowlane.intake.batch import MAX_EVENT_BYTES, OVERSIZED, Rejection

Record = tuple[int, bytes, Rejection | None]
"""A line or row number, the event as JSON, and why it is unusable if it is."""


def read_jsonlines(stream: IO[bytes]) -> Iterator[Record]:
    longest = MAX_EVENT_BYTES + len(codecs.BOM_UTF8 + b"\r\n")
    pieces = iter(partial(stream.readline, longest), b"")
    for number, line in enumerate(pieces, 1):
        if len(line) == longest and not line.endswith(b"\n"):
            next((piece for piece in pieces if piece.endswith(b"\n")), None)  # the rest is never held in memory
            yield number, line, OVERSIZED
        # Any line may have a byte-order mark, because files get concatenated.
        elif payload := line.removeprefix(codecs.BOM_UTF8).strip():
            yield number, payload, None
