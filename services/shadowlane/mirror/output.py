"""What travels to the monitor."""

from collections.abc import Awaitable, Callable, Sequence

from shadowlane.evaluation.chunk import Amendment, Chunk
from shadowlane.watch.requests import Request
from shadowlane.windows.monitor import Mark

Output = Chunk | Amendment | Mark | Request
Outlet = Callable[[str, Sequence[Output]], Awaitable[None]]
"""Takes a scenario's output. Once it returns, that output is safe."""
