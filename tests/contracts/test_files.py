import codecs
import json
import shutil

import pytest

from shadowlane.contracts.files import ContractError
from shadowlane.contracts.snapshot import Snapshot
from tests.support.project import ROOT

RULE = "RULE a VERSION 1\n  THEN fee = 1\nEND RULE\n"
MACHINE = "d:\n  states: [idle, busy]\n  transitions:\n    - {from: idle, to: busy}\n"


def load(folder, files):
    for name, text in files.items():
        (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return Snapshot.load([folder])


def other(name, clause):
    return f"RULE {name} VERSION 1\n  {clause}\n  THEN fee = 2\nEND RULE\n"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.v1.rule": RULE.replace("THEN", "THNE")}, "a.v1.rule:2:3: unexpected 'THNE'; did you mean THEN?"),
        ({"a.v1.rule": RULE.replace("  THEN", "  when x > 1 THEN")}, ":2:3: unexpected 'when'; did you mean WHEN?"),
        ({"a.v1.rule": RULE.replace("= 1", "= 1 +")}, "a.v1.rule:3:1: unexpected END"),
        ({"a.v1.rule": other("a", "WHEN x > 1 AND")}, "a.v1.rule:3:3: unexpected THEN; something is missing"),
        ({"a.v1.rule": RULE.replace("END RULE", "")}, "a rule ends with END RULE"),
        ({"a.v1.rule": RULE + RULE}, "a.v1.rule:4:1: unexpected 'RULE'; a file holds one rule"),
        ({"a.v1.rule": RULE.replace("fee = 1", "IF x THEN a = 1\n            b = 2")}, ":3:13: this is indented under"),
        ({"a.v1.rule": RULE.replace("fee", "decision")}, "or `choice` for a plain decision"),
        ({"a.v1.rule": other("a", "VALID FROM 2027-02-30")}, ":2:14: 2027-02-30 is not a date"),
        ({"a.v1.rule": other("a", "VALID FROM 2027-02-02 UNTIL 2027-02-01")}, "would never apply"),
        ({"a.v1.rule": RULE.replace("VERSION 1", "VERSION latest")}, ":1:16: 'latest' is not a version"),
        ({"a.latest.rule": RULE}, '"latest" is not a version; name the file a.v1.rule'),
        ({"a.rule": RULE}, "must end in the rule's version"),
        ({"a.v11.rule": RULE}, "must end in the rule's version"),
        ({"a.v2.1.rule": RULE}, "must end in the rule's version"),
        ({"a.v1.rule": RULE, "a.v2.rule": RULE.replace("N 1", "N 2")}, "a is also in"),
        ({"a.v1.rule": RULE, "b.v1.rule": other("b", "AFTER aa")}, "not in this set; did you mean 'a'?"),
        ({"a.v1.rule": other("a", "AFTER b"), "b.v1.rule": other("b", "AFTER a")}, "a circle"),
        ({"a.v1.rule": RULE.encode("utf-16")}, "save it as UTF-8"),
        ({"a.v1.rule": RULE, "b.v1.rule.txt": RULE}, "its name must end in .rule"),
        ({"a.v1.rule": "#" * 300_000}, "over the limit"),
        ({"notes.md": ""}, "no contracts here"),
        ({"a.json": '{"rule_id": "a", "version": 1, "effect": [{"set": "x", "to": {"eval": "1"}}]}'}, "not an expr"),
        ({"a.json": '{"rule_id": "a", "version": 1, "efect": []}'}, "did you mean 'effect'?"),
        ({"d.states.yaml": MACHINE.replace("to: busy", "to: bussy")}, ":4: d.transitions.0.to: unknown state 'bussy'"),
        ({"d.states.yaml": MACHINE.replace("}", ", condition: 'a = 1'}")}, ":4: d.transitions.0.condition: column 3"),
        ({"d.states.yaml": MACHINE, "e.states.yaml": MACHINE}, "has a machine already"),
    ],
)
def test_a_broken_set_is_refused_with_the_place_and_a_hint(tmp_path, files, message):
    with pytest.raises(ContractError) as caught:
        load(tmp_path, files)
    assert message in str(caught.value)


@pytest.mark.parametrize("name", ["a.v1.rule", "a_v1.rule", "a-1.rule", "a@1.rule", "01_a.v1.0.rule", "A.V1.RULE"])
def test_the_version_may_be_joined_to_the_name_in_any_usual_way(tmp_path, name):
    assert [rule.name for rule in load(tmp_path, {name: RULE}).rules] == ["a"]


def test_a_snapshot_is_known_by_its_content_and_not_by_its_folder_or_line_ends(tmp_path):
    original = Snapshot.load([ROOT / "contracts/pricing"])
    folder = shutil.copytree(ROOT / "contracts/pricing", tmp_path / "elsewhere")
    for path in folder.iterdir():
        path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n"))
    assert Snapshot.load([folder]).id == original.id
    assert load(folder, {"a.v1.rule": RULE}).id != original.id


def test_check_warns_of_an_unreachable_state_and_fails_on_a_mistake(project):
    project.write("c/d.states.yaml", MACHINE.replace("busy]", "busy, lost]"))
    assert project.json("contracts", "check", "c")["warnings"] == [
        "c/d.states.yaml:2: d.states: the state lost is unreachable"
    ]
    project.write("c/a.v1.rule", RULE.replace("= 1", "== 1"))
    assert "c/a.v1.rule:2:12:" in project.run("contracts", "check", "c", code=1).stdout
    shipped = project.json("contracts", "check", ROOT / "contracts")
    assert (shipped["warnings"], shipped["sets"][0]["machines"]) == ([], ["driver", "order", "pool"])


def test_compiled_json_loads_and_turns_back_into_rule_text(project):
    source = ROOT / "contracts/pricing"
    contracts = json.loads(project.run("contracts", "compile", source).stdout)
    assert contracts[3]["rule_id"] == "night_premium"
    assert contracts[3]["audit_path"] == ["local.time", "order.type", "order.account", "fee"]
    project.run("contracts", "compile", project.write("all.json", json.dumps(contracts)), "--out", "back")
    rules = Snapshot.load([source]).rules
    assert Snapshot.load([project.folder / "all.json"]).rules == Snapshot.load([project.folder / "back"]).rules == rules


def test_graph_draws_the_dependencies_and_each_flow(project):
    project.write("c/a.v1.rule", RULE)
    project.write("c/b.v1.rule", other("b", 'AFTER a USED BY risk WHEN x == "<b>"'))
    drawn = project.json("contracts", "graph", "c")
    assert drawn["dependencies"].split("\n  ")[3:] == ['user0(["risk"])', "rule0 --> rule1", "rule1 -.-> user0"]
    assert 'n1{"WHEN x == #34;#60;b#62;#34;"}\n  n0 --> n1\n  n2["fee = 2"]\n  n1 -->|yes| n2' in drawn["flows"]["b.v1"]
