"""Reads the store from a command: directly, or through the service that holds it."""

import socket
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

import orjson

from shadowlane.config.service import Config
from shadowlane.errors import UnavailableError, UsageError
from shadowlane.store.lock import FolderBusyError
from shadowlane.store.migrations import open_store
from shadowlane.store.query import Reader, read_only_query


@contextmanager
def reading(config: Config) -> Iterator[Reader]:
    try:
        store = open_store(config, "sql")
    except FolderBusyError as busy:
        if not busy.holder.socket:
            raise
        yield Reader(partial(_ask_service, busy.holder.socket))
    else:
        with closing(store):
            yield Reader(partial(read_only_query, store))


def _ask_service(path: str, query: str, parameters: Mapping[str, Any]) -> bytes:
    try:
        with socket.socket(socket.AF_UNIX) as service:
            service.connect(path)
            service.sendall(orjson.dumps([query.encode(errors="replace").decode(), parameters]))
            service.shutdown(socket.SHUT_WR)
            if not (reply := service.makefile("rb").read()):
                raise ConnectionResetError(0, "it stopped")
    except OSError as error:
        raise UnavailableError(f"the running service holds the store, and cannot be asked: {error.strerror}") from None
    if reply.startswith(b'{"refused"'):
        raise UsageError(orjson.loads(reply)["refused"])
    return reply
