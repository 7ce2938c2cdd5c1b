"""Nodes to Python bytecode.

The source is put together from the templates below and nothing else. A user's names and constants enter it only as
the `repr` of a string or a number, and it has no loop, no power and no builtins, so it ends in bounded time.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import Any

from shadowlane.expressions import values
from shadowlane.expressions.nodes import (
    ARITHMETIC,
    COMPARISONS,
    Constant,
    Kind,
    Name,
    Node,
    Operation,
    common_kind,
)

Condition = Callable[[Callable[[str], Any], int], bool | None]
"""Takes a function that reads a path, and the local time in epoch seconds. None is unknown."""

_HELPERS = (type, str, bool, list, dict, abs, min, max, len)
_HELPERS_OF_OURS = (values.as_time, values.as_date, values.calendar, values.compare, values.member, values.rounded)
IS_KIND = {Kind.NUMBER: "in NUMBERS", Kind.TEXT: "is str", Kind.FLAG: "is bool", Kind.LIST: "is list"}
_CONVERSIONS = {Kind.TIME: "as_time", Kind.DATE: "as_date"}
_LOCAL = {
    "local.time": "(now % 86400)",
    "local.hour": "(now % 86400 // 3600)",
    "local.date": "(now // 86400)",
    "local.weekday": "((now // 86400 + 3) % 7 + 1)",
    "local.day": "calendar(now // 86400).day",
    "local.month": "calendar(now // 86400).month",
}
_CALLS = {"floor()": f"(({{}} + {values.SLACK}) // 1.0)", "ceil()": f"(0.0 - ({values.SLACK} - {{}}) // 1.0)"}
_CALLS["round()"] = "rounded({})"
_CALLS |= {f"{name}()": f"{name}({{}})" for name in ("abs", "min", "max")}
_NEARLY = {
    "==": "abs({}) <= {}",
    "!=": "abs({}) > {}",
    "<": "{} < -{}",
    "<=": "{} <= {}",
    ">": "{} > {}",
    ">=": "{} >= -{}",
}


def compile_condition(node: Node, functions: Mapping[str, Callable[..., Any]] | None = None) -> Condition:
    program = Program(functions)
    condition: Condition = program.function("read, now", [f"return {program.value(node, Kind.FLAG)}"])
    return condition


class Program:
    """One function's source. Each method gives an expression whose value is of the kind asked for, or None."""

    def __init__(self, functions: Mapping[str, Callable[..., Any]] | None = None) -> None:
        self._functions, self._numbers = functions or {}, count()
        self._namespace: dict[str, Any] = {each.__name__: each for each in (*_HELPERS, *_HELPERS_OF_OURS)}
        self._namespace |= {"NUMBERS": (int, float), "__builtins__": {}}
        self._certain = {*_LOCAL.values()}

    def function(self, parameters: str, body: Sequence[str]) -> Any:
        source = "\n ".join([f"def compiled({parameters}):", *body])
        exec(compile(source, "<contract>", "exec"), self._namespace)
        return self._namespace["compiled"]

    def variable(self) -> str:
        return f"v{next(self._numbers)}"

    def share(self, value: Any) -> str:
        """A name by which the code reaches one of our own objects."""
        self._namespace[name := self.variable()] = value
        return name

    def certain(self, code: str) -> str:
        """Notes that the code never gives None, so that nothing need test it for that."""
        self._certain.add(code)
        return code

    def is_certain(self, code: str) -> bool:
        return code in self._certain

    def read(self, path: str, kind: Kind) -> str:
        return self.cast(f"read({path!r})", kind)

    def is_computed(self, node: Node) -> bool:
        return isinstance(node, Operation)

    def undecided(self, node: Node) -> list[str]:
        """Tests for a value within the node that is unknown, but not known to be absent."""
        return []

    def cast(self, code: str, kind: Kind) -> str:
        if kind in _CONVERSIONS:
            return f"{_CONVERSIONS[kind]}({code})"
        if kind == Kind.ANY:
            return code
        name, binding = self._bound(code)
        return f"({name} if type({binding}) {IS_KIND[kind]} else None)"

    def value(self, node: Node, kind: Kind) -> str:
        if isinstance(node, Constant):
            return self.certain(f"({_constant(node)!r})")
        if isinstance(node, Name):
            return _LOCAL.get(node.path) or self.read(node.path, kind)
        code = self._operation(node)
        return self.cast(code, kind) if node.kind == Kind.ANY else code

    def _operation(self, node: Operation) -> str:
        op, args, unknown = node.op, node.args, list[str]()
        if op in ("and", "or"):
            return self._logic(op, [self.value(arg, Kind.FLAG) for arg in args])
        if op == "list":
            return self.share([_constant(arg) for arg in args if isinstance(arg, Constant)])
        if op == "coalesce()":
            name = self.variable()
            found = " or ".join(f"({name} := {self.value(arg, Kind.ANY)}) is not None" for arg in args)
            return _unless(self.undecided(node), f"{name} if {found} else None")
        if op in COMPARISONS and Kind.NULL in (args[0].kind, args[1].kind):
            tested = args[args[0].kind == Kind.NULL]
            # Bound to a name, because Python warns of `is` after what it can fold into a literal.
            absent = f"{self._bound(self.value(tested, Kind.ANY))[1]} is None"
            return self._test(self.undecided(tested), absent if op == "==" else f"not {absent}")
        if op == "not":
            return self._not(self.value(args[0], Kind.FLAG))
        if op == "between":
            return self._between(*args)

        if op in COMPARISONS:
            kind = common_kind(*args)
            a, b = (self._known(arg, kind, unknown) for arg in args)
            computed = any(map(self.is_computed, args))
            if kind in (Kind.ANY, Kind.LIST):
                return _unless(unknown, f"compare({op!r}, {a}, {b}, {computed})")
            if kind == Kind.NUMBER and computed:
                return self._test(unknown, _NEARLY[op].format(f"{a} - {b}", values.SLACK))
            return self._test(unknown, f"{a} {op} {b}")
        if op == "in":
            return self._member(args[0], args[1])
        if op in (*ARITHMETIC, "negative"):
            name = self.variable()
            code = f"{name} if -1e300 < ({name} := {self._arithmetic(node, unknown)}) < 1e300 else None"
        elif op == "len()":
            name = self._known(args[0], Kind.ANY, unknown)
            code = f"len({name}) if type({name}) in (str, list, dict) else None"
        elif op in _CALLS:
            code = _CALLS[op].format(", ".join([self._known(arg, Kind.NUMBER, unknown) for arg in args]))
        else:
            function = self.share(values.guarded(self._functions[op[:-2]]))
            code = f"{function}({', '.join([self._known(arg, Kind.ANY, unknown) for arg in args])})"
        return _unless(unknown, code)

    def _bound(self, code: str) -> tuple[str, str]:
        """A name for the code's value, and the expression that gives the name that value."""
        name = code if code.isidentifier() else self.variable()
        return name, code if name == code else f"({name} := {code})"

    def _known(self, node: Node, kind: Kind, unknown: list[str]) -> str:
        """The node's value, which may be used once none of the tests in `unknown` has held."""
        code = self.value(node, kind)
        if code in self._certain:
            return code
        name, binding = self._bound(code)
        unknown.append(f"{binding} is None")
        return name

    def _test(self, unknown: list[str], code: str) -> str:
        return _unless(unknown, code) if unknown else self.certain(f"({code})")

    def _not(self, code: str) -> str:
        if code in self._certain:
            return self.certain(f"(not {code})")
        name, binding = self._bound(code)
        return f"(None if {binding} is None else not {name})"

    def _logic(self, op: str, codes: list[str]) -> str:
        if self._certain.issuperset(codes):
            return self.certain(f"({f' {op} '.join(codes)})")
        names, bindings = zip(*map(self._bound, codes), strict=True)
        if op == "and":
            return f"(False if {' is False or '.join(bindings)} is False else {' and '.join(names)})"
        return f"(True if {' or '.join(bindings)} else None if {' is None or '.join(names)} is None else False)"

    def _between(self, node: Node, low: Node, high: Node) -> str:
        kind, unknown = common_kind(node, low, high), list[str]()
        value = self._known(node, kind, unknown)
        if kind == Kind.TIME:
            start, end = (self._known(each, kind, unknown) for each in (low, high))
            if not (isinstance(high, Constant) and len(str(high.value)) > len("00:00")):
                end = f"({end} + 59 * ({end} % 60 == 0))"  # the whole last minute
            return self._test(unknown, f"({value} - {start}) % 86400 <= ({end} - {start}) % 86400")
        start, end = self.value(low, kind), self.value(high, kind)
        computed = any(map(self.is_computed, (node, low, high)))
        if isinstance(low, Constant) and isinstance(high, Constant) and not computed:
            return self._test(unknown, f"{start} <= {value} <= {end}")
        return _unless(
            unknown,
            self._logic(
                "and", [f"compare('<=', {start}, {value}, {computed})", f"compare('<=', {value}, {end}, {computed})"]
            ),
        )

    def _member(self, item: Node, listed: Node) -> str:
        unknown = list[str]()
        if isinstance(listed, Operation) and listed.op == "list" and len({a.kind for a in listed.args}) == 1:
            items = frozenset(_constant(each) for each in listed.args if isinstance(each, Constant))
            return self._test(unknown, f"{self._known(item, listed.args[0].kind, unknown)} in {self.share(items)}")
        arguments = self._known(item, item.kind, unknown), self.value(listed, Kind.LIST), _CONVERSIONS.get(item.kind)
        return _unless(unknown, "member({}, {}, {})".format(*arguments))

    def _arithmetic(self, node: Node, unknown: list[str]) -> str:
        if not isinstance(node, Operation) or node.op not in (*ARITHMETIC, "negative"):
            return self._known(node, Kind.NUMBER, unknown)
        a, *rest = [self._arithmetic(arg, unknown) for arg in node.args]
        if not rest:
            return f"(-{a})"
        if node.op == "/":
            rest[0], binding = self._bound(rest[0])
            unknown.append(f"not {binding}")
        # A product is a float, or repeated squaring could build an integer without end.
        if node.op == "*" and isinstance(factor := node.args[1], Constant):
            return f"({a} * {float(_constant(factor))!r})"
        return f"(1.0 * {a} * {rest[0]})" if node.op == "*" else f"({a} {node.op} {rest[0]})"


def _unless(unknown: list[str], code: str) -> str:
    return f"(None if {' or '.join(unknown)} else {code})" if unknown else f"({code})"


def _constant(node: Constant) -> Any:
    convert = {Kind.TIME: values.as_time, Kind.DATE: values.as_date}.get(node.kind)
    return convert(node.value) if convert else node.value
