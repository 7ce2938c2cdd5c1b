"""Plays a caller of /v1/decide, and breaks what the service depends on."""

import os
import signal
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from tests.support.orders import FIELDS, order

AGENT = """
import os, time
def decide(event):
    while os.path.exists("hang"):
        time.sleep(0.05)
    return {"choice": "pool_C" if os.path.exists("changed") else event["wants"]}
"""
"""It hangs while the project has a file `hang`, and chooses otherwise once there is a file `changed`."""

OBSERVE = {
    "fields": {key: path for key, path in FIELDS.items() if key != "segment"},
    "agent": {"python": "agent:decide", "version": "1", "timeout": "10m"},
    "alerts": {"limits": {"divergence": "100%"}},
}
STRONG = OBSERVE | {"rollout": {"mode": "strong", "holdout": 0, "deadline": "20s"}}


def now(number, wants="pool_B", **more):
    return order(number, wants, at=datetime.now(UTC), **more)


def decide(service, event):
    status, told = service.call("POST", "/v1/decide/dispatch", event)
    assert status == 200, told
    return told


def confirm(service, told, executed):
    return service.call("POST", f"/v1/decisions/{told['decision_id']}/confirm", {"executed": executed})[0]


def routes(project):
    return {row["decision_id"]: row["route"] for row in project.sql("SELECT decision_id, route FROM decisions")}


def as_routes(answers):
    return {told["decision_id"]: told["route"] for told in answers}


def totals(project):
    """Evaluated, skipped, duplicates and rejected."""
    return [tuple(row.values()) for row in project.sql("SELECT evaluated, skipped, duplicates, rejected FROM totals")]


def journal_files(project):
    return [path for path in (project.folder / "data/journal").rglob("*") if path.is_file()]


@contextmanager
def frozen_broker(tmp_path_factory, brokers):
    """Stops the broker of the `brokers` fixture, which keeps its connections open and answers nothing."""
    (folder,) = (
        each.parent
        for each in tmp_path_factory.getbasetemp().glob("kafka[0-9]*/pid")
        if any(brokers in path.read_text() for path in each.parent.glob("*.properties"))
    )
    pid = int((folder / "pid").read_text())
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


@contextmanager
def unwritable_checkpoint(project):
    """Puts a folder where the monitor drafts its manifest, which stops even root."""
    obstacle = project.folder / "data/monitor/dispatch/.manifest.part"
    while not obstacle.is_dir():
        with suppress(FileExistsError):  # a draft is being written
            obstacle.mkdir(parents=True)
    yield
    obstacle.rmdir()
