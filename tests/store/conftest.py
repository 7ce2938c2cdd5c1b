from contextlib import closing

import pytest

from shadowlane.config.service import Config
from shadowlane.store.migrations import open_store
from tests.support.orders import SCENARIO


@pytest.fixture
def config(project):
    return Config.load(project.configure(SCENARIO))


@pytest.fixture
def store(config):
    with closing(open_store(config, "replay")) as store:
        yield store
