"""All our roles through Apache Kafka, beside Quix Streams, plain Faust and Bytewax on the same topic."""

import asyncio
import signal
import subprocess
import sys
import time
from collections import defaultdict
from datetime import datetime
from statistics import median

import orjson
from aiokafka import AIOKafkaProducer

from benchmarks.agents import COLUMNAR
from benchmarks.contracts import EVERYTHING, priced, write_contracts
from benchmarks.harness import ENVIRONMENT, SCENARIO, cpu_seconds, row, wait
from tests.support.project import ROOT, eventually
from tests.support.topics import local_kafka, new_topic

PARTITIONS, _TURNS = 4, 3
_OTHER_PYTHON = ROOT / ".cache/peers/bin/python"
# Each one's module, interpreter, further arguments, and the share of the events after which it is stopped.
_PEERS = {
    "Quix Streams window": ("quix", _OTHER_PYTHON, [], 1 / 5),
    "Plain Faust table": ("faust_table", sys.executable, [PARTITIONS], 1 / 25),
    "Bytewax window": ("bytewax_window", _OTHER_PYTHON, [], 1 / 2),
}
_CONTESTS = [
    ("plain agent", "Quix Streams window", 3),
    ("plain agent", "Plain Faust table", 15),
    ("20 rules and state checks", "Quix Streams window", 2),
    ("columnar agent", "Bytewax window", 2),
]


def run(project, count, seed):
    """In turns, because a shared machine's speed drifts from minute to minute."""
    write_contracts(project)
    rates, peak = defaultdict(list), 0
    with local_kafka(project.folder / "kafka") as brokers:
        topic = new_topic({"brokers": brokers, "prefix": "bench"}, PARTITIONS)
        totals = {"evaluated": count, "diverged": asyncio.run(fill(brokers, topic, priced(count, seed)))}
        ours = {
            "plain agent": (SCENARIO, totals),
            "columnar agent": (SCENARIO | {"agent": COLUMNAR}, totals),
            "20 rules and state checks": (EVERYTHING, {"ruled": count, "acted": count}),
        }
        for turn in range(_TURNS):
            for n, (name, (scenario, sums)) in enumerate(ours.items()):
                kafka = {"brokers": brokers, "prefix": f"ours{n}-{turn}"}
                project.configure(scenario | {"topic": topic, "start": "earliest"}, kafka=kafka, store=kafka["prefix"])
                rate, cost = _service(project, count, sums)
                rates[name].append(rate)
                peak = max(peak, cost.megabytes)
            for name, (module, python, more, share) in _PEERS.items():
                command = [
                    python,
                    "-m",
                    f"benchmarks.peers.{module}",
                    brokers,
                    topic,
                    project.folder / f"{module}{turn}",
                ]
                rates[name].append(steady_rate([*command, *more], count * share))

    for name, each in rates.items():
        figure = f"{median(each):,.0f} events a CPU-second ({min(each):,.0f} to {max(each):,.0f})"
        yield row(f"Through Kafka, {name}", figure)
    for name, peer, target in _CONTESTS:
        ratio = median(rates[name]) / median(rates[peer])
        yield row(f"Ours with {name}, against the {peer}", f"{ratio:.1f} x", f"{target} x", ratio >= target)
    yield row("Through Kafka, our peak memory", f"{peak:.0f} MB", "1,500 MB", peak < 1500)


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
