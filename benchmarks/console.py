"""Traces, pages and the report, with ten times the events stored."""

import random
import time
from statistics import median

from benchmarks.contracts import EVERYTHING, priced, write_contracts
from benchmarks.harness import measure, replay, row, tenfold, write_events
from tests.support.project import COMMAND

_PAGES = ("", "scenario", "causes", "reviews", "outcomes", "drift", "compare?a=dispatch&b=dispatch")


def fill(project, count, seed):
    write_contracts(project)
    project.configure(EVERYTHING)
    file = write_events(project.folder / "events.jsonl", priced(count, seed))
    replay(project, tenfold(file), "--run", "large")
    complaints = ({"order_id": each, "complaint": True} for each in _orders(count, seed, count // 5))
    project.run("outcomes", write_events(file, complaints))


def run(project, count, seed):
    fill(project, count, seed)
    yield from ask(project, count, seed)


def ask(project, count, seed):
    stored = f"with {count * 10:,} decisions"
    breaching = project.sql("SELECT order_id FROM audits WHERE rule_trace LIKE '%breached%' ORDER BY rand() LIMIT 10")
    orders = [*_orders(count, seed, 10), *(each["order_id"] for each in breaching)]
    took = median(measure(*COMMAND, "trace", each, cwd=project.folder).wall for each in orders[-3:])
    yield row(f"trace from the command line, {stored}", f"{took:.2f} s", "3 s", took < 3)
    took = measure(*COMMAND, "report", cwd=project.folder).wall
    yield row("The report", f"{took:.1f} s", "10 s", took < 10)

    service = project.serve()

    def seconds(path):
        started = time.monotonic()
        assert service.get(f"/{path}")[0] == 200, path
        return time.monotonic() - started

    seconds(f"trace?order={orders[-1]}")
    times = [seconds(f"trace?order={each}") for each in orders[:-1]]
    yield row(
        "trace from the service", f"median {median(times):.2f} s, worst {max(times):.2f} s", "0.3 s", max(times) < 0.3
    )
    for path in _PAGES:
        took, whole = (
            median(seconds(f"{path}{'&' if '?' in path else '?'}{more}") for _ in range(3))
            for more in ("", "period=all")
        )
        figure = f"{took:.2f} s; {whole:.2f} s on the whole run"
        yield row(f"The page /{path.partition('?')[0]}", figure, "1 s", took < 1)


def _orders(count, seed, number):
    rng = random.Random(seed)
    return [f"O{rng.randrange(10)}{rng.randrange(count):010}" for _ in range(number)]
