"""What each format, kind of agent and route costs, and how long a small command takes."""

import gzip
import shutil
import subprocess
import sys
import time

import orjson
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from benchmarks.agents import COLUMNAR
from benchmarks.events import events
from benchmarks.harness import ENVIRONMENT, SCENARIO, cpu_seconds, measure, replay, row, write_events
from tests.support.project import COMMAND, free_port


def run(project, count, seed):
    count //= 10
    folder = project.folder
    file = write_events(folder / "events.jsonl", events(count, seed))
    project.configure(SCENARIO)
    small = write_events(folder / "small.jsonl", events(100, seed))
    replay(project, small)
    start_up, _ = replay(project, small)
    yield row("--help", f"{measure(*COMMAND, '--help').wall:.2f} s")
    yield row("sql", f"{measure(*COMMAND, 'sql', 'SELECT count() FROM decisions', cwd=folder).wall:.2f} s")
    yield row("replay of 100 events", f"{start_up.wall:.2f} s")

    def per_event(what, file, agent=SCENARIO["agent"]):
        project.configure(SCENARIO | {"agent": agent})
        cost, figures = replay(project, file)
        assert figures["agent_errors"] == 0
        return row(what, f"{(cost.cpu - start_up.cpu) / figures['evaluated'] * 1e6:.1f} µs, start-up aside")

    table = pa.Table.from_pylist(list(events(count, seed)))
    pyarrow.parquet.write_table(table, folder / "events.parquet")
    pyarrow.csv.write_csv(table.flatten(), folder / "events.csv")
    with file.open("rb") as plain, gzip.open(folder / "events.jsonl.gz", "wb", 3) as packed:
        shutil.copyfileobj(plain, packed)
    for name in ("jsonl", "jsonl.gz", "csv", "parquet"):
        yield per_event(f"replay of {name}", folder / f"events.{name}")
    yield per_event("Async agent", file, {"python": "benchmarks.agents:awaited"})
    yield per_event("Columnar agent", file, COLUMNAR)

    port = free_port()
    url, command = f"http://127.0.0.1:{port}", [sys.executable, "-m", "benchmarks.agents", str(port)]
    with subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.PIPE) as server:
        try:
            server.stdout.readline()
            few = write_events(folder / "few.jsonl", events(count // 10, seed))
            yield per_event("HTTP agent", few, {"url": f"{url}/one"})
            yield per_event("HTTP agent, batches of 100", file, {"batch_url": f"{url}/many"})
            write_events(few, events(2560, seed))
            for kind, agent in (("plain", {"python": "benchmarks.agents:slow"}), ("HTTP", {"url": f"{url}/slow"})):
                project.configure(SCENARIO | {"agent": agent})
                seconds = replay(project, few)[0].wall - start_up.wall
                yield row(f"2,560 events, an 800 ms {kind} agent", f"{seconds:.1f} s; 256 at once cannot beat 8.0")
        finally:
            server.kill()

    project.configure(SCENARIO)
    service, lines = project.serve(), file.read_bytes().splitlines()
    for size, requests in ((1, 200), (2000, count // 2000 - 1)):
        started, cpu = time.monotonic(), cpu_seconds(service.process)
        for _ in range(requests):
            body, lines = b"\n".join(lines[:size]), lines[size:]
            assert orjson.loads(service.request("POST", "/v1/events/dispatch", body)[1])["evaluated"] == size
        cpu = (cpu_seconds(service.process) - cpu) / requests / size * 1e6
        yield row(
            f"POST of {size:,}, no Kafka",
            f"{(time.monotonic() - started) / requests * 1e3:.0f} ms; {cpu:,.0f} µs an event",
        )
    service.stop()
