"""Agents and events that misbehave."""

import threading
from datetime import UTC, datetime

import psutil
import pytest

from tests.support.fleet import reconcile
from tests.support.orders import AGENT, FICKLE, SCENARIO, order, orders
from tests.support.project import eventually
from tests.support.servers import json_server
from tests.support.topics import committed, produce


def test_an_agent_that_hangs_floods_or_says_429_costs_only_those_answers(project, kafka, topic):
    ended = threading.Event()

    def answer(event):
        if event["wants"] == "hang":
            ended.wait(60)
        return {"busy": 429, "flood": "x" * 20_000_000}.get(event["wants"], {"choice": "pool_A"})

    wishes = ["hang"] * 7 + ["flood"] * 3 + ["busy"] * 20 + ["pool_A"] * 70
    with json_server(answer) as (url, _):
        agent = {"url": url, "timeout": "5s", "concurrency": 4}
        project.configure(SCENARIO | {"topic": topic, "start": "earliest", "agent": agent}, kafka=kafka)
        produce(kafka, topic, [order(n, wish) for n, wish in enumerate(wishes)])
        service = project.serve()
        errors = "SELECT error, count() AS n FROM decisions GROUP BY error"
        expected = {"timeout": 7, "malformed": 3, "http_status": 20, None: 70}
        eventually(lambda: {row["error"]: row["n"] for row in project.sql(errors)}, expected)
        ended.set()
        service.stop()


def test_bad_events_and_wrong_clocks_do_not_disturb_the_rest(project, kafka, topic):
    project.configure(SCENARIO | {"topic": topic, "start": "earliest"}, AGENT, kafka=kafka)
    ahead, behind = (list(orders(50, year, datetime(year, 1, 1, tzinfo=UTC))) for year in (2200, 1980))
    good, bad = list(orders(2000)), [b"\xff{%d" % n for n in range(20_000)]
    produce(kafka, topic, [*ahead, *good[:1000], *bad, *behind, *good[1000:]])
    service = project.serve()
    reconcile(project, ahead + behind + good, others=len(bad))
    assert project.value("SELECT count() FROM dead_letters") == len(bad)
    assert (
        project.value("SELECT sum(evaluated) FROM windows WHERE timing = 'on_time' AND toYear(minute) = 2026") == 2000
    )
    service.stop()


def test_behind_a_slow_agent_lag_shows_a_stuck_mirror_fails_its_probe_and_sigterm_drains(project, kafka, topic):
    gated = FICKLE.replace('time.sleep(event.get("sleep", 0))', 'while os.path.exists("gate"): time.sleep(0.1)')
    agent = {"python": "agent:decide", "timeout": "200s", "concurrency": 4}
    scenario = SCENARIO | {"topic": topic, "start": "earliest", "agent": agent}
    api = {"listen": f"127.0.0.1:{project.port}", "stuck_after": "5s"}
    project.configure(scenario, f"import os\n{gated}", kafka=kafka, api=api)
    gate, service = project.write("gate", ""), project.serve()
    produce(kafka, topic, [order(n) for n in range(40_000)])
    eventually(lambda: service.metric("shadowlane_lag_events") > 20_000, True)
    eventually(lambda: "the mirror of dispatch has made no progress" in service.get("/healthz")[1], True)
    assert service.get("/healthz")[0] == 503
    gate.unlink()
    eventually(lambda: service.get("/healthz")[0], 200)
    service.stop()
    assert project.value("SELECT count() FROM decisions") == committed(kafka, "mirror.dispatch") > 0


@pytest.mark.timeout(900)
@pytest.mark.parametrize("cities", [20_000, pytest.param(1_000_000, marks=pytest.mark.chaos)])
def test_cities_without_end_are_all_counted_in_bounded_memory(project, kafka, topic, cities):
    project.configure(SCENARIO | {"topic": topic, "start": "earliest"}, FICKLE, kafka=kafka)
    for start in range(0, cities, 20_000):
        produce(kafka, topic, [order(n, city=f"city {n}") for n in range(start, start + 20_000)])
    service = project.serve()
    eventually(lambda: project.value("SELECT sum(evaluated) FROM windows"), cities, seconds=600, pause=2)
    assert project.value("SELECT uniqExact(city) FROM decisions") == cities
    assert len(service.get("/metrics")[1].splitlines()) < 3000
    assert psutil.Process(service.process.pid).memory_info().rss < 2 << 30
    service.stop()
