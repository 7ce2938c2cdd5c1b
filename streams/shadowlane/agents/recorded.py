"""An agent that has already answered: the event holds what it said."""

from collections.abc import Mapping, Sequence

from shadowlane.agents.protocol import ErrorKind, Failure, Replies
from shadowlane.intake.paths import Event, column


class RecordedAgent:
    def __init__(self, path: str) -> None:
        self._path = path

    async def ask(self, events: Sequence[Event], traceparents: Mapping[int, str]) -> Replies:
        missing = Failure(ErrorKind.MALFORMED, f"the event has no answer at {self._path}")
        # A bare value, such as a CSV cell, is the choice itself.
        answers = [
            answer if type(answer) is dict else missing if answer is None else {"choice": answer}
            for answer in column(events, [self._path])
        ]
        return Replies(answers, None)

    def saturated(self) -> bool:
        return False

    async def close(self) -> None:
        """Nothing is held open."""
