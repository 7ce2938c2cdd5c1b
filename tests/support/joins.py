"""Splits whole events into orders, and production's decisions that come apart from them."""

import random
from datetime import datetime, timedelta

from tests.support.orders import FIELDS, SCENARIO

JOINED = SCENARIO | {
    "fields": FIELDS | {"production": "joined.pool"},
    "join": {"id": "ref", "time": "on", "within": "60s"},
}


def apart(events, within=60):
    """Also gives the events whose decision is in reach. Of the rest, some have none and some have one too far off."""
    rng, decided, matched = random.Random(5), [], []
    for event in events:
        if rng.random() < 0.95:
            delay = rng.uniform(-within, within) * 1.05
            at = datetime.fromisoformat(event["at"]) + timedelta(milliseconds=round(delay * 1000))
            decided.append({"ref": event["order"]["id"], "on": at.isoformat(), "pool": event["dispatch"]["pool"]})
            matched += [event] * (abs(delay) <= within)
    return [{name: value for name, value in event.items() if name != "dispatch"} for event in events], decided, matched
