"""Today's commands open the store, the archive and the case baseline that the release wrote."""

import pyarrow.parquet as pq

from tests.released.compare import assert_same, assert_same_views
from tests.released.steps import gate_figures

EVENTS = ("events/learning.jsonl", "events/incidents.jsonl")


def test_every_view_has_the_rows_that_the_release_showed(project, printed):
    assert all(printed["views"].values())
    assert_same_views(project, printed["views"])


def test_the_report_of_an_old_run_has_the_same_figures(project, printed):
    new = project.json("report", "--run", "march")["scenarios"]["dispatch"]
    old = printed["report"]["scenarios"]["dispatch"]
    assert_same(gate_figures(new["gates"]), gate_figures(old["gates"]))
    assert_same(new, {key: old[key] for key in ("verdict", "mode", "events", "figures", "alerts", "rules")})


def test_the_same_events_get_the_same_decision_ids(project, printed):
    project.run("replay", *EVENTS, "--run", "again")
    new = project.sql("SELECT order_id, decision_id FROM decisions WHERE run = 'again'")
    old = [row for row in printed["views"]["decisions"] if row["run"] == "march"]
    assert sorted((r["order_id"], r["decision_id"]) for r in new) == sorted(
        (r["order_id"], r["decision_id"]) for r in old
    )


def test_the_archive_keeps_its_files_and_gets_each_further_audit_once(project, printed):
    old_files = {path: path.read_bytes() for path in project.folder.glob("archive/**/*.parquet")}
    old_audits = printed["views"]["audits"]
    assert old_files
    assert any(audit["awaits_archive"] for audit in old_audits)

    project.run("replay", *EVENTS, "--run", "again")
    assert {path: path.read_bytes() for path in old_files} == old_files
    # The old files and the new ones are read as one table.
    archived = pq.read_table(project.folder / "archive", columns=printed["archive_columns"]).to_pylist()
    new_audits = project.sql("SELECT run, decision_id, event, answer FROM audits WHERE run = 'again'")
    assert new_audits

    def contents(audits):
        return sorted((audit["run"], audit["decision_id"], audit["event"], audit["answer"]) for audit in audits)

    assert contents(archived) == contents(old_audits + new_audits)


def test_the_frozen_case_baseline_tolerates_its_known_failure_and_no_other(project, printed):
    command = ("cases", "run", "cases", "--baseline", "case-baseline.json")
    assert_same(project.json(*command)["gate"], printed["cases"]["gate"])
    project.write("agent.py", "def decide(event):\n    return {'choice': 'pool_C'}\n")
    assert project.json(*command, code=1)["gate"]["worse"] == ["passes"]
