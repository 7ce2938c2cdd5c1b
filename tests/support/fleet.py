"""Roles as processes of their own, traffic that goes on while they are disturbed, and the reckoning afterwards."""

import threading
from contextlib import contextmanager

from tests.support.orders import expected_windows, stored_windows
from tests.support.project import eventually, free_port
from tests.support.topics import produce


class Fleet(dict):
    """By name. `mirror-2` is a mirror."""

    def __init__(self, project, *names):
        self._project = project
        for name in names:
            self.start(name)

    def start(self, name, ready=True):
        self[name] = self._project.serve("--role", name.partition("-")[0], port=free_port(), ready=ready)

    def stop(self):
        for name in list(self)[::-1]:
            self.pop(name).stop()


@contextmanager
def flowing(kafka, topic, events, step=50):
    """A few at a time while the block runs, and the rest when it ends."""
    ended = threading.Event()

    def feed():
        sent = 0
        while sent < len(events) - step and not ended.wait(0.2):
            produce(kafka, topic, events[sent : (sent := sent + step)])
        ended.wait()
        produce(kafka, topic, events[sent:])

    (thread := threading.Thread(target=feed)).start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def reconcile(project, events, others=0, scenario="dispatch"):
    """The monitor's counts, its windows and the store's rows each hold every event once."""
    totals = f"SELECT read, evaluated FROM totals WHERE scenario = '{scenario}'"
    eventually(lambda: project.sql(totals), [{"read": len(events) + others, "evaluated": len(events)}], pause=1)
    eventually(lambda: stored_windows(project, "live", scenario), expected_windows(events), pause=1)
    stored = f"SELECT order_id FROM decisions WHERE scenario = '{scenario}' ORDER BY order_id"
    eventually(lambda: [row["order_id"] for row in project.sql(stored)], sorted(e["order"]["id"] for e in events))
