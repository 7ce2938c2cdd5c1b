"""Keeps the fields under `mask` out of everything that we write.

A field is hidden by its path. An agent may repeat it anywhere, so its value is also hidden wherever else it occurs.
"""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import orjson

from shadowlane.config.scenario import EventOptions, Scenario
from shadowlane.contracts.findings import Finding, Found
from shadowlane.intake.batch import trimmed
from shadowlane.intake.mapping import as_label
from shadowlane.intake.paths import Event, Pruning, is_within, pruning, value_at, with_value

MASKED = "***"
_WITHHELD = b"(withheld, because it cannot be masked)"
_SHORTEST = 4
"""Fewer bytes occur everywhere by chance. A short word is hidden as a whole word, and the rest under their own key."""

Secrets = Sequence[str]
"""One event's masked values as text, longest first."""


class Mask:
    def __init__(self, scenario: Scenario) -> None:
        self._plan = pruning(scenario.mask)
        self._keys = {path.rpartition(".")[2] for path in scenario.mask}
        fields = scenario.fields
        self._public = (*fields.id, *fields.time, *fields.city, *fields.segment)
        """Every decision stores these, whatever they happen to equal."""
        inner = [path.removeprefix("decision.") for path in masked_names(scenario) if path.startswith("decision.")]
        self._decided = pruning([*inner, *(f"choice.{path}" for path in inner)])
        """The masked parts of production's decision, which are masked in the agent's too."""

    def secrets(self, event: Event) -> Secrets:
        found = [text for holder, key in _places(event, self._plan) for text in _texts(holder[key])]
        return sorted(found, key=len, reverse=True) if len(found) > 1 else found

    def event(self, payload: bytes) -> bytes:
        event = orjson.loads(payload)
        secrets = self.secrets(event)
        masked = _scrubbed(_hidden(event, self._plan), secrets, ())
        for path in self._public:
            if (value := value_at(event, path)) != value_at(masked, path):
                masked = with_value(masked, path, value)
        return trimmed(orjson.dumps(masked))

    def dead_letter(self, payload: bytes) -> bytes:
        """A rejected event may have its values in the wrong fields, so only its keys and their types are kept."""
        try:
            return orjson.dumps(_shape(orjson.loads(payload)))
        except (orjson.JSONDecodeError, orjson.JSONEncodeError, RecursionError):
            return _WITHHELD

    def json(self, text: str, secrets: Secrets) -> str:
        """An answer, a decision or an action. Here a short value is hidden under the key that its path ends in."""
        if not text or (not self._decided and "\\" not in text and not any(secret[:12] in text for secret in secrets)):
            return text
        try:
            return orjson.dumps(_scrubbed(_hidden(orjson.loads(text), self._decided), secrets, self._keys)).decode()
        except (orjson.JSONDecodeError, orjson.JSONEncodeError, RecursionError):
            return f'"{MASKED}"'

    def has_key(self, path: str) -> bool:
        """Whether a path within a decision ends as a masked one does."""
        return path.rpartition(".")[2] in self._keys

    def finding(self, finding: Finding, secrets: Secrets) -> Finding:
        expected, actual = (self.json(text, secrets) for text in (finding.expected, finding.actual))
        texts: dict[str, Any] = {
            name: scrub(getattr(finding, name), secrets) for name in ("contract", "target", "detail")
        }
        hidden = self.has_key(finding.target) or (expected, actual) != (finding.expected, finding.actual)
        if hidden and finding.kind == Found.BREACH:  # either value and the difference would give the other away
            return finding._replace(expected=f'"{MASKED}"', actual=f'"{MASKED}"', difference=None, **texts)
        return finding._replace(expected=expected, actual=actual, **texts)


def masked_names(scenario: Scenario) -> list[str]:
    """The masked paths, also as a rule names them within `decision` and `chosen`."""
    roots = dict.fromkeys(scenario.fields.production, "decision")
    roots |= {scenario.options.field: "chosen"} if isinstance(scenario.options, EventOptions) else {}
    inner = (
        root + path.removeprefix(at) for path in scenario.mask for at, root in roots.items() if is_within(path, at)
    )
    return [*scenario.mask, *inner]


def scrub(text: str, secrets: Secrets) -> str:
    for secret in secrets:
        if len(secret.encode()) < _SHORTEST:
            if secret in text and len(secret) > 1 and not secret.isdecimal():
                text = re.sub(rf"(?a)(?<!\w){re.escape(secret)}(?!\w)", MASKED, text)
            continue
        text = text.replace(secret, MASKED)
        if "\\" in text:  # as JSON or Python quotes it
            for quoted in (json.dumps(secret), json.dumps(secret, ensure_ascii=False), repr(secret)):
                text = text.replace(quoted[1:-1], MASKED)
        # A message that quotes a long value may cut it short.
        if len(secret) > 12 and secret[:12] in text:
            text = re.sub(re.escape(secret[:12]) + r"[^\n]*", MASKED, text)
    return text


def _places(value: Any, plan: Pruning) -> Iterator[tuple[Any, Any]]:
    """Each holder of a masked value, with its key."""
    if type(value) is list:
        for item in value:
            yield from _places(item, plan)
    for name, beneath in plan if type(value) in (dict, list) else ():
        key = int(name) if type(value) is list and name.isdecimal() else name
        if key in (value if type(value) is dict else range(len(value))):
            # Text where an object was expected may be that object, written out.
            if beneath and type(value[key]) is not str:
                yield from _places(value[key], beneath)
            else:
                yield value, key


def _hidden(value: Any, plan: Pruning) -> Any:
    for holder, key in list(_places(value, plan)):
        holder[key] = None if holder[key] is None else MASKED
    return value


def _texts(value: Any) -> Iterator[str]:
    if type(value) in (dict, list):
        for item in value.values() if type(value) is dict else value:
            yield from _texts(item)
    elif type(value) is str:
        yield value
    elif type(value) in (int, float):
        yield as_label(value) or repr(value)


def _scrubbed(value: Any, secrets: Secrets, keys: Any) -> Any:
    if type(value) is dict:
        return {
            scrub(key, secrets): MASKED
            if key in keys and not set(secrets).isdisjoint(_texts(item))
            else _scrubbed(item, secrets, keys)
            for key, item in value.items()
        }
    if type(value) is list:
        return [_scrubbed(item, secrets, keys) for item in value]
    if type(value) in (int, float):
        return MASKED if len(text := next(_texts(value))) >= _SHORTEST and text in secrets else value
    return scrub(value, secrets) if type(value) is str else value


def _shape(value: Any) -> Any:
    if type(value) is dict:
        return {key: _shape(item) for key, item in value.items()}
    return (
        list(map(_shape, value)) if type(value) is list else MASKED if type(value) is str else value and type(value)()
    )
