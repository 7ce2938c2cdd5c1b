"""`/v1/decide` with the API in its own process, at 500 requests a second; and how soon it obeys a downgrade."""

import asyncio
import gc
import re
import time
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import numpy as np
import orjson
import uvloop

from benchmarks.events import events
from benchmarks.harness import SCENARIO, row
from tests.support.project import eventually, free_port
from tests.support.topics import local_kafka

RATE, WARM_UP, SECONDS = 500, 8, 15
MODE = "/v1/scenarios/dispatch/mode"


async def load(url, bodies):
    """Open loop: each request leaves on time, whatever became of those before. Returns (milliseconds, answer)s."""

    address, idle = urlsplit(url), []

    # Bare sockets: a full client would take a quarter of a core from the service that it measures.
    async def one(body):
        started = time.perf_counter()
        reader, writer = idle.pop() if idle else await asyncio.open_connection(address.hostname, address.port)
        writer.write(
            f"POST {address.path} HTTP/1.1\r\nHost: {address.netloc}\r\nContent-Length: {len(body)}\r\n\r\n".encode()
            + body
        )
        head = await reader.readuntil(b"\r\n\r\n")
        told = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
        idle.insert(0, (reader, writer))
        return (time.perf_counter() - started) * 1000, orjson.loads(told)

    started, requests = time.perf_counter(), []
    for n, body in enumerate(bodies):
        await asyncio.sleep(started + n / RATE - time.perf_counter())
        requests.append(asyncio.create_task(one(body)))
    return (await asyncio.gather(*requests))[RATE * WARM_UP :]


def run(project, count, seed):
    stream = events(10**6, seed)

    def dated(at, **changes):
        return next(stream) | {"decided_at": at.isoformat()} | changes

    with local_kafka(project.folder / "kafka") as brokers:
        project.configure(SCENARIO | {"rollout": {"holdout": 0}}, kafka={"brokers": brokers})
        rest, api = (
            project.serve("--role", "monitor", "--role", "sink", port=free_port()),
            project.serve("--role", "api"),
        )
        eventually(lambda: api.metric("shadowlane_leased"), 1)
        began = datetime.now(UTC).replace(second=0, microsecond=0) - timedelta(hours=1)
        for mode, target in (("observe", 5), ("strong", 20)):
            assert api.call("PUT", MODE, {"mode": mode, "force": True, "reason": "benchmark"})[0] == 200
            bodies = [
                orjson.dumps(dated(began + timedelta(seconds=n / RATE))) for n in range(RATE * (WARM_UP + SECONDS))
            ]
            began += timedelta(minutes=1)
            gc.disable()
            results = uvloop.run(load(f"{api.url}/v1/decide/dispatch", bodies))
            gc.enable()
            p50, p99 = np.percentile([ms for ms, _ in results], [50, 99])
            executed = np.mean([told["source"] == "agent" for _, told in results])
            figure = f"median {p50:.1f} ms, p99 {p99:.1f} ms; {executed:.1%} by the agent"
            yield row(f"/v1/decide in {mode}", figure, f"p99 {target} ms", p99 < target)

        delays = []
        for city in (f"spiking{n}" for n in range(5)):
            began += timedelta(minutes=1)
            api.post("/v1/events/dispatch", [dated(began, city=city, dispatch={"pool": "none"}) for _ in range(50)])
            api.post("/v1/events/dispatch", [dated(began) for _ in range(2000)])

            def mode_now(city=city, at=began):
                event = dated(at, city=city)
                return api.call("POST", "/v1/decide/dispatch", event)[1]["mode"]

            eventually(mode_now, "weak", pause=0.02)
            obeyed = datetime.now(UTC)
            closed = f"SELECT closed_at FROM windows WHERE city = '{city}' ORDER BY closed_at LIMIT 1"
            eventually(lambda closed=closed: len(project.sql(closed)), 1, pause=1)
            delays.append((obeyed - datetime.fromisoformat(project.value(closed))).total_seconds())
        yield row(
            "Window closing to /v1/decide obeying", f"at most {max(delays):.2f} s of five", "2 s", max(delays) < 2
        )
        api.stop()
        rest.stop()
