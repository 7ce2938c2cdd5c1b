"""Says which version of the agent each call is put down to."""

from collections.abc import Container, Sequence

_RECENT_CALLS = 200


class CallVersions:
    """A call that failed states no version. It is put down to the newest of the versions that have answered lately.

    So while a canary answers beside the incumbent, its crashes do not count against the incumbent.
    """

    def __init__(self, configured: str) -> None:
        self._configured = self._last = configured
        self._calls = 0
        self._answered_at: dict[str, int] = {}
        """By version, in the order that they appeared, the number of the call that it last answered."""

    def of(self, stated: Sequence[str], calls: int, failed: Container[int]) -> list[str]:
        """`stated` has each answer's version, or is empty when no answer has one."""
        if not stated and self._answered_at.keys() <= {self._configured} and self._last == self._configured:
            return [self._configured] * calls
        versions = []
        for row, version in enumerate(stated or [""] * calls):
            self._calls += 1
            if version or row not in failed:
                self._last = version or self._configured
                self._answered_at[self._last] = self._calls
                versions.append(self._last)
            else:
                self._forget()
                versions.append(next(reversed(self._answered_at), self._last))
        self._forget()
        return versions

    def _forget(self) -> None:
        since = self._calls - _RECENT_CALLS
        self._answered_at = {version: call for version, call in self._answered_at.items() if call > since}
