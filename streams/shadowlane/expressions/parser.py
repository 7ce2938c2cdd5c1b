"""Text to nodes, with each operand's kind checked."""

import re
from dataclasses import replace
from datetime import date, time
from functools import cache
from importlib.resources import files
from typing import Any

import orjson
from lark import Lark, Token, Transformer, UnexpectedInput, v_args

from shadowlane.expressions.hints import KEYWORDS, explain
from shadowlane.expressions.nodes import (
    LOCAL,
    MAX_DEPTH,
    Constant,
    Kind,
    MistakeError,
    Name,
    Node,
    Operation,
    Position,
    common_kind,
    walk,
)

MAX_CHARACTERS = 64_000
_MANY = 100
FUNCTIONS = {"abs": (1, 1), "min": (2, _MANY), "max": (2, _MANY), "round": (1, 2), "floor": (1, 1), "ceil": (1, 1)}
FUNCTIONS |= {"len": (1, 1), "coalesce": (2, _MANY)}
"""The fewest and the most arguments of each."""


def parse_expression(text: str, registered: bool = False) -> Node:
    """A condition. With `registered`, it may call functions that are not built in."""
    node: Node = parse(text, "expression", Builder)
    if not registered:
        refuse_foreign_calls(node)
    return node


def parse(text: str, start: str, builder: type["Builder"]) -> Any:
    if len(text) > MAX_CHARACTERS:
        raise MistakeError((1, 1), f"the text is over the limit of {MAX_CHARACTERS:,} characters")
    parser = _parser(start, builder)
    try:
        return parser.parse(text)
    except UnexpectedInput as error:
        raise explain(error, text, parser) from None


@cache
def _parser(start: str, builder: type["Builder"]) -> Lark:
    grammar = files(__package__).joinpath("grammar.lark").read_text(encoding="utf-8")
    return Lark(grammar, start=start, parser="lalr", transformer=builder())


def foreign_calls(node: Node) -> list[Operation]:
    calls = (each for each in walk(node) if isinstance(each, Operation) and each.op.endswith("()"))
    return [call for call in calls if call.op[:-2] not in FUNCTIONS]


def refuse_foreign_calls(node: Node) -> None:
    for call in foreign_calls(node):
        raise MistakeError(call.at, f"there is no function {call.op[:-2]}; there are {', '.join(FUNCTIONS)}")


def position(token: Token) -> Position:
    return token.line or 1, token.column or 1


def refuse_keyword(token: Token) -> Token:
    """Where no keyword may stand, the lexer reads one as a name."""
    if token in KEYWORDS or token.upper() in ("AND", "OR", "IN", "BETWEEN"):
        raise MistakeError(position(token), f"unexpected {token}; something is missing before it")
    return token


def expect(node: Node, kind: Kind) -> Node:
    """The node as this kind. Quoted text may stand for a time or a date."""
    if isinstance(node, Constant) and node.kind == Kind.TEXT and kind in (Kind.TIME, Kind.DATE):
        return _moment(str(node.value), kind, node.at)
    if node.kind == Kind.NULL:
        raise MistakeError(node.at, "null can only be tested for, with == null or != null")
    if Kind.ANY not in (node.kind, kind) and node.kind != kind:
        hint = {
            Kind.TIME: ", such as 22:00",
            Kind.DATE: ", such as 2027-01-31",
            Kind.FLAG: "; compare it with something",
        }
        raise MistakeError(node.at, f"this is {node.kind}, where {kind} is needed{hint.get(kind, '')}")
    return node


