import gzip
import json
import shlex
import subprocess
from unittest.mock import Mock

from shadowlane.cli.modes import set_mode
from tests.support.orders import AGENT, FIELDS, SCENARIO, orders
from tests.support.project import COMMAND, as_lines, free_port


def test_the_demo_tells_of_promotion_a_regression_and_the_downgrade(project):
    printed = project.run("demo").stdout
    story = ["深圳: observe to weak", "深圳: weak to strong", "ALERT", "深圳: strong to weak"]
    assert sorted(story, key=printed.index) == story
    assert printed.count("strong to weak") == 1
    assert "flags.ranker" in (project.folder / "shadowlane-demo/report.html").read_text()
    _, _, *config = shlex.split(next(line for line in printed.splitlines() if " run -c " in line))
    (alert,) = project.json("sql", "SELECT id FROM alerts WHERE signal = 'divergence'", *config)
    (cause, *_) = project.json("causes", "--alert", alert["id"], *config)["causes"]
    assert (cause["field"], cause["value"]) == ("flags.ranker", "r42")


def test_check_shows_how_the_first_events_map(project):
    project.configure(SCENARIO, AGENT)
    first, *_ = events = list(orders(9))
    report = project.json("check", project.write("a.jsonl", as_lines(events)))
    shown = report["findings"][-1]["events"]
    assert (report["ok"], len(shown)) == (True, 5)
    assert (shown[0]["order_id"], shown[0]["city"]) == (first["order"]["id"], first["city"])
    assert (shown[0]["time"], shown[0]["production"]) == ("2026-03-02T04:00:00Z", first["dispatch"]["pool"])


def test_check_names_each_part_that_is_wrong(project):
    scenario = {"fields": FIELDS | {"city": "citty"}, "agent": {"url": f"http://127.0.0.1:{free_port()}/"}}
    project.configure(scenario, kafka={"brokers": f"127.0.0.1:{free_port()}"})
    printed = project.run("check", project.write("a.jsonl", as_lines(orders(2))), code=1).stdout
    for problem in ("FAIL  kafka", "nothing answers at", "Did you mean 'city'?", "ok    store"):
        assert problem in printed


def test_check_reads_a_pipe_for_every_scenario_and_fails_on_an_empty_file(project):
    project.configure(None, AGENT, scenarios={"a": SCENARIO, "b": SCENARIO})
    command = [*COMMAND, "check", "/dev/stdin", "--json"]
    piped = subprocess.run(command, input=as_lines(orders(3)), cwd=project.folder, capture_output=True, check=True)
    shown = {each["part"]: len(each["events"]) for each in json.loads(piped.stdout)["findings"] if each["events"]}
    assert shown == {"a": 3, "b": 3}
    assert "no events in the files" in project.run("check", project.write("empty.jsonl", ""), code=1).stdout


def test_a_user_without_a_name_can_set_a_mode(monkeypatch):
    monkeypatch.setattr("getpass.getuser", Mock(side_effect=KeyError("uid not found")))
    set_mode(service := Mock(), "dispatch", "observe", None, None, "", False)
    assert service.call.call_args.args[-1]["who"] == "operator"


def test_an_address_without_a_scheme_is_bad_usage(project):
    project.configure(SCENARIO, AGENT)
    assert "must start with http" in project.run("mode", "--url", f"127.0.0.1:{project.port}", code=2).stderr


def test_a_missing_or_wrong_config_is_bad_usage(project):
    assert "no shadowlane.yaml here" in project.run("check", code=2).stderr
    project.write("other.yaml", "scenario: {}")
    assert "other.yaml:1: scenario: unknown key" in project.run("sql", "SELECT 1", "-c", "other.yaml", code=2).stderr


def test_simulate_is_seeded_and_writes_to_a_file_or_stdout(project):
    arguments = ["simulate", "--duration", "10m", "--fault", "poor-gps"]
    written = project.json(*arguments, "--out", "a.jsonl.gz")["events"]
    text = project.run(*arguments).stdout
    assert gzip.decompress((project.folder / "a.jsonl.gz").read_bytes()).decode() == text
    assert len([json.loads(line) for line in text.splitlines()]) == written > 0
    assert project.run(*arguments, "--seed", 2).stdout != text
    assert "road-closure" in project.run("simulate", "--fault", "flood", code=2).stderr
    assert "writes JSON Lines" in project.run("simulate", "--out", "a.pq", code=2).stderr
