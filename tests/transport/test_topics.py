import pytest

from shadowlane.config.kafka import Kafka
from shadowlane.errors import ShadowlaneError
from shadowlane.transport.topics import create_topics, ensure_topics, partition_counts


@pytest.mark.parametrize(
    ("there", "problem"),
    [({"checkpoints": 2}, "decisions is gone"), ({"checkpoints": 2, "decisions": 3}, "same number of partitions")],
)
async def test_checkpoints_that_do_not_belong_to_the_decisions_topic_are_refused(kafka, there, problem):
    ours = Kafka(**kafka)
    await create_topics(ours, {f"{ours.prefix}.{name}": (partitions, {}) for name, partitions in there.items()})
    while f"{ours.prefix}.checkpoints" not in await partition_counts(ours):
        pass
    with pytest.raises(ShadowlaneError, match=problem):
        await ensure_topics(ours)
