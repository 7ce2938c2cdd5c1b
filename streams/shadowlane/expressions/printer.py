"""Nodes back to text that parses to the same nodes."""

import re
from collections.abc import Callable

import orjson

from shadowlane.expressions.nodes import COMPARISONS, Constant, Kind, Name, Node, Operation

_BINDING = {"or": 1, "and": 2, "not": 3, "+": 5, "-": 5, "*": 6, "/": 6, "negative": 7}
_BINDING |= dict.fromkeys([*COMPARISONS, "in", "between"], 4)
_KEYWORD = re.compile(r"(?i:or|and|not|in|between|true|false|null)|[A-Z]+")


def spelled(path: str) -> str:
    plain = re.fullmatch(r"[^\W\d]\w*(\.\w+)*", path) and not _KEYWORD.fullmatch(path)
    return path if plain else f"`{path}`"


def as_text(node: Node, name: Callable[[str], str] = spelled, within: int = 0) -> str:
    """`name` writes each path. `within` is how tightly the surrounding operator binds."""
    if isinstance(node, Name):
        return name(node.path)
    if isinstance(node, Constant):
        return str(node.value) if node.kind in (Kind.TIME, Kind.DATE) else orjson.dumps(node.value).decode()

    negated = ""
    if node.op == "not" and isinstance(inner := node.args[0], Operation) and inner.op in ("in", "between"):
        node, negated = inner, "NOT "
    binding = _BINDING.get(node.op, 0)
    # Arithmetic groups to the left, so its first operand may bind as loosely as itself.
    args = [as_text(arg, name, binding - (i == 0 and binding in (3, 5, 6))) for i, arg in enumerate(node.args)]
    match node.op:
        case "list":
            return f"[{', '.join(args)}]"
        case "not":
            text = f"NOT {args[0]}"
        case "negative":
            text = f"-{args[0]}"
        case "between":
            text = f"{args[0]} {negated}BETWEEN {args[1]} AND {args[2]}"
        case op if binding:
            text = f" {negated}{op.upper()} ".join(args)
        case function:
            return f"{function[:-2]}({', '.join(args)})"
    return f"({text})" if binding <= within else text
