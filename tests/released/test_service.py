"""Today's service carries on from the checkpoints, the topics and the seed that the release wrote."""

import json
from datetime import datetime, timedelta

import pytest

from tests.released import steps, topics
from tests.released.compare import assert_same, assert_same_views
from tests.released.steps import Live
from tests.support.project import eventually


def assert_same_status(live, printed):
    """The checkpoint or the topics hold orders that the release had not yet put in a closed window."""
    live.wait_until_counted("in-flight")
    status = live.status()
    assert_same(status, printed["status"])
    assert status["alerts"].keys() == printed["status"]["alerts"].keys()


def assert_carries_on_as_the_release_did(live, printed):
    seen = live.carry_on()
    assert {reply["route"] for reply in printed["told"].values()} >= {"executed", "observed", "toggled_off"}
    assert_same(seen["told"], printed["told"])
    # While the incidents go on, their alerts stay open and no second alert is raised for them.
    assert ids(seen["incidents-go-on"]) == printed["status"]["alerts"].keys()
    assert_baseline_is_known(seen, printed)


def assert_baseline_is_known(seen, printed):
    """Ordinary traffic raises no alert, and changes that are under every absolute limit are found at once."""
    assert ids(seen["ordinary"]) <= ids(printed["ordinary"])
    new, old = (
        {(alert["signal"], alert["city"]): alert for alert in each["new-incidents"]} for each in (seen, printed)
    )
    assert new.keys() == old.keys() == {("entropy", "深圳"), ("choice_share", "São Paulo")}
    for key, alert in new.items():
        # The thresholds may move a little when signals are added, and with them the minutes that an alert covers.
        delay = datetime.fromisoformat(alert["opened_at"]) - datetime.fromisoformat(old[key]["opened_at"])
        assert abs(delay) <= timedelta(minutes=5)
        assert alert["expected"] == pytest.approx(old[key]["expected"], abs=0.02)
    assert seen["modes"] == printed["modes"]


def ids(alerts):
    return {alert["id"] for alert in alerts}


def test_a_service_carries_on_from_the_checkpoint_in_the_folder(project, printed):
    live = Live(project)
    assert_same_status(live, printed["folder"])
    # The chart's expected values come from a table that no view shows.
    assert_same(live.call("GET", "/v1/scenario?run=march&period=all")["series"], printed["page"]["series"])
    assert_carries_on_as_the_release_did(live, printed["folder"])
    live.service.stop()


def test_an_old_alert_on_a_share_still_belongs_to_its_option(project):
    config = json.loads((project.folder / "shadowlane.yaml").read_text())
    config["scenarios"]["dispatch"]["options"].remove("pool_C")
    project.write("shadowlane.yaml", json.dumps(config))
    live = Live(project)
    alerts = live.call("GET", f"{steps.SCENARIO}/mode")["alerts"]
    assert [alert["signal"] for alert in alerts] == ["divergence"]
    live.service.stop()


def test_a_service_carries_on_from_the_topics_and_fills_an_empty_store(project, printed, unpacked, brokers):
    kafka, printed = {"brokers": brokers, "prefix": topics.PREFIX}, printed["kafka"]
    saved = json.loads((unpacked / "kafka.json").read_bytes())
    del saved["groups"]["released.sink"]  # The sink then reads every message again.
    topics.restore(kafka, **saved)
    steps.use_config(project, "kafka.yaml", kafka)

    live = Live(project, kafka)
    assert_same_status(live, printed)
    counts = {view: len(rows) for view, rows in printed["views"].items()}
    query = "SELECT " + ", ".join(f"(SELECT count() FROM {view}) AS {view}" for view in counts)
    eventually(lambda: project.sql(query), [counts])
    assert_same_views(project, printed["views"], ignored={"stored_at", "windows.closed_at"})

    assert_carries_on_as_the_release_did(live, printed)
    assert steps.finish_join(project, kafka) == printed["joined"]
    live.service.stop()


def test_the_baseline_of_an_old_replay_seeds_a_new_monitor(project, printed):
    steps.use_seed(project)
    live = Live(project)
    assert_baseline_is_known(live.calm_and_new_incidents(), printed["seed"])
    live.service.stop()
