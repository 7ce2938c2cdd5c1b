"""What every kind of agent gives back."""

import inspect
import reprlib
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum
from itertools import chain
from typing import Any, Protocol

import orjson

from shadowlane.intake.paths import Event

MAX_ANSWER_BYTES = 1 << 20
MAX_QUOTED = 8 << 10
"""How much of an agent's text a failure holds. It is far more than is shown, so this cut is not what a reader sees."""
_SHOWN = 500
_LENIENT = orjson.OPT_NON_STR_KEYS | orjson.OPT_SERIALIZE_NUMPY


class ErrorKind(StrEnum):
    TIMEOUT = "timeout"
    CRASH = "crash"
    UNREACHABLE = "unreachable"
    HTTP_STATUS = "http_status"
    MALFORMED = "malformed"
    ILLEGAL_CHOICE = "illegal_choice"
    BUDGET = "budget"


@dataclass(frozen=True, slots=True)
class Failure:
    """Why an agent gave no usable answer.

    Whatever came from the agent or the event goes in `quoted`, and is not shortened by the caller: a masked value that
    was cut in two could no longer be recognised.
    """

    kind: ErrorKind
    before: str
    quoted: str = ""
    after: str = ""

    @property
    def detail(self) -> str:
        """The message, with nothing masked."""
        return self.worded(str)

    def worded(self, scrub: Callable[[str], str]) -> str:
        """The message. Its quoted part is scrubbed first, and shortened only then."""
        quoted = self.quoted and scrub(self.quoted)
        return f"{self.before}{quoted[:_SHOWN]}{'…' * (len(quoted) > _SHOWN)}{self.after}"

    @classmethod
    def timeout(cls, seconds: float) -> "Failure":
        return cls(ErrorKind.TIMEOUT, f"no answer within {seconds:g} s")

    @classmethod
    def crash(cls, error: BaseException) -> "Failure":
        frame = traceback.extract_tb(error.__traceback__)[-1]
        # A SyntaxError's source comes before the message, indented, and any notes come after it.
        summary = next(line for line in traceback.format_exception_only(error) if line[0] != " ").strip()
        place = f" ({frame.filename.rpartition('/')[2]}:{frame.lineno})"
        return cls(ErrorKind.CRASH, "", summary[:MAX_QUOTED], place)


_REPR = reprlib.Repr()
_REPR.maxstring, _REPR.maxlist, _REPR.maxdict = 2 * MAX_QUOTED, 100, 100


def quote(value: Any) -> str:
    """A JSON value of any size and depth, for `Failure.quoted`."""
    return _REPR.repr(value)[:MAX_QUOTED]


OVERSIZED_ANSWER = Failure(ErrorKind.MALFORMED, "the answer is over the limit of 1 MiB")


@dataclass(frozen=True, slots=True)
class Questions:
    handfuls: Iterator[list[Event]]
    """Drawing these does the intake's work, so an agent draws each batch whole, in the order that it was asked."""
    at_most: int
    traceparents: Mapping[int, str]
    """By index, for the events drawn so far."""

    def events(self) -> list[Event]:
        return list(chain.from_iterable(self.handfuls))


@dataclass(frozen=True, slots=True)
class Replies:
    answers: list[Any]
    """For each event, a JSON value that is ours alone, or a Failure."""
    seconds: Sequence[float] | None
    """How long each call took; None when there was no call."""


class Agent(Protocol):
    async def ask(self, questions: Questions) -> Replies: ...

    def saturated(self) -> bool:
        """Whether enough calls are already waiting for a slot."""

    async def close(self) -> None: ...


def snapshot(answer: Any) -> str | Failure:
    """A Python agent's answer as JSON text, which the agent can no longer change."""
    try:
        text = orjson.dumps(answer)
    except orjson.JSONEncodeError:
        try:
            text = orjson.dumps(answer, _plain_value, _LENIENT)
        except orjson.JSONEncodeError as error:
            if inspect.iscoroutine(answer):
                answer.close()
                return Failure(ErrorKind.MALFORMED, "the function returned a coroutine; declare it `async def`")
            return Failure(ErrorKind.MALFORMED, "the answer is not JSON: ", str(error))
    return text.decode() if len(text) <= MAX_ANSWER_BYTES else OVERSIZED_ANSWER


def restore(snapshots: Iterable[str | Failure]) -> list[Any]:
    """Left until the batch is done: objects made between the calls would fragment the memory that events reuse."""
    return [orjson.loads(each) if type(each) is str else each for each in snapshots]


def _plain_value(value: Any) -> Any:
    if isinstance(value, Decimal):
        return float(value)
    return dict(value) if isinstance(value, Mapping) else value.model_dump(mode="json")  # or a pydantic model
