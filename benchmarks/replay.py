"""`replay` beside a bare loop, and its memory at ten times the input."""

import json
import math
import sys
from statistics import median

from benchmarks.events import events
from benchmarks.harness import SCENARIO, measure, replay, row, tenfold, write_events


def run(project, count, seed):
    file = write_events(project.folder / "events.jsonl", events(count, seed))
    no_event_id = SCENARIO | {"fields": {k: v for k, v in SCENARIO["fields"].items() if k != "event_id"}}
    costs = {"bare": [], "with event_id": [], "without event_id": []}
    for turn in range(3):
        costs["bare"].append(bare := measure(sys.executable, "-m", "benchmarks.peers.bare", file))
        evaluated, diverged, entropy = json.loads(bare.output)
        for name, scenario in (("with event_id", SCENARIO), ("without event_id", no_event_id)):
            project.configure(scenario, store=f"store {name} {turn}")
            cost, figures = replay(project, file)
            assert (figures["evaluated"], figures["diverged"]) == (evaluated, diverged)
            assert math.isclose(figures["mean_entropy"], entropy / evaluated)
            costs[name].append(cost)
    cpu = {name: median(cost.cpu for cost in each) for name, each in costs.items()}
    yield row("Bare orjson loop", f"{cpu['bare'] / count * 1e6:.1f} CPU µs an event")
    for name in ("with event_id", "without event_id"):
        ratio = cpu[name] / cpu["bare"]
        yield row(f"replay, {name}", f"{cpu[name] / count * 1e6:.1f} µs, {ratio:.2f} x the loop", "3 x", ratio <= 3)

    peak = max(cost.megabytes for cost in costs["with event_id"])
    yield row(f"replay, peak memory at {count:,} events", f"{peak:.0f} MB", "1,500 MB", peak < 1500)
    project.configure(SCENARIO, store="large")
    cost, figures = replay(project, tenfold(file))
    assert figures["evaluated"] == count * 10
    figure = f"{cost.megabytes:.0f} MB, {cost.cpu / count * 1e5:.1f} µs"
    yield row(f"replay, peak memory at {count * 10:,} events", figure, "1,500 MB", cost.megabytes < 1500)
    on_disk = project.value(
        "SELECT sum(bytes_on_disk) / sum(rows) FROM system.parts WHERE active AND table = 'decision_rows'"
    )
    yield row("A decision's slim row on disk", f"{on_disk:.0f} bytes")
