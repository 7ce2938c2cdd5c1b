"""The simulated project that the release was given. The tests use the copy inside the fixture, not this file."""

import json
import random
from datetime import UTC, datetime, timedelta

from tests.support.project import as_lines

MONDAY = datetime(2026, 3, 2, tzinfo=UTC)
THURSDAY = MONDAY + timedelta(days=3)
POOLS = ["pool_A", "pool_B", "pool_C"]
CITIES = ["深圳", "Köln", "Oslo", "Porto", "São Paulo"]
NEW_CITY = "Lyon"

AGENT = """\
def decide(event):
    if event.get("broken"):
        raise RuntimeError("no route")
    scores = event["scores"]
    action = {"entity": "driver", "id": event["driver"]["id"], "from": "idle", "to": "accepting"}
    return {"choice": max(scores, key=scores.get), "weights": scores, "actions": [action]}
"""
RULE = """\
RULE vip_pool VERSION 1
  WHEN order.account == "vip"
  REQUIRE decision IN ["pool_A", "pool_B"]
END RULE
"""
STATES = """\
driver:
  states: [idle, accepting, offline]
  transitions:
    - {from: idle, to: accepting}
    - {from: accepting, to: offline}
    - {from: offline, to: idle}
"""

FIELDS = {"id": "order.id", "time": "at", "city": "city", "segment": "order.type", "production": "dispatch.pool"}
GATE = {"decisions": 300, "divergence": "5%", "errors": "3%", "breaches": "2%", "violations": "2%"}
COMMON = {"agent": {"python": "agent:decide", "version": "1", "timeout": "30s"}, "options": POOLS}
DISPATCH = COMMON | {
    "fields": FIELDS,
    "contracts": ["contracts"],
    "state": {"driver": {"field": "driver.status", "id": "driver.id"}},
    "rollout": {
        "deadline": "10s",  # A busy machine must not make an answer late.
        "gates": {"weak": GATE | {"running": "1d"}, "strong": GATE | {"running": "2d", "cases": True}},
    },
}
JOINED = COMMON | {
    "topic": "released-pickups",
    "start": "earliest",
    "fields": FIELDS | {"production": "joined.pool"},
    "join": {"topic": "released-dispatches", "id": "ref", "time": "at", "within": "1h"},
}
RETENTION = dict.fromkeys(["hot", "hot_high_entropy", "warm", "cold"], "3650d")
BASE = {"api": {"listen": "${LISTEN}"}, "retention": RETENTION}
CONFIGS = {
    "folder.yaml": BASE | {"archive": "archive", "scenarios": {"dispatch": DISPATCH}},
    "kafka.yaml": BASE
    | {
        "store": "kafka-data",
        "kafka": {"brokers": "${BROKERS}", "prefix": "released", "partitions": 2},
        "scenarios": {"dispatch": DISPATCH | {"topic": "released-orders", "start": "earliest"}, "pickup": JOINED},
    },
}


def order(at, city, fault=None):
    """One order. Its time and city decide everything about it, apart from the fault."""
    name = f"{city}-{at:%a-%H%M%S}"
    rng = random.Random(name)
    (best,) = rng.choices(POOLS, [1, 1, 18] if fault == "share" else [6, 3, 1])
    doubt = rng.choice([40, 50, 60] if fault == "entropy" else [2, 3, 4, 5])
    diverges = rng.random() < (0.5 if fault == "divergence" else 0.01)
    return {
        "order": {"id": name, "type": "standard", "account": "vip" if best != "pool_C" else "personal"},
        "at": at.isoformat(),
        "city": city,
        "driver": {"id": f"d{rng.randrange(9)}", "status": "idle"},
        "scores": dict.fromkeys(POOLS, doubt) | {best: 100},
        "dispatch": {"pool": POOLS[POOLS.index(best) - diverges]},
    }


def traffic(day, start, end, faults=None):
    """One order a minute in each city, between two times of a day. `faults` gives a fault for some cities."""
    faults = faults or {}
    first, last = (int(time[:2]) * 60 + int(time[3:]) for time in (start, end))
    cities = CITIES + [NEW_CITY] * (day == THURSDAY)
    return [
        order(day + timedelta(minutes=minute, seconds=5 * number), city, faults.get(city))
        for minute in range(first, last)
        for number, city in enumerate(cities)
    ]


def learning_days():
    """Three ordinary mornings, with an agent error, a breach of the rule and two events that are rejected."""
    events = [event for day in range(3) for event in traffic(MONDAY + timedelta(days=day), "08:00", "12:00")]
    events[100]["broken"] = True
    next(event for event in events if event["dispatch"]["pool"] == "pool_C")["order"]["account"] = "vip"
    return [*events, b"this is not JSON", {"order": {"id": "no-time"}}]


def event_files():
    """The release is given the first three files before its state is kept, and the others afterwards."""
    # The new city has no baseline, so its alert is for the absolute limit.
    lasting = {"Oslo": "share", NEW_CITY: "divergence"}
    incidents = traffic(THURSDAY, "08:00", "08:10") + traffic(THURSDAY, "08:10", "08:20", {"Köln": "entropy"})
    for event in incidents[:18:6]:  # These are violations, and the executed ones need a compensation.
        event["driver"]["status"] = "offline"
    incidents += traffic(THURSDAY, "08:20", "09:00") + traffic(THURSDAY, "09:00", "09:50", lasting)
    going_on = traffic(THURSDAY, "10:00", "10:15", lasting)
    for event in going_on[:12:6]:  # These show whose choice is executed.
        event["dispatch"]["pool"] = min(event["scores"], key=event["scores"].get)
    pickups = traffic(MONDAY, "08:00", "08:01")
    decisions = [{"ref": e["order"]["id"], "at": e["at"], "pool": e.pop("dispatch")["pool"]} for e in pickups]
    return {
        "learning": learning_days(),
        "incidents": incidents,
        "in-flight": traffic(THURSDAY, "09:50", "10:00", lasting),
        "incidents-go-on": going_on,
        "ordinary": traffic(THURSDAY, "10:15", "11:20"),
        "new-incidents": traffic(THURSDAY, "11:20", "12:00", {"深圳": "entropy", "São Paulo": "share"}),
        "pickups": pickups,
        "pickup-decisions": decisions[:-1],
        "last-pickup-decision": decisions[-1:],
    }


def write_inputs(project):
    project.write("agent.py", AGENT)
    project.write("contracts/vip_pool.v1.rule", RULE)
    project.write("contracts/driver.states.yaml", STATES)
    for name, config in CONFIGS.items():
        project.write(name, json.dumps(config, indent=1))
    for name, events in event_files().items():
        project.write(f"events/{name}.jsonl", as_lines(events))
    event = order(MONDAY, "Oslo") | {"scores": {"pool_A": 9, "pool_B": 1}}
    for name, choice in {"passes": "pool_A", "known-failure": "pool_B"}.items():
        case = {"scenario": "dispatch", "event": event, "expect": {"choice": choice}}
        project.write(f"cases/{name}.case.yaml", json.dumps(case))
