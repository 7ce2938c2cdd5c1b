"""The embedded store admits one process, so `shadowlane sql` asks the running service.

It asks over a Unix socket that only the service's own user can open, never over the API: a query can read files.
"""

import asyncio
import socket
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import orjson

from shadowlane.config.service import Config
from shadowlane.errors import ShadowlaneError
from shadowlane.runtime.process import blocking
from shadowlane.store.connection import Store
from shadowlane.store.migrations import open_store
from shadowlane.store.query import read_only_query
from shadowlane.transport.patience import patiently


@asynccontextmanager
async def shared_store(config: Config) -> AsyncIterator[Store]:
    """Opens the store for the service, and answers queries for as long as it is open."""
    one_at_a_time = asyncio.Lock()  # so that queries cannot take every thread from the inserts

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        sql = (await reader.read()).decode(errors="replace")
        try:
            async with one_at_a_time:
                reply = await blocking(read_only_query, store, sql)
        except ShadowlaneError as error:
            reply = orjson.dumps({"refused": str(error)})
        with suppress(ConnectionError):
            writer.write(reply)
            await writer.drain()
        writer.close()

    with tempfile.TemporaryDirectory(prefix="shadowlane-") as private, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path := f"{private}/sql")
        listener.listen()
        store = await patiently(blocking, open_store, config, "run", path)
        try:
            async with await asyncio.start_unix_server(answer, sock=listener):
                yield store
        finally:
            async with one_at_a_time:
                store.close()
