"""Has a release write the fixture: python -m tests.released.write_fixture PATH/TO/shadowlane OUT.tar.xz"""

import json
import shutil
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

import pyarrow.parquet as pq
from aiokafka.admin import NewTopic

from tests.released import inputs, steps, topics
from tests.released.steps import SCENARIO, Live
from tests.support.project import COMMAND, Project, eventually
from tests.support.topics import committed, everything, local_kafka, produce, with_admin

# Every decision stores the host's name. Python runs this file at its start, so the release stores a made-up one.
SITE_CUSTOMIZE = "import socket\nsocket.gethostname = lambda: 'example-host'\n"


def new_project(folder):
    project = Project(folder)
    inputs.write_inputs(project)
    site = project.write("site/sitecustomize.py", SITE_CUSTOMIZE).parent
    project.environment |= {"PYTHONPATH": str(site), "PYTHONDONTWRITEBYTECODE": "1", "TMPDIR": str(folder.parent)}
    return project


def all_views(project):
    query = (
        "SELECT table, name FROM system.columns WHERE database = currentDatabase() AND table IN "
        "(SELECT name FROM system.tables WHERE database = currentDatabase() AND engine = 'View') ORDER BY position"
    )
    columns = {}
    for each in project.sql(query):
        columns.setdefault(each["table"], []).append(each["name"])
    return steps.rows(project, columns)


def live_until_thursday(live):
    """The agent earns strong mode, an operator limits it, and then the incidents come."""
    live.send("learning")
    live.wait_until_counted("learning")
    live.call("PUT", f"{SCENARIO}/cases", {"version": "1", "passed": True})
    for change in ({"mode": "weak"}, {"mode": "strong"}, {"mode": "observe", "city": "Porto"}):
        live.call("PUT", f"{SCENARIO}/mode", change | {"who": "example-user", "reason": "the plan for March"})
    toggled_on = [city for city in [*inputs.CITIES, inputs.NEW_CITY] if city != "São Paulo"]
    live.call("PUT", f"{SCENARIO}/toggle", {"cities": toggled_on, "hours": ["06:00-22:00"]})
    live.wait_for_lease()
    live.send("incidents")
    live.wait_until_counted("incidents")


def add_reviews_and_outcomes(project, live):
    decision = project.value(f"SELECT min(decision_id) FROM decisions WHERE {steps.LIVE} AND diverged")
    alert = project.value(f"SELECT min(id) FROM alerts WHERE {steps.LIVE}")
    for review in (
        {"item": decision, "verdict": "neither", "reason": "Both are far away.", "correction": "pool_C"},
        {"item": alert, "verdict": "incident", "reason": "The map was out of date."},
    ):
        live.call("POST", "/v1/reviews?run=live&scenario=dispatch", review | {"who": "example-user"})
    orders = [json.loads(line)["order"]["id"] for line in steps.lines(project, "incidents")[:40]]
    outcomes = [{"order_id": id, "complaint": n % 8 == 0, "revenue": 20.5 + n} for n, id in enumerate(orders)]
    live.call("POST", "/v1/outcomes", outcomes)


def after_restart(project, kafka=None):
    live = Live(project, kafka)
    live.wait_until_counted("in-flight")
    return live, {"status": live.status()}


def without_kafka(project, out):
    steps.use_config(project, "folder.yaml")
    project.run("cases", "run", "cases", "--freeze", "case-baseline.json")
    project.run("replay", "events/learning.jsonl", "events/incidents.jsonl", "--run", "march")
    live = Live(project)
    live_until_thursday(live)
    add_reviews_and_outcomes(project, live)
    live.service.stop()

    # A crash leaves the checkpoint with open windows, and the store with audits that wait for the archive.
    live = Live(project)
    live.send("in-flight")
    live.service.kill()
    seen = {"views": all_views(project), "report": project.json("report", "--run", "march")}
    assert len(seen["views"]["windows"]) < len(seen["views"]["decisions"])
    left_out = shutil.ignore_patterns("site", "*.log", "shadowlane.yaml")
    shutil.copytree(project.folder, out / "project", symlinks=True, ignore=left_out)

    seen["cases"] = project.json("cases", "run", "cases", "--baseline", "case-baseline.json")
    seen["archive_columns"] = pq.read_schema(next(project.folder.glob("archive/**/*.parquet"))).names
    live, seen["folder"] = after_restart(project)
    seen["page"] = live.call("GET", "/v1/scenario?run=march&period=all")
    seen["folder"] |= live.carry_on()
    live.service.stop()
    return seen


def with_seed(project, out):
    shutil.copytree(out / "project/data", project.folder / "data", symlinks=True)
    steps.use_config(project, "folder.yaml")
    # This shows that only a learned baseline can see the new incidents.
    unseeded = project.json("replay", "events/ordinary.jsonl", "events/new-incidents.jsonl")
    assert unseeded["scenarios"]["dispatch"]["alerts"] == []
    steps.use_seed(project)
    live = Live(project)
    seen = live.calm_and_new_incidents()
    live.service.stop()
    return {"seed": seen}


def with_kafka(project, out):
    with local_kafka(project.folder / "broker") as brokers:
        kafka = {"brokers": brokers, "prefix": topics.PREFIX}
        steps.use_config(project, "kafka.yaml", kafka)
        sources = [NewTopic(name, 1, 1) for name in (steps.ORDERS, "released-pickups", "released-dispatches")]
        with_admin(kafka, lambda admin: admin.create_topics(sources))
        produce(kafka, "released-pickups", steps.lines(project, "pickups"))
        produce(kafka, "released-dispatches", steps.lines(project, "pickup-decisions"))
        live = Live(project, kafka)
        live_until_thursday(live)
        eventually(lambda: bool(everything(kafka, "released.compensations")), True)
        eventually(lambda: committed(kafka, "join.pickup") > 0, True)
        live.service.stop()

        # The mirror runs alone, so that the next monitor has messages of the release to count.
        mirror = project.serve("--role", "mirror")
        live.send("in-flight")
        eventually(lambda: mirror.metric("shadowlane_decisions_total{"), len(steps.lines(project, "in-flight")))
        mirror.stop()
        (out / "kafka.json").write_text(json.dumps(topics.dump(kafka), ensure_ascii=False), encoding="utf-8")

        live, seen = after_restart(project, kafka)
        seen["views"] = all_views(project)
        seen |= live.carry_on()
        seen["joined"] = steps.finish_join(project, kafka)
        live.service.stop()
    return {"kafka": seen}


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def main(command, target):
    COMMAND[:] = [str(Path(command).absolute())]
    with tempfile.TemporaryDirectory() as scratch:
        out, printed = Path(scratch, "out"), {}
        for part in (without_kafka, with_seed, with_kafka):
            with closing(new_project(Path(scratch, part.__name__))) as project:
                printed |= part(project, out)
        (out / "printed.json").write_text(json.dumps(printed, ensure_ascii=False), encoding="utf-8")
        with tarfile.open(target, "w:xz", preset=9) as tar:
            tar.add(out, ".", filter=anonymous)


if __name__ == "__main__":
    main(*sys.argv[1:])
