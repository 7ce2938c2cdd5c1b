"""All our roles through Apache Kafka, beside Quix Streams, plain Faust and Bytewax on the same topic."""

import asyncio
import signal
import subprocess
import sys
import time
from datetime import datetime

import orjson
from aiokafka import AIOKafkaProducer

from benchmarks.agents import COLUMNAR
from benchmarks.contracts import EVERYTHING, priced, write_contracts
from benchmarks.harness import ENVIRONMENT, SCENARIO, cpu_seconds, row, wait
from tests.support.project import ROOT, eventually
from tests.support.topics import local_kafka, new_topic

PARTITIONS = 4


def run(project, count, seed):
    write_contracts(project)
    with local_kafka(project.folder / "kafka") as brokers:
        topic = new_topic({"brokers": brokers, "prefix": "bench"}, PARTITIONS)
        diverged = asyncio.run(fill(brokers, topic, priced(count, seed)))

        def ours(name, scenario, sums):
            kafka = {"brokers": brokers, "prefix": name}
            project.configure(scenario | {"topic": topic, "start": "earliest"}, kafka=kafka, store=name)
            return _service(project, count, sums)

        plain, cost = ours("plain", SCENARIO, {"evaluated": count, "diverged": diverged})
        yield row("Through Kafka, all roles", f"{plain:,.0f} events a CPU-second")
        yield row("The same, start-up and shutdown counted", f"{count / cost.cpu:,.0f}")
        yield row("Through Kafka, peak memory", f"{cost.megabytes:.0f} MB", "1,500 MB", cost.megabytes < 1500)
        columnar, _ = ours("columnar", SCENARIO | {"agent": COLUMNAR}, {"evaluated": count, "diverged": diverged})
        yield row("Through Kafka, a columnar agent", f"{columnar:,.0f}")
        everything, _ = ours("everything", EVERYTHING, {"ruled": count, "acted": count})
        yield row("Through Kafka, 20 rules and state checks", f"{everything:,.0f}")

        python = ROOT / ".cache/peers/bin/python"
        peers = [
            (
                "Quix Streams window",
                python,
                "quix",
                [],
                count // 5,
                [("we", plain, 3), ("with rules, we", everything, 2)],
            ),
            ("Plain Faust table", sys.executable, "faust_table", [PARTITIONS], count // 25, [("we", plain, 15)]),
            ("Bytewax window", python, "bytewax_window", [], count // 2, [("columnar, we", columnar, 2)]),
        ]
        for name, python, module, more, enough, contests in peers:
            command = [python, "-m", f"benchmarks.peers.{module}", brokers, topic, project.folder / module, *more]
            theirs = steady_rate(command, enough)
            for who, rate, target in contests:
                yield row(
                    name, f"{theirs:,.0f}; {who} do {rate / theirs:.1f} x", f"{target} x", rate / theirs >= target
                )


def _service(project, count, sums):
    """Events for each CPU-second from the first output on, and the cost of the whole process."""
    service = project.serve()

    def progress():
        return service.metric('shadowlane_events_total{fate="evaluated"'), cpu_seconds(service.process)

    eventually(lambda: progress()[0] > 0, True)
    first, first_cpu = progress()
    eventually(lambda: service.metric('shadowlane_stored_rows_total{kind="decisions"}'), count, 900, pause=1)
    rate = (count - first) / (cpu_seconds(service.process) - first_cpu)
    query = f"SELECT {', '.join(f'sum({name}) AS {name}' for name in sums)} FROM windows"
    eventually(lambda: project.sql(query), [sums], pause=1)
    service.process.send_signal(signal.SIGTERM)
    return rate, wait(service.process, time.monotonic())


async def fill(brokers, topic, all_events):
    """Keyed by slice, which spares the peers a repartition. Returns how many events diverge."""
    diverged = 0
    async with AIOKafkaProducer(bootstrap_servers=brokers, linger_ms=50, max_batch_size=1 << 18) as producer:
        for event in all_events:
            diverged += max(event["pools"], key=event["pools"].get) != event["dispatch"]["pool"]
            at = int(datetime.fromisoformat(event["decided_at"]).timestamp() * 1000)
            key = f"{event['city']}/{event['order']['type']}".encode()
            await producer.send(topic, orjson.dumps(event), key, timestamp_ms=at)
    return diverged


def steady_rate(command, enough):
    """A peer's events for each CPU-second, from its first output on."""
    with subprocess.Popen(list(map(str, command)), env=ENVIRONMENT, stdout=subprocess.PIPE) as peer:
        try:
            samples = []
            for line in peer.stdout:
                samples.append((int(line), cpu_seconds(peer)))
                if samples[-1][0] >= max(enough, 2000):
                    break
        finally:
            peer.kill()
    (first, first_cpu), (last, last_cpu) = samples[0], samples[-1]
    return (last - first) / (last_cpu - first_cpu)
