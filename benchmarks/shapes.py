"""`replay` on traffic of other shapes, each at two sizes: cost must grow no faster than the input."""

import random
from datetime import timedelta

from benchmarks.events import START, events
from benchmarks.harness import SCENARIO, replay, row, write_events

_JOINED = {"fields": SCENARIO["fields"] | {"production": "joined.pool"}, "join": {"id": "id", "time": "at"}}


def run(project, count, seed):
    rng, large = random.Random(seed), count // 10
    stops = [{"lat": rng.random(), "lon": rng.random(), "note": "x" * 40} for _ in range(43)]
    shapes = {
        "Ordinary": lambda *_: {},
        "5 KB events": lambda *_: {"stops": stops},
        "3,000 slices": lambda *_: {"city": f"city {rng.randrange(600)}"},
        "Sparse, over a year": lambda _, share: {"decided_at": (START - timedelta(days=365 * share)).isoformat()},
        "50% divergence": lambda event, _: {"dispatch": {"pool": "other"}} if rng.random() < 0.5 else {},
        "Joined from two files": lambda *_: {"dispatch": None},
    }
    project.configure(SCENARIO)
    small = write_events(project.folder / "small.jsonl", events(100, seed))
    start_up = min(replay(project, small)[0].cpu for _ in range(2))
    for name, change in shapes.items():
        costs = []
        for size in (large // 10, large):
            changed = (event | change(event, 1 - n / size) for n, event in enumerate(events(size, seed)))
            file, more = write_events(project.folder / "events.jsonl", changed), []
            if joined := name.startswith("Joined"):
                decided = ({"id": e["order"]["id"], "at": e["decided_at"], **e["dispatch"]} for e in events(size, seed))
                more = ["--join", write_events(project.folder / "decided.jsonl", decided)]
            project.configure(SCENARIO | (_JOINED if joined else {}), store=f"{name} {size}")
            cost, figures = replay(project, file, *more)
            assert figures["compared"] == size
            costs.append(cost)
        time, memory = costs[1].cpu / costs[0].cpu, costs[1].megabytes / costs[0].megabytes
        figure = f"{(costs[1].cpu - start_up) / large * 1e6:.0f} µs; {time:.1f} x the CPU and {memory:.1f} x the memory"
        yield row(name, f"{figure} of a tenth", "10 x", max(time, memory) <= 10)
