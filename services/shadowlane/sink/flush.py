"""Writes to the store, however long it is down."""

from shadowlane.runtime import metrics
from shadowlane.runtime.process import blocking, now_us
from shadowlane.store.writer import Writer
from shadowlane.transport.patience import patiently


async def flush(writer: Writer) -> None:
    pending = writer.pending()
    await patiently(blocking, lambda: writer.flush(now_us()))
    for kind, rows in pending.items():
        metrics.STORED.labels(kind).inc(rows)
