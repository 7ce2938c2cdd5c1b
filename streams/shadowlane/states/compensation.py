"""The event that asks for an executed action to be undone."""

from collections.abc import Sequence
from typing import Any

import orjson
import pyarrow as pa
from xxhash import xxh32_hexdigest

from shadowlane.contracts.findings import Finding, Found
from shadowlane.rollout.steering import decision_id


def compensations(scenario: str, decisions: pa.Table, verdicts: Sequence[Sequence[Finding]]) -> list[dict[str, Any]]:
    """One for each violation. The decisions are executed ones, and `verdicts` has the findings of each."""
    events = {}
    for row, findings in enumerate(verdicts):
        for each in (each for each in findings if each.kind == Found.VIOLATION):
            decision = decision_id(decisions["time"][row].value, decisions["key"][row].as_py())
            action = orjson.loads(each.actual)
            name = f"{decision}-{xxh32_hexdigest(orjson.dumps(action, option=orjson.OPT_SORT_KEYS))}"
            events[name] = {
                "id": name,
                "scenario": scenario,
                "decision_id": decision,
                "order_id": decisions["order_id"][row].as_py(),
                "entity": each.contract,
                "entity_id": each.target,
                "state_before": orjson.loads(each.expected),
                "action": action,
                "reason": each.detail,
            }
    return list(events.values())
