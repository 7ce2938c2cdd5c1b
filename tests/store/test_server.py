"""The store over HTTP. SHADOWLANE_TEST_CLICKHOUSE points the first test at an empty database on a real server."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.orders import AGENT, SCENARIO, expected_figures, expected_windows, orders, stored_windows
from tests.support.project import eventually


def test_a_server_gives_the_same_figures(project, front):
    project.configure(SCENARIO, AGENT, store=os.environ.get("SHADOWLANE_TEST_CLICKHOUSE", front.url), archive="old")
    events = list(orders(500))
    project.replay(events[:9], "--run", "a")
    figures = project.replay(events, "--run", "a")["scenarios"]["dispatch"]
    assert {name: figures[name] for name in expected_figures(events)} == pytest.approx(expected_figures(events))
    assert stored_windows(project, "a") == expected_windows(events)
    assert project.value("SELECT count() FROM decision_rows") == 500


def test_a_wrong_password_and_a_server_that_is_down_are_said_plainly(project, front):
    project.configure(SCENARIO, AGENT, store=front.url)
    project.environment["PW"] = "hunter2"
    refused = project.run("sql", "SELECT 1", code=1).stderr
    front.stop()
    down = project.run("sql", "SELECT 1", code=1).stderr
    assert "Authentication failed" in refused
    assert "unavailable" in down
    assert "hunter2" not in refused + down


def test_a_store_that_is_down_pauses_the_service_and_loses_nothing(project, front):
    project.configure(SCENARIO, AGENT, store=front.url)
    service = project.serve()
    front.stop()
    with ThreadPoolExecutor() as pool:
        posted = pool.submit(service.post, "/v1/events/dispatch", list(orders(50)))
        eventually(lambda: service.get("/readyz")[0], 503)
        assert service.get("/healthz")[0] == 200
        assert not posted.done()
        front.start()
        assert posted.result()[1]["evaluated"] == 50
    assert project.value("SELECT count() FROM decisions") == 50
