"""Dotted paths into events, read and removed a batch at a time."""

from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter
from typing import Any

Event = dict[str, Any]
ABSENT: Any = object()


def lookup(value: Any, path: str) -> Any:
    """The value at a path, or ABSENT. A number picks from a list, and a key may itself hold dots."""
    if type(value) is dict and path in value:
        return value[path]
    head, _, rest = path.partition(".")
    if type(value) is list and head.isdecimal() and int(head) < len(value):
        return lookup(value[int(head)], rest) if rest else value[int(head)]
    while type(value) is dict and rest:
        if head in value and (found := lookup(value[head], rest)) is not ABSENT:
            return found
        key, _, rest = rest.partition(".")
        head = f"{head}.{key}"
    return ABSENT


def column(items: Sequence[Any], paths: Sequence[str]) -> list[Any]:
    """For each item, the value at the first of these paths that has one, or None."""
    result: list[Any] | None = None
    for path in paths:
        values = _values(items, path)
        result = values if result is None else [b if a is None else a for a, b in zip(result, values, strict=True)]
        if len(paths) > 1 and None not in result:
            break
    return [None] * len(items) if result is None else result


def _values(items: Sequence[Any], path: str) -> list[Any]:
    values: Iterable[Any] = items
    for key in path.split("."):
        values = map(itemgetter(key), values)
    try:
        return list(values)
    except (KeyError, TypeError):
        return [None if (value := lookup(item, path)) is ABSENT else value for item in items]


def remove(items: Iterable[Any], path: str) -> None:
    """Deletes a path from each item, in every spelling that `lookup` reads, and from each element of a list on it."""
    head, _, rest = path.partition(".")
    objects = list(items)
    if set(map(type, objects)) - {dict}:
        for items_of_list in [item for item in objects if type(item) is list]:
            if not head.isdecimal():
                remove(items_of_list, path)
            elif rest:
                remove(items_of_list[int(head) :][:1], rest)
            elif int(head) < len(items_of_list):
                items_of_list[int(head)] = None
        objects = [item for item in objects if type(item) is dict]
    while rest:
        if children := [item[head] for item in objects if head in item]:
            remove(children, rest)
        key, _, rest = rest.partition(".")
        head = f"{head}.{key}"
    for item in objects:
        item.pop(path, None)


def leaves(event: Event, prefix: str = "") -> Iterator[str]:
    """Every path of an event that does not lead to a further object."""
    for key, value in event.items():
        if type(value) is dict and value:
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key
