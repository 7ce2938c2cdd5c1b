import re
import shlex

import pytest

from shadowlane.config.service import Config
from tests.support.project import ROOT


def test_the_starter_works_with_the_commands_that_init_prints(project):
    printed = project.run("init", "my trial").stdout
    (cd, folder), *commands = (shlex.split(line) for line in printed.splitlines() if line.startswith("  "))
    assert (cd, folder) == ("cd", "my trial")
    project.folder /= folder
    for _, *arguments in commands:
        assert "warning" not in project.run(*arguments).stderr.lower()
    (found,) = project.sql("SELECT count(error) AS errors, avg(diverged) AS rate, avg(entropy) AS doubt FROM decisions")
    assert found["errors"] == 0
    assert found["rate"] < 0.01 < found["doubt"]
    assert (project.folder / "first.html").exists()


def test_the_starter_passes_the_manuals_case(project):
    project.run("init")
    name, text = re.search(r"(?s)# (cases/\S+)\n(.*?)```", (ROOT / "docs/cases.md").read_text()).groups()
    assert project.json("cases", "run", project.write(name, text))["passed"] == 1


def test_the_settings_that_the_starter_comments_out_are_valid(project):
    assert project.json("init")["files"] == ["shadowlane.yaml", "my_agent.py"]
    text = re.sub(r"(?m)^( *)# ( *[a-z]+:)", r"\1\2", (project.folder / "shadowlane.yaml").read_text())
    config = Config.load(project.write("shadowlane.yaml", text))
    scenario = config.scenarios["dispatch"]
    assert config.kafka
    assert (scenario.topic, scenario.start, scenario.rollout.gates.strong.running) == ("orders", "earliest", 3600)


@pytest.mark.parametrize("name", ["shadowlane.yaml", "my_agent.py"])
def test_init_writes_nothing_when_one_of_its_files_is_there(project, name):
    project.write(name, "mine")
    assert f"will not overwrite {name}" in project.run("init", code=2).stderr
    assert {path.name: path.read_text() for path in project.folder.iterdir()} == {name: "mine"}


def test_init_names_a_folder_that_it_cannot_make(project):
    project.write("notes", "")
    assert "is a file" in project.run("init", "notes", code=2).stderr
    assert "cannot write notes/trial" in project.run("init", "notes/trial", code=1).stderr
