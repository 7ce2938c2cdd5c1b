from tests.support.orders import AGENT, POOLS, SCENARIO, orders
from tests.support.project import as_lines

MODEL = """
import numpy as np
import pyarrow as pa
POOLS = np.array(["pool_A", "pool_B", "pool_C"])

def decide(batch):
    assert batch.schema.names == [*(f"scores.{pool}" for pool in POOLS), "city"]
    assert len(batch) <= 400 and not any(column.null_count for column in batch.columns)
    scores = np.column_stack([batch[f"scores.{pool}"].to_numpy(zero_copy_only=False) for pool in POOLS])
    choice = POOLS[scores.argmax(axis=1)]
    if "short" in batch["city"].to_pylist():
        return {"choice": pa.array(choice[1:])}
    return {"choice": choice, "weights": dict(zip(POOLS.tolist(), scores.T)), "version": "1"}
"""
COLUMNS = {f"scores.{pool}": "number" for pool in POOLS} | {"city": "text"}
COLUMNAR = SCENARIO | {"agent": {"python": "model:decide", "columns": COLUMNS, "batch_size": 400}}
ROWS = (
    "SELECT decision_id, choice, entropy, diverged, audited, agent_version FROM decisions WHERE run = '{}' ORDER BY 1"
)


def test_arrays_give_the_decisions_of_the_same_agent_called_event_by_event(project):
    events = [event | {"broken": False} for event in orders(1500)]
    project.write("model.py", MODEL)
    project.configure(SCENARIO, AGENT)
    project.replay(events, "--run", "plain")
    project.configure(COLUMNAR)
    assert project.replay(events, "--run", "columnar")["scenarios"]["dispatch"]["compared"] == 1500
    assert project.sql(ROWS.format("columnar")) == project.sql(ROWS.format("plain"))


def test_a_value_of_another_type_costs_its_event_and_a_short_array_its_call(project):
    events = list(orders(500))
    events[3]["scores"]["pool_A"], events[4]["scores"]["pool_A"], events[450]["city"] = "high", 2**60 + 1, "short"
    project.write("model.py", MODEL)
    project.configure(COLUMNAR)
    project.replay(events)
    failed = project.sql("SELECT error_detail AS why, count() AS n FROM audits WHERE why != '' GROUP BY why ORDER BY n")
    assert [tuple(row.values()) for row in failed] == [
        ("scores.pool_A is 'high', and `agent.columns` says number", 1),
        ("an array of the answer has 98 values for 99 events", 99),
    ]
    failed = project.sql("SELECT order_id FROM audits WHERE error_detail LIKE '%high%'")
    assert failed == [{"order_id": events[3]["order"]["id"]}]


def test_a_column_that_is_hidden_or_that_no_event_has_is_refused(project):
    project.write("model.py", "def decide(batch): return {'choice': ['pool_A'] * len(batch)}")
    project.configure(SCENARIO | {"agent": {"python": "model:decide", "columns": {"dispatch.pool": "text"}}})
    assert "the agent never sees dispatch.pool" in project.run("check", code=2).stderr
    project.configure(SCENARIO | {"agent": {"python": "model:decide", "columns": {"cty": "text"}}})
    file = project.write("events.jsonl", as_lines(orders(5)))
    assert "no event has 'cty'. Did you mean 'city'?" in project.run("replay", file, code=1).stderr
