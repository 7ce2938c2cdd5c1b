"""Turns the parser's complaint into a hint."""

import difflib
import re
import unicodedata

from lark import Lark, UnexpectedInput, UnexpectedToken

from shadowlane.expressions.nodes import MistakeError

_HABITS = {
    "=": "compare with ==; a single = only assigns, after THEN",
    "==": "assign with a single =",
    "&": "write AND",
    "|": "write OR",
    "!": "write NOT, or != to compare",
    "%": "write a percentage as a fraction, such as 0.3",
    "*": "there are only +, -, * and /",
    ";": "separate statements with a new line or a comma",
    ":": "put a name with odd characters in backticks, as in `case:id`",
    '"': "this quote is never closed",
    "'": "this quote is never closed",
    "IS": "write == null or != null",
}
_WORDS = {"NAME": "a name", "LABEL": "a name", "DATE": "a date", "COMPARISON": "an operator", "$END": "the end"}
KEYWORDS = (
    "RULE",
    "VERSION",
    "AFTER",
    "USED",
    "VALID",
    "WHEN",
    "UNLESS",
    "THEN",
    "REQUIRE",
    "END",
    "ELSE",
    "UNTIL",
    "IF",
)


def explain(error: UnexpectedInput, text: str, parser: Lark) -> MistakeError:
    accepts = set(error.accepts if isinstance(error, UnexpectedToken) else getattr(error, "allowed", None) or ())
    accepts = {"$END" if name == "<END-OF-FILE>" else name for name in accepts}  # the lexer's name for it
    stack = getattr(getattr(error, "state", None), "value_stack", ())
    for token in (each for each in stack if getattr(each, "type", "") in ("NAME", "LABEL") and each in KEYWORDS):
        return MistakeError((token.line, token.column), f"unexpected {token}; something is missing before it")
    if isinstance(error, UnexpectedToken) and error.token.type == "$END":
        lines = text.rstrip().split("\n")
        hint = "a rule ends with END RULE" if "END" in accepts else _expected(accepts, parser)
        return MistakeError((len(lines), len(lines[-1]) + 1), f"the text ends too soon; {hint}")

    start, column = error.pos_in_stream or 0, error.column
    if text[start - 1 : start + 1] == "==":  # its first half was taken for an assignment
        start, column = start - 1, column - 1
    found = re.split(r"(?<=\w)\b|(?<=[^\w=])|(?<==)(?!=)", text[start:], maxsplit=1)[0][:40]
    # A misspelt keyword reads as the start of an assignment, so the parser stops one word later.
    before = re.search(r"(\w+)\s*\Z", text[max(start - 80, 0) : start]) if accepts == {"EQUAL"} else None
    for word, at in ((before[1], start - len(before[0])) if before else ("", 0), (found, start)):
        nearest = difflib.get_close_matches(word.upper(), KEYWORDS, n=1, cutoff=0.7)
        if nearest and nearest[0] != word:
            place = text.count("\n", 0, at) + 1, at - text.rfind("\n", 0, at)
            return MistakeError(place, f"unexpected {word!r}; did you mean {nearest[0]}?")

    if found == "RULE" and "$END" in accepts:
        hint = "a file holds one rule, so move this one to a file of its own"
    elif not found.isascii() and not found.isalnum():
        hint = f"it is a {unicodedata.name(found[0], 'special character').lower()}; retype it in plain ASCII"
    else:
        hint = _HABITS.get(found.upper()) or _expected(accepts, parser)
    return MistakeError((error.line, column), f"unexpected {found!r}; {hint}")


def _expected(accepts: set[str], parser: Lark) -> str:
    if "NUMBER" in accepts:
        return "expected a value: a name, a number or quoted text"
    if accepts & {"PLUS", "AND"}:
        accepts = accepts - {"PLUS", "MINUS", "TIMES", "DIVIDED", "IN", "NOT", "BETWEEN", "LPAR", "OR", "AND", "NAME"}
        accepts.add("COMPARISON")
    words = {_WORDS.get(name) or parser.get_terminal(name).pattern.value for name in accepts}
    return "expected " + ", ".join(sorted(word if word[0].isalpha() else repr(word) for word in words))
