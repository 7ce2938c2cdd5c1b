"""What the probes report."""

import asyncio
import time

from shadowlane.transport.patience import outages

_STUCK_AFTER = 300.0


class Health:
    def __init__(self) -> None:
        self.started = asyncio.Event()
        self.stopping = asyncio.Event()
        self._beats: dict[str, float] = {}

    def beat(self, loop: str) -> None:
        self._beats[loop] = time.monotonic()

    def stuck(self) -> list[str]:
        """Why a restart would help. Waiting out an outage is not being stuck."""
        silent = [loop for loop, at in self._beats.items() if time.monotonic() - at > _STUCK_AFTER]
        return [] if outages else [f"{loop} has made no progress for {_STUCK_AFTER:g} s" for loop in silent]

    def unready(self) -> list[str]:
        phase = ["stopping"] if self.stopping.is_set() else [] if self.started.is_set() else ["starting"]
        return [*phase, *dict.fromkeys(outages.values()), *self.stuck()]
