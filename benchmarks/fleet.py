"""Simulated dispatch in real time, with its state service and its state topic.  Usage: BROKERS TOPIC PORT DRIVERS SEED

Each order is offered to a driver drawn evenly from the fleet, and says which state the driver is truly in. Drivers move
on by themselves, about once a minute. It prints a line when it is ready, and runs for the seconds that it then reads.
"""

import asyncio
import random
import sys
import time

import orjson
from aiohttp import web
from aiokafka import AIOKafkaProducer

RATE = 3000
NEXT = {"idle": "accepting", "accepting": "on_trip", "on_trip": "idle"}
_DWELL_SECONDS = 60


def decide(event):
    """Always right: any violation that is reported of it is false."""
    move = {"entity": "driver", "id": event["driver"], "from": event["seen"], "to": NEXT[event["seen"]]}
    return {"choice": "pool_A", "actions": [move]}


async def main(brokers, topic, port, drivers, seed):
    rng = random.Random(seed)
    states = [{"status": rng.choice(list(NEXT)), "as_of": int(time.time() - 60) * 1000} for _ in range(drivers)]

    async def look_up(request):
        ids = orjson.loads(await request.read())["ids"]
        return web.Response(body=orjson.dumps({each: states[int(each)] for each in ids}))

    async def announce(driver):
        if not port:
            await producer.send(f"{topic}-states", orjson.dumps(states[driver]), b"%d" % driver)

    if port:
        app = web.Application()
        app.router.add_post("/", look_up)
        await (runner := web.AppRunner(app, access_log=None)).setup()
        await web.TCPSite(runner, "127.0.0.1", port).start()
    async with AIOKafkaProducer(bootstrap_servers=brokers, linger_ms=5, max_batch_size=1 << 18) as producer:
        for driver in range(drivers):
            await announce(driver)
        await producer.flush()
        print("ready", flush=True)
        seconds = float(await asyncio.to_thread(input))
        started, orders, changes, last = time.time(), 0, 0, 0
        while orders < seconds * RATE:
            now = time.time()
            if (at := int(now * 1000)) > last + 1:
                while changes < (now - started) * drivers / _DWELL_SECONDS:
                    changes, driver = changes + 1, rng.randrange(drivers)
                    states[driver] = {"status": NEXT[states[driver]["status"]], "as_of": at - 1}
                    await announce(driver)
                while orders < min(now - started, seconds) * RATE:
                    orders, driver, last = orders + 1, rng.randrange(drivers), at
                    event = {
                        "id": orders,
                        "at": at,
                        "driver": driver,
                        "seen": states[driver]["status"],
                        "was": "pool_A",
                    }
                    await producer.send(topic, orjson.dumps(event))
            await asyncio.sleep(0.01)
        await producer.flush()
        await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:3], *map(int, sys.argv[3:])))
