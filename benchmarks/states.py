"""The state validator on simulated dispatch at 3,000 orders a second, through Kafka."""

import json
import subprocess
import sys
import time

from benchmarks.fleet import NEXT, RATE
from benchmarks.harness import ENVIRONMENT, row
from tests.support.project import eventually, free_port
from tests.support.topics import local_kafka, new_topic

_TTL, _WARM_UP, _SECONDS = 10, 15, 20
_FLEETS = [(300, "service"), (3000, "service"), (30_000, "service"), (3000, "topic"), (100_000, "topic")]


def run(project, count, seed):
    machine = {"states": list(NEXT), "transitions": [{"from": a, "to": b} for a, b in NEXT.items()]}
    project.write("driver.states.yaml", json.dumps({"driver": machine}))
    with local_kafka(project.folder / "kafka") as brokers:
        for drivers, source in _FLEETS:
            kafka = {"brokers": brokers, "prefix": f"{source}{drivers}", "partitions": 2}
            yield _fleet(project, kafka, drivers, source, seed)


def _fleet(project, kafka, drivers, source, seed):
    topic, port = new_topic(kafka), free_port() if source == "service" else 0
    state = {"url": f"http://127.0.0.1:{port}/", "ttl": f"{_TTL}s"} if port else {"topic": f"{topic}-states"}
    if not port:
        new_topic({"brokers": kafka["brokers"], "prefix": "states"}, name=topic)
    scenario = {"topic": topic, "fields": {"id": "id", "time": "at", "production": "was"}, "state": {"driver": state}}
    scenario |= {"agent": {"python": "benchmarks.fleet:decide"}, "contracts": "driver.states.yaml"}
    project.configure(scenario, kafka=kafka, store=kafka["prefix"])
    command = [sys.executable, "-m", "benchmarks.fleet", kafka["brokers"], topic, *map(str, (port, drivers, seed))]
    with subprocess.Popen(command, env=ENVIRONMENT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as fleet:
        fleet.stdout.readline()
        service = project.serve()

        def lookups():
            series = 'shadowlane_state_lookups_total{{entity="driver",result="{}"'
            return [service.metric(series.format(result)) for result in ("hits", "misses", "requested")]

        print(_WARM_UP + _SECONDS, file=fleet.stdin, flush=True)
        time.sleep(_WARM_UP)
        before, orders = lookups(), RATE * (_WARM_UP + _SECONDS)
        time.sleep(_SECONDS)
        eventually(lambda: project.value("SELECT count() FROM decisions"), orders)
        hits, misses, requested = (now - then for now, then in zip(lookups(), before, strict=True))
        service.stop()
    (found,) = project.sql("SELECT countIf(state_violation) AS false, avg(state_unknown) AS unknown FROM decisions")
    rate, offers = hits / (hits + misses), RATE / drivers * _TTL
    figure = f"{found['false']} false violations, {found['unknown']:.2%} unknown, {rate:.1%} hits"
    if port:  # each miss buys one TTL of hits
        figure += f" (TTL alone: {offers / (offers + 1):.1%}), {requested / (hits + misses):.2f} fetches an order"
    needed = 0.92 * (drivers <= 3000 or not port)
    met = not found["false"] and found["unknown"] < 0.02 and rate >= needed
    return row(f"State of {drivers:,} drivers from a {source}", figure, "0, 2%" + ", 92%" * bool(needed), met)
