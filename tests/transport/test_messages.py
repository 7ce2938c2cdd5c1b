import asyncio
import random

import pyarrow as pa
import pytest

from shadowlane.errors import ShadowlaneError
from shadowlane.monitor.changelog import Changelog
from shadowlane.transport.messages import MAX_BYTES, ForeignMessageError, Message, pack_decisions
from tests.support.core import evaluate, event


def test_a_large_chunk_is_cut_into_messages_that_each_stand_alone():
    rng = random.Random(1)
    chunk = evaluate([b"bad" if i % 7 == 0 else event(i, was=rng.randbytes(4000).hex()) for i in range(500)])
    packed = list(pack_decisions("s", chunk))
    assert len(packed) > 4
    assert max(map(len, packed)) <= MAX_BYTES
    messages = [Message.unpack(data).tables for data in packed]
    for tables in messages:
        evaluated = [row["offset"] for row in tables["positions"].to_pylist() if row["fate"] == 0]
        assert tables["decisions"]["order_id"].to_pylist() == [f"o{offset}" for offset in evaluated]
    assert pa.concat_tables(tables["positions"] for tables in messages) == chunk.positions


def test_a_strangers_message_and_a_newer_format_are_told_apart():
    with pytest.raises(ForeignMessageError):
        Message.unpack(b'{"order": 1}')
    with pytest.raises(ShadowlaneError, match="newer Shadowlane"):
        Message.unpack(Message("s").pack().replace(b'"shadowlane":1', b'"shadowlane":99'))


class FailingTable:
    """A Faust table whose broker acknowledges only so many writes."""

    def __init__(self):
        self.data, self.allowed = {}, 99
        self.get = self.data.get

    async def send_changelog(self, partition, key, value):
        assert len(value) <= MAX_BYTES
        self.allowed -= 1
        if self.allowed < 0:
            raise ConnectionError


@pytest.mark.parametrize("acknowledged", range(4))
def test_a_checkpoint_cut_off_at_any_write_leaves_the_one_before(acknowledged):
    table, rng = FailingTable(), random.Random(1)
    changelog, old = Changelog(table), rng.randbytes(2 * MAX_BYTES + 1)
    for data in (b"first", old):
        asyncio.run(changelog.save("s", 0, data))
    table.allowed = acknowledged
    with pytest.raises(ConnectionError):
        asyncio.run(changelog.save("s", 0, old[::-1]))
    assert Changelog(table).load("s") == old
