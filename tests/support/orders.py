"""Made-up orders, an agent for them, and their figures worked out without Shadowlane."""

import math
import random
from collections import Counter
from datetime import UTC, datetime, timedelta

START = datetime(2026, 3, 2, 4, tzinfo=UTC)
POOLS = ["pool_A", "pool_B", "pool_C"]
FIELDS = {"id": "order.id", "time": "at", "city": "city", "segment": "order.type", "production": "dispatch.pool"}
SCENARIO = {"fields": FIELDS, "agent": {"python": "agent:decide", "version": "1"}, "options": POOLS}

AGENT = """
def decide(event):
    if event["broken"]:
        raise RuntimeError("no route")
    weights = event["scores"]
    return {"choice": max(weights, key=weights.get), "weights": weights}
"""


def orders(count, seed=1, start=START, step=0.5):
    rng = random.Random(seed)
    for i in range(count):
        scores = {pool: round(rng.random() ** 5 + 0.001, 4) for pool in POOLS}
        yield {
            "order": {"id": f"o{seed}-{i}", "type": rng.choice(["standard", "standard", "government"])},
            "at": (start + timedelta(seconds=i * step)).isoformat(),
            "city": rng.choice(["深圳", "São Paulo", "Köln"]),
            "scores": scores,
            "broken": rng.random() < 0.01,
            "dispatch": {"pool": max(scores, key=scores.get) if rng.random() < 0.9 else rng.choice(POOLS)},
        }


def entropy_of(weights, k):
    total = sum(weights)
    return -sum(w / total * math.log(w / total) for w in weights if w) / math.log(k)


def diverges(event):
    return not event["broken"] and max(event["scores"], key=event["scores"].get) != event["dispatch"]["pool"]


def expected_figures(events):
    answered = [event for event in events if not event["broken"]]
    diverged = sum(map(diverges, events))
    return {
        "evaluated": len(events),
        "agent_errors": len(events) - len(answered),
        "compared": len(answered),
        "diverged": diverged,
        "divergence_rate": diverged / len(answered),
        "mean_entropy": math.fsum(entropy_of(event["scores"].values(), 3) for event in answered) / len(answered),
    }


def expected_windows(events):
    keys = [(event["at"][:16], event["city"], event["order"]["type"]) for event in events]
    diverged = Counter(key for key, event in zip(keys, events, strict=True) if diverges(event))
    return {key: (count, diverged[key]) for key, count in Counter(keys).items()}


def stored_windows(project, run, scenario="dispatch"):
    rows = project.sql(
        "SELECT minute, city, segment, sum(evaluated) AS e, sum(diverged) AS d "
        f"FROM windows WHERE run = '{run}' AND scenario = '{scenario}' GROUP BY ALL"
    )
    return {(row["minute"][:16], row["city"], row["segment"]): (row["e"], row["d"]) for row in rows}


FICKLE = """
import time
def decide(event):
    time.sleep(event.get("sleep", 0))
    return {"choice": event["wants"], "weights": {"pool_A": 1, "pool_B": event.get("doubt", 0)}}
"""


def order(number, wants="pool_B", city="a", at=START, **more):
    """For FICKLE. Production always picks pool_A."""
    event = {"order": {"id": f"o{number}"}, "at": at.isoformat(), "city": city, "dispatch": {"pool": "pool_A"}}
    return event | {"wants": wants} | more
