"""The events, the agent and the sums that every contender gets. It imports nothing that a peer lacks."""

import math
from datetime import datetime

POOLS = ("pool_A", "pool_B", "pool_C")


def decide(event):
    """The trivial agent: the pool with the most free drivers, weighted by how many are free."""
    weights = event["pools"]
    return {"choice": max(weights, key=weights.get), "weights": weights}


def measure(event):
    """An event's minute and slice, whether it diverged, and its entropy."""
    answer = decide(event)
    weights = answer["weights"].values()
    total = sum(weights)
    entropy = -sum(w / total * math.log(w / total) for w in weights if w) / math.log(len(POOLS))
    at = datetime.fromisoformat(event["decided_at"]).timestamp()
    return at, event["city"], event["order"]["type"], answer["choice"] != event["dispatch"]["pool"], entropy
