"""3,000 orders a second through Kafka, with each role in its own process. A million --events mean ten minutes."""

import asyncio
import itertools
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import numpy as np
import orjson
import psutil
from aiokafka import AIOKafkaProducer

from benchmarks.events import events
from benchmarks.harness import ENVIRONMENT, SCENARIO, cpu_seconds, row
from benchmarks.kafka import PARTITIONS, fill
from tests.support.fleet import Fleet
from tests.support.project import eventually, free_port
from tests.support.topics import local_kafka, new_topic

RATE = 3000
_STORED = 'shadowlane_stored_rows_total{kind="decisions"}'


def run(project, count, seed):
    port, samples = free_port(), list(events(50_000, seed))
    slow = {"batch_url": f"http://127.0.0.1:{port}/slow-many", "timeout": "10s"}
    command = [sys.executable, "-m", "benchmarks.agents", str(port)]
    with local_kafka(project.folder / "kafka") as brokers:

        def start(name, agent):
            topic = new_topic(kafka := {"brokers": brokers, "prefix": name}, PARTITIONS)
            project.configure(SCENARIO | {"topic": topic, "agent": agent}, kafka=kafka, store=name)
            return Fleet(project, "sink", "monitor", "mirror"), brokers, topic

        yield from _costs(*start("costs", SCENARIO["agent"]), count // 4, seed)
        yield _delay(*start("fast", SCENARIO["agent"]), samples, count * 30 // 10**6)
        with subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.PIPE) as agent:
            try:
                agent.stdout.readline()
                yield from _hold(project, *start("slow", slow), samples, count * 600 // 10**6)
            finally:
                agent.terminate()


def _costs(fleet, brokers, topic, count, seed):
    """What each role spends on a backlog, where batches are full."""
    fleet.pop("mirror").stop()
    asyncio.run(fill(brokers, topic, events(count, seed)))
    before = {role: cpu_seconds(service.process) for role, service in fleet.items()}
    fleet.start("mirror")
    before["mirror"] = cpu_seconds(fleet["mirror"].process)
    eventually(lambda: fleet["sink"].metric(_STORED), count, 600, pause=0.5)
    for role, service in fleet.items():
        yield row(
            f"CPU of the {role}", f"{(cpu_seconds(service.process) - before[role]) / count * 1e6:.1f} µs an event"
        )
    fleet.stop()


def _delay(fleet, brokers, topic, samples, seconds):
    """The n-th event was due at n / RATE, and is taken to be stored once the sink has counted n rows."""
    times, stored = _watch(brokers, topic, samples, seconds, 0.1, lambda: fleet["sink"].metric(_STORED))
    fleet.stop()
    numbers = np.arange(1, seconds * RATE + 1)
    median, p99 = np.percentile(times[np.searchsorted(stored, numbers)] - numbers / RATE, [50, 99])
    return row("From event to stored row", f"median {median:.1f} s, p99 {p99:.1f} s", "p99 5 s", p99 < 5)


def _hold(project, fleet, brokers, topic, samples, seconds):
    processes = [psutil.Process(service.process.pid) for service in fleet.values()]

    def sample():
        done = fleet["mirror"].metric('shadowlane_events_total{fate="evaluated"')
        return done, *(process.memory_info().rss / 1e6 for process in processes)

    times, found = _watch(brokers, topic, samples, seconds, 1, sample)
    cores = {role: cpu_seconds(service.process) / times[-1] for role, service in fleet.items()}
    totals = [{"evaluated": seconds * RATE, "errors": 0}]
    eventually(lambda: project.sql("SELECT count() AS evaluated, count(error) AS errors FROM decisions"), totals)
    fleet.stop()

    def early_and_late(values):
        return [statistics.median(values[(times > seconds * a) & (times < seconds * (a + 0.2))]) for a in (0.2, 0.8)]

    early, late = early_and_late(times * RATE - found[:, 0])
    figure = f"{early:,.0f} events behind in the second fifth, {late:,.0f} in the last"
    yield row(f"{RATE:,} a second for {seconds} s, 800 ms agent", figure, "flat", late < early + RATE)
    for column, role in enumerate(cores, 1):
        early, late = early_and_late(found[:, column])
        figure = f"{early:.0f} MB, then {late:.0f} MB; {cores[role]:.2f} cores"
        yield row(f"The {role} meanwhile", figure, "flat", late < early * 1.15)


def _watch(brokers, topic, samples, seconds, pause, sample):
    """Samples, with their times, until the first figure of one says that every event is through."""
    times, found, started = [], [], time.time() + 1
    with ThreadPoolExecutor() as pool:
        feeding = pool.submit(asyncio.run, _feed(brokers, topic, samples, started, seconds * RATE))
        while not found or (np.ravel(found[-1])[0] < seconds * RATE and times[-1] < seconds + 120):
            time.sleep(pause)
            found.append(sample())
            times.append(time.time() - started)
        feeding.result()
    return np.array(times), np.array(found)


async def _feed(brokers, topic, samples, started, count):
    async with AIOKafkaProducer(bootstrap_servers=brokers, linger_ms=10, max_batch_size=1 << 18) as producer:
        for n, event in zip(range(count), itertools.cycle(samples)):
            if not n % 60:
                await asyncio.sleep(started + (n + 60) / RATE - time.time())
                now = datetime.now(UTC).isoformat(timespec="milliseconds")
            fresh = {"decided_at": now, "meta": event["meta"] | {"uuid": f"{n:036}"}}
            await producer.send(topic, orjson.dumps(event | fresh), partition=n % PARTITIONS)
