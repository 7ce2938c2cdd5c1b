"""The closed set of nodes that an expression is made of."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum

MAX_DEPTH = 32

Position = tuple[int, int]
"""A line and a column, from 1."""


class Kind(StrEnum):
    NUMBER = "a number"
    TEXT = "text"
    FLAG = "true or false"
    TIME = "a time of day"
    DATE = "a date"
    LIST = "a list"
    NULL = "null"
    ANY = "any value"


LOCAL = {"local.time": Kind.TIME, "local.date": Kind.DATE} | {
    f"local.{part}": Kind.NUMBER for part in ("hour", "weekday", "day", "month")
}
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
ARITHMETIC = ("+", "-", "*", "/")


class MistakeError(ValueError):
    """Something wrong at a place in the text."""

    def __init__(self, at: Position, message: str) -> None:
        super().__init__(message)
        self.at = at


@dataclass(frozen=True, slots=True)
class Constant:
    value: str | float | bool | None
    """A time or a date is its ISO text."""
    kind: Kind
    at: Position = field(default=(1, 1), compare=False)


@dataclass(frozen=True, slots=True)
class Name:
    path: str
    at: Position = field(default=(1, 1), compare=False)

    @property
    def kind(self) -> Kind:
        return LOCAL.get(self.path, Kind.ANY)


@dataclass(frozen=True, slots=True)
class Operation:
    """An operator, `list`, or a call. A function's name ends in `()`."""

    op: str
    args: tuple["Node", ...]
    kind: Kind = field(default=Kind.ANY, compare=False)
    at: Position = field(default=(1, 1), compare=False)
    depth: int = field(default=1, compare=False)


Node = Constant | Name | Operation


def walk(node: Node) -> Iterator[Node]:
    yield node
    for arg in node.args if isinstance(node, Operation) else ():
        yield from walk(arg)


def names(*nodes: Node) -> list[str]:
    """The paths that these read, each once."""
    return list(dict.fromkeys(each.path for node in nodes for each in walk(node) if isinstance(each, Name)))


def common_kind(*nodes: Node) -> Kind:
    """What these are compared as."""
    return next((node.kind for node in nodes if node.kind != Kind.ANY), Kind.ANY)
