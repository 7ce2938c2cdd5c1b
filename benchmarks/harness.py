"""Runs a process and measures it."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass

import orjson
import psutil

from benchmarks.events import START
from benchmarks.workload import POOLS
from tests.support.project import COMMAND, ROOT

SCENARIO = {
    "fields": {
        "id": "order.id",
        "event_id": "meta.uuid",
        "time": "decided_at",
        "city": "city",
        "segment": "order.type",
        "production": "dispatch.pool",
    },
    "agent": {"python": "benchmarks.workload:decide"},
    "options": POOLS,
}
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT)}


@dataclass(frozen=True)
class Cost:
    cpu: float
    """User and system seconds of every thread, from start to exit."""
    wall: float
    megabytes: float
    output: str


def cpu_seconds(process):
    return sum(psutil.Process(process.pid).cpu_times()[:2])


def wait(process, started, output=""):
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise RuntimeError(f"{process.args} failed")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return Cost(usage.ru_utime + usage.ru_stime, time.monotonic() - started, megabytes, output)


def measure(*command, cwd=None):
    started = time.monotonic()
    process = subprocess.Popen(list(map(str, command)), cwd=cwd, env=ENVIRONMENT, stdout=subprocess.PIPE, text=True)
    return wait(process, started, process.stdout.read())


def replay(project, file, *arguments):
    """The cost, and the scenario's figures."""
    cost = measure(*COMMAND, "replay", file, "--json", *arguments, cwd=project.folder)
    return cost, json.loads(cost.output)["scenarios"]["dispatch"]


def write_events(path, events):
    with path.open("wb") as file:
        file.writelines(orjson.dumps(event, option=orjson.OPT_APPEND_NEWLINE) for event in events)
    return path


def tenfold(file):
    with file.open("rb") as lines, (large := file.with_name("large.jsonl")).open("wb") as copies:
        for copy in range(10):  # quicker than simulating it; each copy has other ids and another year
            lines.seek(0)
            while block := b"".join(lines.readlines(1 << 22)):
                block = block.replace(b'"uuid":"', b'"uuid":"%d' % copy).replace(b'"id":"O', b'"id":"O%d' % copy)
                copies.write(block.replace(b'"decided_at":"%d' % START.year, b'"decided_at":"%d' % (2000 + 4 * copy)))
    return large


def row(what, figure, target="", met=None):
    return [what, figure, target, "" if met is None else "met" if met else "MISSED"]
