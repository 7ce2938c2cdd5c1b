import re
import shlex

from tests.support.project import ROOT


def test_the_readmes_own_agent_config_and_commands_work(project):
    readme = (ROOT / "README.md").read_text()
    for block, name in re.findall(r"```(?:python|yaml)\n(# (\S+)\n.*?)```", readme, re.DOTALL):
        project.write(name, block)
    commands = re.findall(r"^shadowlane (.*)", readme, re.MULTILINE)
    outputs = [project.run(*shlex.split(command, comments=True)) for command in commands]
    assert "深圳" in outputs[-1].stdout
    assert project.value("SELECT count(error) FROM decisions") == 0
