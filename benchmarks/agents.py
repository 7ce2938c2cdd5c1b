"""The trivial agent in its other forms. Run with a port, it serves them over HTTP."""

import asyncio
import sys
import time

import numpy as np
import orjson

from benchmarks.workload import POOLS, decide

SLOW = 0.8
COLUMNAR = {"python": "benchmarks.agents:columnar", "columns": {f"pools.{pool}": "number" for pool in POOLS}}


def columnar(batch):
    free = np.stack(batch.columns)
    return {"choice": np.array(POOLS)[free.argmax(axis=0)], "weights": dict(zip(POOLS, free, strict=True))}


async def awaited(event):
    return decide(event)


def slow(event):
    time.sleep(SLOW)
    return decide(event)


if __name__ == "__main__":
    from aiohttp import web

    async def answer(request):
        kind, body = request.match_info["kind"], orjson.loads(await request.read())
        if kind.startswith("slow"):
            await asyncio.sleep(SLOW)
        return web.Response(body=orjson.dumps(list(map(decide, body)) if kind.endswith("many") else decide(body)))

    app = web.Application()
    app.router.add_post("/{kind}", answer)
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), backlog=4096, print=lambda text: print(text, flush=True))
