"""Reads audits back."""

from collections.abc import Iterator
from typing import Any

from shadowlane.store.query import Reader

_PAGE = 20_000


def hot_audits(reader: Reader, run: str, scenario: str) -> Iterator[list[dict[str, Any]]]:
    """Those that still have their event, in pages."""
    after = ""
    while page := reader.rows(
        f"""SELECT decision_id, order_id, weight, event FROM audits
            WHERE run = {{run:String}} AND scenario = {{scenario:String}} AND decision_id > {{after:String}}
              AND event IS NOT NULL ORDER BY decision_id LIMIT {_PAGE}""",
        run=run,
        scenario=scenario,
        after=after,
    ):
        yield page
        after = page[-1]["decision_id"]
