"""One order: what came in, how it was judged, and what each side decided."""

from collections.abc import Iterator
from typing import Any

import orjson
from cachetools import LRUCache, cached

from shadowlane.contracts.files import Source
from shadowlane.contracts.findings import BOTH, Checks, Found
from shadowlane.contracts.snapshot import Snapshot
from shadowlane.expressions.values import calendar
from shadowlane.insight.desk import Desk, epoch
from shadowlane.intake.zones import local_second
from shadowlane.store import fitness, orders, outcomes, reviews
from shadowlane.store.client import Row
from shadowlane.store.scope import NotFoundError, Scope

_TWO_HOURS = 7_200_000
_WEIGHED_BREACHES = 10


def trace(desk: Desk, order_id: str, run: str | None) -> list[Row]:
    """Each decision on the order. Without a run, in the last written that has it."""
    runs = [desk.run(run)] if run else desk.runs or [desk.run(None)]
    places = orders.locate(desk.client, order_id, [each["generation"] for each in desk.runs])
    holding = [each for each in desk.runs if any(place["generation"] == each["generation"] for place in places)]
    if not (found := next((each for each in holding if each in runs), None)):
        if holding:
            raise NotFoundError(
                f"the run {run} has no order {order_id!r}; it is in: {', '.join(each['run'] for each in holding)}"
            )
        examples = orders.some_orders(desk.scope(runs[0], None))
        have = (
            f"{runs[0]['run']} has orders such as {', '.join(examples)}"
            if examples
            else f"{runs[0]['run']} has no decisions"
        )
        raise NotFoundError(f"there is no order {order_id!r} in {', '.join(each['run'] for each in runs)}; {have}")

    facts, traced = outcomes.of_order(desk.client, order_id), []
    places = [place for place in places if place["generation"] == found["generation"]]
    for name in dict.fromkeys(place["scenario"] for place in places):
        scope = Scope(desk.client, found["run"], found["generation"], name)
        ids = [place["decision_id"] for place in places if place["scenario"] == name]
        audits, verdicts = orders.audits(scope, ids), {each["item"]: each for each in reviews.reviews(scope, ids)}
        zones = desk.settings(name).timezone
        for row in orders.decisions(scope, ids):
            decision = {"run": scope.run, "scenario": name, "timezone": zones["default"]}
            decision |= describe(row, audits.get(row["decision_id"]))
            decision |= {"outcomes": facts, "review": verdicts.get(row["decision_id"])}
            _place_rules(scope, decision, local_second(zones, epoch(row["time"]), row["city"]))
            traced.append(decision)
    return sorted(traced, key=lambda decision: (decision["time"], decision["scenario"]))


def describe(row: Row, audit: Row | None) -> Row:
    """A stored decision and its audit, with their JSON read."""
    audit, checks = audit or {}, Checks(row["checks"])
    answer = _json(audit.get("answer"))
    told = answer if isinstance(answer, dict) else {}
    states = (
        (Checks.VIOLATION, "violation"),
        (Checks.STATE_UNKNOWN, "unknown"),
        (Checks.PENDING, "pending"),
        (Checks.ACTED, "kept"),
    )
    return {
        **{key: None if value == "" else value for key, value in row.items() if key != "checks"},
        **{side: _json(row[side]) for side in ("choice", "production")},
        "findings": [
            each | {key: _json(each[key]) for key in ("expected", "actual")} for each in _sided(row["findings"])
        ],
        "uncovered": Checks.UNCOVERED in checks,
        "state": next((word for check, word in states if check in checks), None),
        "tier": "hot" if audit.get("event") else "warm" if audit else "cold",
        "sampling_weight": audit.get("weight"),
        **{key: _json(audit.get(key)) for key in ("event", "diff")},
        **{key: audit.get(key) or None for key in ("rule_trace", "error_detail")},
        "answer": answer,
        **{key: told.get(key) for key in ("weights", "reasons", "calls", "actions")},
    }


@cached(LRUCache(64), key=lambda scope, name: (scope.generation, scope.scenario, name))
def snapshot_of(scope: Scope, name: str) -> Snapshot:
    if not (files := fitness.contract_files(scope, name)):
        raise NotFoundError(f"the contracts {name} are not stored yet; try again in a moment")
    return Snapshot.of([Source(**each) for each in files])


def _sided(findings: list[Row]) -> Iterator[Row]:
    for each in findings:
        yield from (
            each | {"side": side} for side in (("agent", "production") if each["side"] == BOTH else [each["side"]])
        )


def _place_rules(scope: Scope, decision: Row, local: int) -> None:
    """Gives each breach its rule's file and line, and what else the rule hit in the two hours up to it."""
    breaches = [each for each in decision["findings"] if each["kind"] == Found.BREACH]
    at = epoch(decision["time"])
    for breach in breaches[:_WEIGHED_BREACHES]:
        rule = snapshot_of(scope, decision["contracts"]).rule(breach["contract"], calendar(local // 86_400).isoformat())
        others = orders.breaches_of(
            scope.between(at - _TWO_HOURS, at + 1), breach["contract"], breach["side"], decision["order_id"]
        )
        breach |= {"file": rule and rule.file, "line": rule and rule.at[0]}
        breach |= {"other_orders": others["orders"], "other_difference": others["difference"]}


def _json(text: str | None) -> Any:
    """What was cut short, or is no JSON, stays text."""
    try:
        return orjson.loads(text) if text else None
    except orjson.JSONDecodeError:
        return text
