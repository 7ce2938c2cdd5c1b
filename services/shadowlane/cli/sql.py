"""`shadowlane sql`."""

import socket
from contextlib import closing
from typing import Any

import orjson

from shadowlane.cli.output import Output, plain_table
from shadowlane.config.service import Config
from shadowlane.errors import UnavailableError, UsageError
from shadowlane.store.lock import FolderBusyError
from shadowlane.store.migrations import open_store
from shadowlane.store.query import read_only_query


def sql(config: Config, query: str, output: Output) -> None:
    try:
        with closing(open_store(config, "sql")) as store:
            reply = read_only_query(store, query)
    except FolderBusyError as busy:
        if not busy.holder.socket:
            raise
        reply = _ask_service(busy.holder.socket, query)
    result: dict[str, Any] = orjson.loads(reply)
    if "refused" in result:
        raise UsageError(result["refused"])
    names = [column["name"] for column in result["meta"]]
    if output.as_json:
        output.json([dict(zip(names, row, strict=True)) for row in result["data"]])
    else:
        output.text(plain_table(names, result["data"]))


def _ask_service(path: str, query: str) -> bytes:
    try:
        with socket.socket(socket.AF_UNIX) as service:
            service.connect(path)
            service.sendall(query.encode())
            service.shutdown(socket.SHUT_WR)
            if reply := service.makefile("rb").read():
                return reply
            raise ConnectionResetError(0, "it stopped")
    except OSError as error:
        raise UnavailableError(f"the running service holds the store, and cannot be asked: {error.strerror}") from None
