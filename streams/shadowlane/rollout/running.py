"""Which versions of the agent are running, judged from the order and the time of their answers."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

MAX_VERSIONS = 8
_GAPS = 3
_FADING = 0.99

Turns = list[tuple[str, int]]
"""Versions in the order that they answered, each with how many answers it gave in a row."""


def turns_of(versions: Iterable[str]) -> Turns:
    return [(version, len(list(answers))) for version, answers in groupby(versions)]


@dataclass(slots=True)
class _Activity:
    last_answer: int = 0
    """How many answers all versions had given after its last one."""
    longest_gap: float = 0.0
    """The most answers that others have lately given between its own, twice in a row. One long absence is no habit."""
    last_gap: float = 0.0
    seconds: float = float("-inf")


class RunningVersions:
    """A version has stopped when it has been silent for a while, and others have answered far more than is usual.

    So a canary with a small share keeps running in thin traffic, and a version that was replaced stops soon.
    """

    def __init__(self, patience_seconds: float, versions: Iterable[str] = ()) -> None:
        self._patience = patience_seconds
        self._activity = {version: _Activity() for version in versions}
        self._answers = 0
        self.now = 0.0
        """In seconds, on any clock that does not go back. The owner sets it."""

    def note(self, turns: Turns) -> None:
        for version, answers in turns:
            activity = self._activity.pop(version, None) or _Activity(self._answers)
            gap = self._answers - activity.last_answer
            self._answers += answers
            activity.longest_gap = max(activity.longest_gap, min(gap, activity.last_gap)) * _FADING**answers
            activity.last_gap = (gap or activity.last_gap) * _FADING**answers
            activity.last_answer, activity.seconds = self._answers, self.now
            self._activity[version] = activity
            if len(self._activity) > MAX_VERSIONS:
                del self._activity[next(iter(self._activity))]

    def names(self) -> list[str]:
        """The one that answered last comes last."""
        return [
            version
            for version, activity in self._activity.items()
            if self._answers - activity.last_answer <= _GAPS * activity.longest_gap
            or self.now - activity.seconds <= self._patience
        ]
