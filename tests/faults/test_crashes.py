"""Processes that die, freeze, come and go."""

import random
import signal
import time
from datetime import timedelta

import pytest

from tests.support.fleet import Fleet, flowing, reconcile
from tests.support.orders import AGENT, SCENARIO, START, orders
from tests.support.project import eventually
from tests.support.topics import produce

MODE = "/v1/scenarios/dispatch/mode"
EVALUATED = 'shadowlane_events_total{fate="evaluated"'


def steady(minutes, doubt, rng):
    """Three orders a minute in one city, on which both sides agree."""
    return [
        {
            "order": {"id": f"o{minute}-{n}", "type": "standard"},
            "at": (START + timedelta(minutes=minute, seconds=20 * n)).isoformat(),
            "city": "a",
            "scores": {"pool_A": 1, "pool_B": rng.random() * doubt},
            "broken": False,
            "dispatch": {"pool": "pool_A"},
        }
        for minute in minutes
        for n in range(3)
    ]


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("kills", [1, pytest.param(30, marks=pytest.mark.chaos)])
def test_kill_9_of_each_role_leaves_counts_baselines_and_modes_whole(project, kafka, topic, kills):
    scenario = SCENARIO | {"topic": topic, "start": "earliest", "rollout": {"mode": "strong"}}
    project.configure(scenario, AGENT, kafka=kafka)
    rng, end = random.Random(kills), 4300 + 400 * kills
    history, during = steady(range(4300), 0.02, rng), steady(range(4300, end), 0.02, rng)
    produce(kafka, topic, history)
    fleet = Fleet(project, "sink", "monitor", "mirror", "api")
    eventually(lambda: fleet["monitor"].metric("shadowlane_baseline_ratio") > 0, True)
    assert fleet["api"].call("PUT", MODE, {"mode": "observe", "city": "b", "force": True, "reason": "x"})[0] == 200

    with flowing(kafka, topic, during, step=15):
        for _ in range(kills):
            for name in rng.sample(sorted(fleet), len(fleet)):
                time.sleep(rng.random() * 1.5)
                fleet[name].kill()
                fleet.start(name, ready=rng.random() < 0.5)
    reconcile(project, history + during)
    eventually(lambda: fleet["api"].call("GET", MODE)[1].get("cities"), {"a": "strong", "b": "observe"})

    # Only a baseline that was learnt before the kills can tell that this is unusual.
    fleet.pop("mirror").stop()
    produce(kafka, topic, steady(range(end, end + 30), 0.99, rng))
    fleet.start("mirror")
    changes = "SELECT city, `to`, reason FROM mode_changes WHERE who = 'monitor'"
    eventually(lambda: project.sql(changes), [{"city": "a", "to": "weak", "reason": "entropy"}])
    fleet.stop()


def test_two_mirrors_share_the_partitions_and_give_the_totals_of_one(project, kafka, topic):
    project.configure(SCENARIO | {"topic": topic, "start": "earliest"}, AGENT, kafka=kafka)
    events = list(orders(12_000))
    fleet = Fleet(project, "sink", "monitor", "mirror-1")
    with flowing(kafka, topic, events):
        fleet.start("mirror-2")
        eventually(lambda: fleet["mirror-2"].metric(EVALUATED) > 0, True)
        before = fleet["mirror-1"].metric(EVALUATED)
        eventually(lambda: fleet["mirror-1"].metric(EVALUATED) > before, True)
        fleet.pop("mirror-1").stop()
    reconcile(project, events)


LOSSY_FAUST = """
from faust.transport.consumer import Consumer

async def getmany(self, timeout, whole=Consumer.getmany):
    async for partition, message in whole(self, timeout):
        if not partition.topic.endswith(".decisions") or message.offset % 5 > 1:
            yield partition, message

Consumer.getmany = getmany
"""


def test_messages_that_faust_passes_over_are_counted_all_the_same(project, kafka, topic):
    """Faust does that only in a rare race, so here the agent's module makes it lose two messages in five."""
    project.configure(SCENARIO | {"topic": topic, "start": "earliest"}, AGENT + LOSSY_FAUST, kafka=kafka)
    events = list(orders(2000))
    project.serve()
    with flowing(kafka, topic, events):
        time.sleep(3)
    reconcile(project, events)


@pytest.mark.parametrize(
    "role", ["monitor", *(pytest.param(role, marks=pytest.mark.chaos) for role in ("mirror", "sink"))]
)
def test_a_worker_frozen_past_its_session_does_no_harm_when_it_wakes(project, kafka, topic, front, role):
    scenario = SCENARIO | {"topic": topic, "start": "earliest"}
    project.configure(scenario, AGENT, kafka=kafka, store=front.url)
    events = list(orders(12_000))
    fleet = Fleet(project, "sink", "monitor", "mirror")
    work = {"mirror": EVALUATED, "monitor": "shadowlane_windows_closed_total", "sink": "shadowlane_stored_rows"}[role]
    with flowing(kafka, topic, events):
        eventually(lambda: fleet[role].metric(work) > 0, True)
        fleet[role].process.send_signal(signal.SIGSTOP)
        fleet.start(f"{role}-2")
        eventually(lambda: fleet[f"{role}-2"].metric(work) > 0, True)
        fleet[role].process.send_signal(signal.SIGCONT)
        time.sleep(3)
    reconcile(project, events)
    assert all(service.alive() for service in fleet.values())


@pytest.mark.chaos
@pytest.mark.timeout(600)
def test_workers_of_every_role_come_and_go(project, kafka, topic, front):
    project.configure(SCENARIO | {"topic": topic, "start": "earliest"}, AGENT, kafka=kafka, store=front.url)
    events, rng = list(orders(20_000)), random.Random(3)
    fleet = Fleet(project, "sink", "monitor", "mirror")
    with flowing(kafka, topic, events):
        for number, role in enumerate(["mirror", "monitor", "sink"] * 3):
            fleet.start(f"{role}-{number}")
            time.sleep(rng.random() * 2)
            fleet.pop(rng.choice([name for name in fleet if name.startswith(role)])).stop()
    reconcile(project, events)
