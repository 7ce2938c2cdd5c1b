"""A real life cycle: the permit log of J.C.A.M. Buijs (CoSeLoG, 4TU.ResearchData)."""

import csv
import gzip
import json
from collections import defaultdict
from datetime import datetime
from itertools import pairwise

from tests.support.servers import json_server

AGENT = """
def decide(event):
    move = {"entity": "permit", "id": event["case"], "from": event["before"], "to": event["step"]}
    return {"choice": event["step"], "actions": [move]}
"""


def test_a_machine_learned_from_early_permits_finds_the_new_steps_of_later_ones(project, real_data):
    cases = defaultdict(list)
    with gzip.open(real_data / "permit-log/receipt.csv.gz", "rt") as file:
        for row in sorted(csv.DictReader(file), key=lambda row: datetime.fromisoformat(row["time:timestamp"])):
            cases[row["case:concept:name"]].append((row["concept:name"], row["time:timestamp"]))
    events = [
        {"case": case, "before": before, "step": step, "done": step, "at": at}
        for case, steps in cases.items()
        for (before, _), (step, at) in pairwise([("new", None), *steps])
    ]
    early = set(list(cases)[: len(cases) // 2])
    seen = {(each["before"], each["step"]) for each in events if each["case"] in early}
    machine = {"states": ["new", *{each["step"] for each in events}]}
    machine["transitions"] = [{"from": before, "to": step} for before, step in seen]
    project.write("permit.states.yaml", json.dumps({"permit": machine}))
    novel = sum((each["before"], each["step"]) not in seen for each in events)

    def replay(source):
        scenario = {"fields": {"id": "case", "time": "at", "production": "done"}, "agent": {"python": "agent:decide"}}
        project.configure(scenario | {"contracts": "permit.states.yaml", "state": {"permit": source}}, AGENT)
        figures = project.replay(events)["scenarios"]["dispatch"]
        return figures["evaluated"], figures["state_violations"], figures["state_unknown"]

    assert replay({"field": "before", "id": "case"}) == (8577, novel, 0) != (8577, 0, 0)

    # A service knows only how each case ended, which is newer than its steps: that must accuse no legal one.
    last = {
        case: {"status": steps[-1][0], "as_of": datetime.fromisoformat(steps[-1][1]).timestamp() + 1}
        for case, steps in cases.items()
    }
    with json_server(lambda body: {each: last[each] for each in body["ids"]}) as (url, _):
        assert replay({"url": url, "timeout": "30s"}) == (8577, novel, 8577 - novel)
