"""Queries that can change nothing: a user's own, and those behind the commands and pages that only read."""

import re
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

import orjson

from shadowlane.errors import UsageError
from shadowlane.store.connection import Store, StoreError

_SETTINGS = {
    "output_format_json_quote_64bit_integers": 0,
    "output_format_json_quote_denormals": 0,
    "date_time_output_format": "iso",
    "do_not_merge_across_partitions_select_final": 0,
    "max_result_bytes": 1 << 30,
    "readonly": 1,  # last, because it forbids changing the others
}
_VIEWS = "decisions, findings, audits, windows, alerts, mode_changes, totals, contracts, dead_letters and runs"


class Reader:
    """Gives JSON values, whether the store is open here or in the running service."""

    def __init__(self, query: Callable[[str, Mapping[str, Any]], bytes]) -> None:
        self._query = query

    def table(self, sql: str, /, **parameters: Any) -> tuple[list[str], list[list[Any]]]:
        result = orjson.loads(self._query(sql, parameters))
        return [column["name"] for column in result["meta"]], result["data"]

    def rows(self, sql: str, /, **parameters: Any) -> list[dict[str, Any]]:
        names, rows = self.table(sql, **parameters)
        return [dict(zip(names, row, strict=True)) for row in rows]


def read_only_query(store: Store, sql: str, parameters: Mapping[str, Any] | None = None, seconds: int = 0) -> bytes:
    """The result as JSON: `meta` lists the columns, and `data` has a list of values for each row."""
    try:
        # The engine's own printer takes exactly one statement, and puts each clause on a line of its own.
        statement = store.rows("SELECT formatQuery({text:String}) AS sql", text=sql)[0]["sql"]
        if not re.match(r"\(*(SELECT|WITH|SHOW|DESCRIBE|EXPLAIN|EXISTS)\b", statement):
            raise UsageError("only a query that reads is allowed, such as SELECT, SHOW or DESCRIBE")
        if re.search(r"^\s*(INTO OUTFILE|FORMAT) ", statement, re.MULTILINE):
            raise UsageError("leave out INTO OUTFILE and FORMAT; use --json, and redirect the output")
        with closing(store.connect({"max_execution_time": seconds} | _SETTINGS)) as client, store.errors():
            return client.raw_query(statement, dict(parameters or {}), fmt="JSONCompact")
    except StoreError as error:
        message = str(error).removeprefix(f"ClickHouse at {store.name}: ").partition(": In scope SELECT formatQuery")[0]
        raise UsageError(f"{message}\nThe views are {_VIEWS}." if "UNKNOWN_TABLE" in message else message) from None
