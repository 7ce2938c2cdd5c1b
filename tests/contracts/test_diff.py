import pytest

from tests.support.project import as_lines

BASE = "RULE base VERSION 1 USED BY billing THEN fee = base END RULE"
NIGHT = """{}RULE night VERSION {} AFTER base USED BY pricing
WHEN local.hour >= 22 THEN fee = fee + min(fee / 2, {}) END RULE"""
TAX = "RULE tax VERSION {} AFTER night USED BY ledger THEN fee = {} END RULE"
EVENTS = [{"at": f"2027-03-01T{i % 24:02}:00:00Z", "base": i, "was": {"fee": 0}, "said": 1} for i in range(240)]


@pytest.fixture
def sets(project):
    project.configure({"fields": {"time": "at", "production": "was"}, "agent": {"recorded": "said"}})
    project.write("events.jsonl", as_lines(EVENTS))
    for folder in ("old", "new"):
        project.write(f"{folder}/base.v1.rule", BASE)
    project.write("old/night.v1.rule", NIGHT.format("", 1, 25))
    project.write("old/tax.v1.rule", TAX.format(1, "fee * 2"))
    project.write("new/tax.v2.rule", TAX.format(2, "fee + fee"))
    return lambda on="events.jsonl", code=0: project.json("contracts", "diff", "old", "new", "--on", on, code=code)


def test_diff_counts_and_sums_what_changes_and_fails_until_it_is_marked(project, sets):
    gains = [2 * (min(i / 2, 40) - 25) for i in range(240) if i % 24 >= 22 and i > 50]
    project.write("new/night.v2.rule", NIGHT.format("", 2, 40))
    result = sets(code=1)
    assert (result["decisions"], result["changed"]) == (240, len(gains))
    assert (result["targets"][0]["difference"], result["targets"][0]["largest"]) == (sum(gains), 30)
    assert (result["unmarked"], result["consumers"]) == (["night"], ["ledger", "pricing"])

    project.write("new/night.v2.rule", NIGHT.format("BREAKING ", 2, 40))
    project.run("replay", "events.jsonl", "--run", "march")  # every decision diverges, so each has an audit
    assert sets("march")["targets"] == sets()["targets"] == result["targets"]


def test_a_rewording_passes_and_a_removed_or_new_rule_does_not(project, sets):
    project.write("new/night.v1.rule", NIGHT.format("", 1, 25))
    assert sets()["changed"] == 0
    project.write("new/floor.v1.rule", "RULE floor VERSION 1 WHEN base < 3 REQUIRE decision.fee > 0 END RULE")
    (project.folder / "new/tax.v2.rule").unlink()
    assert {rule["rule"]: rule["changed"] for rule in sets(code=1)["rules"]} == {"tax": 239, "floor": 3}
    assert "neither a file nor a run" in project.run("contracts", "diff", "old", "new", "--on", "x", code=2).stderr
