"""All our roles through Apache Kafka, beside Quix Streams and plain Faust on the same topic."""

import asyncio
import signal
import subprocess
import sys
import time
from datetime import datetime

import orjson
from aiokafka import AIOKafkaProducer

from benchmarks.events import events
from benchmarks.harness import ENVIRONMENT, SCENARIO, cpu_seconds, row, wait
from tests.support.project import ROOT, eventually
from tests.support.topics import local_kafka, new_topic

PARTITIONS = 4


def run(project, count, seed):
    with local_kafka(project.folder / "kafka") as brokers:
        kafka = {"brokers": brokers, "prefix": "bench"}
        topic = new_topic(kafka, PARTITIONS)
        diverged = asyncio.run(fill(brokers, topic, events(count, seed)))

        project.configure(SCENARIO | {"topic": topic, "start": "earliest"}, kafka=kafka, store="live")
        service = project.serve()

        def progress():
            return service.metric('shadowlane_events_total{fate="evaluated"'), cpu_seconds(service.process)

        eventually(lambda: progress()[0] > 0, True)
        first, first_cpu = progress()
        eventually(lambda: service.metric('shadowlane_stored_rows_total{kind="decisions"}'), count, 900, pause=1)
        ours = (count - first) / (cpu_seconds(service.process) - first_cpu)
        sums = "SELECT sum(evaluated) AS evaluated, sum(diverged) AS diverged FROM windows"
        eventually(lambda: project.sql(sums), [{"evaluated": count, "diverged": diverged}], pause=1)
        service.process.send_signal(signal.SIGTERM)
        cost = wait(service.process, time.monotonic())
        yield row("Through Kafka, all roles", f"{ours:,.0f} events a CPU-second")
        yield row("The same, start-up and shutdown counted", f"{count / cost.cpu:,.0f}")
        yield row("Through Kafka, peak memory", f"{cost.megabytes:.0f} MB", "1,500 MB", cost.megabytes < 1500)

        peers = [
            ("Quix Streams window", ROOT / ".cache/peers/bin/python", "quix", [], count // 5, 3),
            ("Plain Faust table", sys.executable, "faust_table", [PARTITIONS], count // 25, 15),
        ]
        for name, python, module, more, enough, target in peers:
            command = [python, "-m", f"benchmarks.peers.{module}", brokers, topic, project.folder / module, *more]
            theirs = steady_rate(command, enough)
            figure = f"{theirs:,.0f}; we do {ours / theirs:.1f} x"
            yield row(name, figure, f"{target} x", ours / theirs >= target)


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
