import json
from datetime import UTC, datetime

import pyarrow as pa

from shadowlane.store.writer import TABLES
from shadowlane.transport.messages import Message
from tests.support.core import evaluate, event
from tests.support.project import eventually
from tests.support.topics import everything

PHONE, NAME = "13800138000", 'Zoë "Z" Example'
AGENT = """
def decide(event):
    who = event["customer"]
    if event["crash"]:
        raise KeyError(who)
    action = {"entity": "driver", "id": "d", "from": "busy", "to": "idle", "call": who["phone"]}
    return {"choice": {"pool": "B", "call": who["phone"]}, "reasons": [f"for {who['name']}"], "actions": [action]}
"""
SCENARIO = {
    "fields": {"id": "id", "time": "at", "production": "was"},
    "agent": {"python": "agent:decide"},
    "mask": ["customer.phone", "customer.name", "stops.door"],
    "contracts": "c",
    "state": {"driver": {"field": "status"}},
    "rollout": {"mode": "strong", "holdout": 0, "deadline": "20s"},
}


def order(number, **more):
    personal = {"customer": {"phone": int(PHONE), "name": NAME}, "stops": [{"door": "7q"}], "note": f"ring {PHONE}"}
    facts = {"id": number, "at": datetime.now(UTC).isoformat(), "was": {"pool": "A"}, "status": "idle", "crash": False}
    return facts | personal | more


def test_a_masked_value_appears_in_no_table_topic_log_or_page(project, kafka):
    project.write("c/r.v1.rule", 'RULE r VERSION 1 WHEN customer.name != "" THEN call = customer.phone + 0 END RULE')
    project.write("c/d.states.yaml", "driver: {states: [idle, busy], transitions: [{from: idle, to: busy}]}")
    project.configure(SCENARIO, AGENT, kafka=kafka)
    service = project.serve()
    eventually(lambda: service.metric("shadowlane_leased"), 1)

    assert service.post("/v1/decide/dispatch", [order(1)])[1]["execute"] == {"pool": "B", "call": int(PHONE)}
    broken = json.dumps(order(3)).encode()[:-9]
    service.post("/v1/events/dispatch", [order(2, crash=True), broken, order(4, at=f"tel {PHONE}"), order(5)])
    stored = "SELECT (SELECT count() FROM audits) + (SELECT count() FROM dead_letters)"
    stored += " + countIf(state_violation) FROM decisions"
    eventually(lambda: project.value(stored), 7)

    texts = [service.get(f"/{page}?order={n}")[1] for page in ("trace", "v1/trace") for n in (1, 2)]
    texts += [service.get("/report")[1], service.log()]
    texts += [str(project.sql(f"SELECT * FROM {table}")) for table in set(TABLES.values())]
    for topic in ("decisions", "audits"):
        messages = map(Message.unpack, everything(kafka, f"{kafka['prefix']}.{topic}"))
        texts += [str(pa.Table.to_pylist(table)) for each in messages for table in each.tables.values()]
    (compensation,) = everything(kafka, f"{kafka['prefix']}.compensations")
    text = "\n".join([*texts, compensation.decode()])
    assert [secret for secret in (PHONE, "Zoë", "Zo\\u00eb", "7q") if secret in text] == []
    assert all(shown in text for shown in ("ring ***", "KeyError", "customer.name ‹***›", "bad_time"))


def test_a_masked_part_of_a_decision_is_still_compared():
    was = {"driver": "d1", "pin": 12}
    chunk = evaluate([event(was=was)], lambda _: {"choice": was | {"pin": 13}}, mask=["was.pin"])
    (row,), (audit,) = chunk.decisions.to_pylist(), chunk.audits.to_pylist()
    assert (row["diff_fields"], json.loads(row["production"])) == (["pin"], {"driver": "d1", "pin": "***"})
    assert json.loads(row["choice"]) == json.loads(audit["answer"])["choice"] == {"driver": "d1", "pin": "***"}
    assert json.loads(audit["diff"]) == [{"field": "pin", "agent": "***", "production": "***"}]


def test_a_short_name_is_masked_and_the_time_that_shares_digits_with_a_masked_value_is_not():
    events = [event(was="B", home={"names": ["张伟", "Bob"], "zip": 2026})]
    chunk = evaluate(events, lambda _: {"choice": "A", "reasons": ["给张伟和Bob, not Bobby"]}, mask=["home"])
    (audit,) = chunk.audits.to_pylist()
    assert (json.loads(audit["answer"])["reasons"], json.loads(audit["event"])["at"]) == (
        ["给***和***, not Bobby"],
        events[0]["at"],
    )


def test_masking_a_field_that_every_decision_stores_is_refused(project):
    project.configure(SCENARIO | {"mask": ["id"]})
    assert "covers `fields.id`" in project.run("check", code=2).stderr
