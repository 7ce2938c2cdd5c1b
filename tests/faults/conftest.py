import pytest


@pytest.fixture
def kafka(kafka):
    """So that a dead worker's partitions move soon."""
    return kafka | {"session": "3s"}
