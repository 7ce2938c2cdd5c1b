"""Parts that we depend on, and that go away."""

import time

import pytest

from tests.support.fleet import Fleet, flowing, reconcile
from tests.support.orders import AGENT, FICKLE, SCENARIO, order, orders
from tests.support.project import eventually, free_port
from tests.support.topics import expire_records, local_kafka, new_topic, produce

ROLES = ("sink", "monitor", "mirror", "api")
STRONG = SCENARIO | {"rollout": {"mode": "strong", "holdout": 0, "deadline": "5s"}}


def source(service, city="b"):
    """Of the decision for an order on which both sides agree."""
    status, told = service.call("POST", "/v1/decide/dispatch", order(time.time_ns(), "pool_A", city))
    assert status == 200, told
    return told["source"]


def test_with_clickhouse_down_the_downgrade_happens_and_the_rows_come_later(project, kafka, front):
    project.configure(STRONG, FICKLE, kafka=kafka, store=front.url)
    service = project.serve()
    eventually(lambda: source(service), "agent")
    front.stop()
    service.post("/v1/events/dispatch", [order(n, "pool_B", "a") for n in range(60)])
    eventually(lambda: source(service, "a"), "production")
    eventually(lambda: service.get("/readyz")[0], 503)
    front.start()
    eventually(lambda: project.sql("SELECT city, `to` FROM mode_changes"), [{"city": "a", "to": "weak"}])
    assert project.value("SELECT countIf(diverged) FROM decisions") == 60
    service.stop()


@pytest.mark.parametrize("outage", ["short", pytest.param("longer than the lease", marks=pytest.mark.chaos)])
def test_a_broker_restart_loses_nothing_and_decide_answers_throughout(project, tmp_path, outage):
    port, events = free_port(), list(orders(9000))
    with local_kafka(tmp_path / "kafka", port=port) as brokers:
        kafka = {"brokers": brokers, "prefix": "restart", "session": "3s", "partitions": 1}
        topic = new_topic(kafka)
        scenarios = {"dispatch": STRONG | {"agent": {"python": "fickle:decide"}}}
        scenarios["mirrored"] = SCENARIO | {"topic": topic, "start": "earliest"}
        project.write("fickle.py", FICKLE)
        project.configure(SCENARIO, AGENT, kafka=kafka, scenarios=scenarios)
        services = [project.serve()] if outage == "short" else [*Fleet(project, *ROLES).values()]
        api = services[-1]
        eventually(lambda: source(api), "agent")
        produce(kafka, topic, events[:6000])
    assert source(api) == "production"
    if outage != "short":
        eventually(lambda: api.metric('shadowlane_leased{scenario="dispatch"'), 0)
        assert source(api) == "production"

    with local_kafka(tmp_path / "kafka", port=port):
        with flowing(kafka, topic, events[6000:]):
            eventually(lambda: source(api), "agent", pause=1)
        reconcile(project, events, scenario="mirrored")
        assert all(service.alive() for service in services)
        assert project.value("SELECT sum(lost) FROM totals") == 0


def test_offsets_lost_to_retention_are_counted_and_old_events_shed_only_when_asked(project, kafka):
    topic = new_topic(kafka, partitions=1)
    keeps = SCENARIO | {"topic": topic, "start": "earliest"}
    project.configure(keeps, AGENT, kafka=kafka, scenarios={"keeps": keeps, "sheds": keeps | {"shed": "1h"}})
    events, totals = list(orders(1000)), "SELECT evaluated, shed, lost FROM totals ORDER BY scenario"
    produce(kafka, topic, events[:100])
    service = project.serve()
    eventually(lambda: project.sql(totals), [{"evaluated": 100, "shed": 0, "lost": 0}] * 2)
    service.stop()

    produce(kafka, topic, events[100:700], timestamp_ms=int(time.time() - 7200) * 1000)
    produce(kafka, topic, events[700:])
    expire_records(kafka, topic, before=350)
    service = project.serve()
    eventually(
        lambda: project.sql(totals),
        [{"evaluated": 750, "shed": 0, "lost": 250}, {"evaluated": 400, "shed": 350, "lost": 250}],
    )
    assert service.metric('shadowlane_lost_offsets_total{scenario="keeps"') == 250