@v_args(inline=True)
class Builder(Transformer[Token, Any]):
    def expression(self, node: Node) -> Node:
        return expect(node, Kind.FLAG)

    def either(self, *parts: Any) -> Node:
        return _operation("or", [expect(part, Kind.FLAG) for part in parts[::2]], Kind.FLAG)

    def both(self, *parts: Any) -> Node:
        return _operation("and", [expect(part, Kind.FLAG) for part in parts[::2]], Kind.FLAG)

    def negation(self, word: Token | None, node: Node) -> Node:
        return _operation("not", [expect(node, Kind.FLAG)], Kind.FLAG) if word else node

    def comparison(self, left: Node, op: Token, right: Node) -> Node:
        if op in ("==", "!=") and (left.kind == Kind.NULL) != (right.kind == Kind.NULL):
            return _operation(str(op), [left, right], Kind.FLAG)
        return _operation(str(op), _alike([left, right], ordered=op not in ("==", "!=")), Kind.FLAG)

    def member(self, item: Node, negated: Token | None, _: Token, listed: Node) -> Node:
        if listed.kind not in (Kind.LIST, Kind.ANY):
            raise MistakeError(listed.at, 'IN needs a list in square brackets, such as ["a", "b"]')
        if isinstance(listed, Operation) and listed.op == "list":
            kinds = {each.kind for each in listed.args}
            if item.kind != Kind.ANY or kinds & {Kind.TIME, Kind.DATE}:  # a field may be sought among several kinds
                item, *items = _alike([item, *listed.args], ordered=False)
                listed = replace(listed, args=tuple(items))
        return self.negation(negated, _operation("in", [expect(item, Kind.ANY), listed], Kind.FLAG))

    def between(self, value: Node, negated: Token | None, _: Token, low: Node, __: Token, high: Node) -> Node:
        return self.negation(negated, _operation("between", _alike([value, low, high], ordered=True), Kind.FLAG))

    def arithmetic(self, left: Node, op: Token, right: Node) -> Node:
        return _operation(str(op), [expect(left, Kind.NUMBER), expect(right, Kind.NUMBER)], Kind.NUMBER)

    def signed(self, minus: Token, node: Node) -> Node:
        if isinstance(node, Constant) and node.kind == Kind.NUMBER and isinstance(node.value, int | float):
            return Constant(-node.value, Kind.NUMBER, position(minus))
        return _operation("negative", [expect(node, Kind.NUMBER)], Kind.NUMBER, position(minus))

    def name(self, token: Token) -> Name:
        path = refuse_keyword(token).replace("`", "")
        if path.startswith("local.") and path not in LOCAL:
            raise MistakeError(position(token), f"there is no {path}; there are {', '.join(LOCAL)}")
        if len(path) > 256 or path.count(".") > 16 or not all(path.split(".")) or not path.isprintable():
            raise MistakeError(position(token), "a name has up to 256 printable characters, in up to 17 parts")
        return Name(path, position(token))

    def call(self, name: Token, *args: Node) -> Node:
        fewest, most = FUNCTIONS.get(name, (0, _MANY))
        if not fewest <= len(args) <= most:
            wanted = f"{fewest} to {most} arguments" if most > 1 else "1 argument"
            raise MistakeError(position(name), f"{name} takes {wanted}, not {len(args)}")
        numeric = name in FUNCTIONS and name not in ("len", "coalesce")
        checked = [expect(arg, Kind.NUMBER) if numeric else storable(arg) for arg in args]
        return _operation(f"{name}()", checked, Kind.NUMBER if numeric or name == "len" else Kind.ANY, position(name))

    def listed(self, bracket: Token, *items: Node) -> Node:
        for item in items:
            if not isinstance(item, Constant):
                raise MistakeError(item.at, 'a list holds only constants; put text in quotes, as in ["a", "b"]')
        return _operation("list", [expect(item, Kind.ANY) for item in items], Kind.LIST, position(bracket))

    def constant(self, token: Token) -> Constant:
        at = position(token)
        match token.type:
            case "NUMBER":
                if not float(token) < 1e300:
                    raise MistakeError(at, "this number is too large")
                return Constant(
                    int(token) if token.isdecimal() and float(token) < 2**63 else float(token), Kind.NUMBER, at
                )
            case "TEXT":
                try:
                    return Constant(orjson.loads(str(token)) if token[0] == '"' else token[1:-1], Kind.TEXT, at)
                except orjson.JSONDecodeError:
                    raise MistakeError(at, "this text has a bad escape; write a backslash as \\\\") from None
            case "TIME" | "DATE":
                return _moment(token, Kind[token.type], at)
            case "NULL":
                return Constant(None, Kind.NULL, at)
        return Constant(token.type == "TRUE", Kind.FLAG, at)


def storable(node: Node) -> Node:
    """One whose value has a JSON form."""
    for each in node.args if isinstance(node, Operation) and node.op == "list" else [node]:
        if each.kind in (Kind.TIME, Kind.DATE):
            raise MistakeError(each.at, f"{each.kind} can only be compared")
    return expect(node, Kind.ANY)


def _operation(op: str, args: list[Node], kind: Kind, at: Position | None = None) -> Operation:
    depth = 1 + max((arg.depth for arg in args if isinstance(arg, Operation)), default=0)
    at = at or args[0].at
    if depth > MAX_DEPTH:
        raise MistakeError(at, f"this nests deeper than the limit of {MAX_DEPTH} levels; split it up")
    return Operation(op, tuple(args), kind, at, depth)


def _alike(nodes: list[Node], ordered: bool) -> list[Node]:
    kind = common_kind(*(node for node in nodes if node.kind in (Kind.TIME, Kind.DATE)), *nodes)
    checked = [storable(expect(node, kind)) if kind == Kind.LIST else expect(node, kind) for node in nodes]
    if ordered and kind in (Kind.FLAG, Kind.LIST):
        raise MistakeError(nodes[0].at, f"{kind} has no order; use == or !=")
    return checked


def _moment(text: str, kind: Kind, at: Position) -> Constant:
    padded = re.sub(r"\b(\d)\b", r"0\1", text)
    try:
        if kind == Kind.DATE:
            return Constant(date.fromisoformat(padded).isoformat(), kind, at)
        return Constant(time.fromisoformat(padded).isoformat()[: 8 if padded.count(":") > 1 else 5], kind, at)
    except ValueError:
        example = "2027-01-31" if kind == Kind.DATE else "05:59; the day ends at 23:59"
        raise MistakeError(at, f"{text} is not {kind}; write one such as {example}") from None
