"""Without Kafka: one process counts, checkpoints to a file, and writes to the store."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

import pyarrow as pa

from shadowlane.evaluation.chunk import Chunk
from shadowlane.runtime import metrics
from shadowlane.runtime.process import blocking
from shadowlane.sink.flush import flush
from shadowlane.store.durable import write_durably
from shadowlane.store.writer import Writer
from shadowlane.transport.messages import Message
from shadowlane.windows.monitor import Mark, Monitor


class LocalMonitor:
    """The checkpoint also holds the decisions on their way to the store, so the two agree after any crash."""

    def __init__(self, folder: Path, scenario: str, writer: Writer) -> None:
        self._path = folder / f"{quote(scenario)}.checkpoint"
        self._scenario, self._writer = scenario, writer
        self._monitor = Monitor()
        self._holds_rows = False

    async def recover(self) -> None:
        if self._path.exists():
            checkpoint = Message.unpack(self._path.read_bytes())
            self._monitor = Monitor(checkpoint.notes["progress"], checkpoint.tables["open"])
            self._holds_rows = True
            self._writer.add(self._scenario, checkpoint.tables)
            await flush(self._writer)

    async def outlet(self, scenario: str, output: Sequence[Chunk | Mark]) -> None:
        gathered: dict[str, list[pa.Table]] = {}
        for item in output:
            if isinstance(item, Chunk):
                self._monitor.add(item.positions, item.decisions)
            for kind, table in (item.tables() if isinstance(item, Chunk) else self._monitor.mark(item)).items():
                gathered.setdefault(kind, []).append(table)
        if not gathered and not self._holds_rows:
            return
        # Stored rows leave the checkpoint at the next mark, so that a restart does not store them anew.
        self._holds_rows = bool(gathered)
        rows = {kind: pa.concat_tables(tables).combine_chunks() for kind, tables in gathered.items()}
        progress, open_windows = self._monitor.state()
        checkpoint = Message(scenario, {"open": open_windows, **rows}, {"progress": progress})
        await blocking(write_durably, self._path, checkpoint.pack())
        self._writer.add(scenario, rows)
        await flush(self._writer)
        metrics.WINDOWS.labels(scenario).inc(len(rows.get("windows", ())))
