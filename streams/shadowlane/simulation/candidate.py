"""The candidate agents for simulated traffic: production's costs, a few ideas of its own, and doubt."""

import math
from datetime import datetime
from typing import Any

from shadowlane.simulation.production import TRUCKS, VANS, handicaps, price

STABLE_RANKER, REGRESSED_RANKER = "r41", "r42"
_ETA_WEIGHT = 1.005  # a little keener on a quick pickup than production is
_WEAK_FIX_M = 30


def decide(event: dict[str, Any]) -> dict[str, Any]:
    costs = handicaps(event)
    doubt = 0.7 + 0.6 * event["congestion"]  # minutes of cost that make a pool e times less likely
    eta_weight = _ETA_WEIGHT
    reasons = []
    if event["driver"]["gps_accuracy_m"] > _WEAK_FIX_M:
        doubt *= 3
        reasons.append("a weak GPS fix makes the pickup times unreliable")
    if event["location"]["road_closed"]:
        costs[VANS] += 5
        costs[TRUCKS] += 5
        doubt *= 3
        reasons.append("a closed road favours partners already in the district")
    if event["order"]["revision"] > 1:
        doubt *= 3
        reasons.append("the address has just changed")
    if event["flags"]["ranker"] == REGRESSED_RANKER:
        # The regression: it all but ignores pickup times and is less sure. It cannot say why.
        eta_weight = 0.15
        doubt *= 2

    for name, pool in event["pools"].items():
        costs[name] += eta_weight * pool["eta_min"]
    choice = min(costs, key=costs.__getitem__)
    odds = {name: math.exp((costs[choice] - cost) / doubt) for name, cost in costs.items()}
    total = sum(odds.values())
    answer: dict[str, Any] = {"choice": choice}
    answer["weights"] = {name: round(100 * odd / total, 1) for name, odd in odds.items()}
    if event["driver"]["status"] == "idle":
        driver = {"entity": "driver", "id": event["driver"]["id"]}
        answer["actions"] = [driver | {"from": "idle", "to": "accepting"}, driver | {"event": "push_notification"}]
    return {**answer, "reasons": reasons} if reasons else answer


def quote(event: dict[str, Any]) -> dict[str, Any]:
    """A pricing agent with one fault: it forgets the gold drivers' discount on large items."""
    return {"choice": {"fee": price(event, datetime.fromisoformat(event["decided_at"]).hour, gold_discount=False)}}
