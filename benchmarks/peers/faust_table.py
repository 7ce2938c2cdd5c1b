"""A plain Faust tumbling table.  Usage: BROKERS TOPIC STATE_FOLDER PARTITIONS

It prints how many events it has summed.
"""

import asyncio
import sys
import uuid

import faust
import orjson
from faust.contrib.asgi import faust_app_running

from benchmarks.workload import measure


def plus(sums, more):
    return [a + b for a, b in zip(sums, more, strict=True)]


async def main(brokers, topic, state, partitions):
    app = faust.App(
        f"faust-{uuid.uuid4().hex}",
        broker=f"kafka://{brokers}",
        datadir=state,
        web_enabled=False,
        topic_partitions=int(partitions),
    )
    table = app.Table("sums", default=lambda: [0, 0, 0.0]).tumbling(60)

    @app.agent(app.topic(topic, key_serializer="raw", value_serializer="raw"))
    async def add(stream):
        async for seen, value in stream.enumerate(start=1):
            _, city, segment, diverged, entropy = measure(orjson.loads(value))
            table[f"{city}/{segment}"].apply(plus, [1, diverged, entropy])
            if seen % 1000 == 0:
                print(seen, flush=True)

    async with faust_app_running(app):
        await asyncio.Future()


asyncio.run(main(*sys.argv[1:]))
