import json
import shutil
import tarfile
from pathlib import Path

import pytest

from tests.released.steps import use_config


@pytest.fixture(scope="session")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(Path(__file__).with_name("3417c15.tar.xz")) as tar:
        tar.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="session")
def printed(unpacked):
    """What the release printed and answered."""
    return json.loads((unpacked / "printed.json").read_bytes())


@pytest.fixture
def project(project, unpacked):
    """A user's folder as the release left it."""
    shutil.copytree(unpacked / "project", project.folder, symlinks=True, dirs_exist_ok=True)
    use_config(project, "folder.yaml")
    return project
