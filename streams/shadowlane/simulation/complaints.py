"""Simulated outcomes: customers complain more, the longer they wait."""

from collections.abc import Iterable, Iterator
from random import Random
from typing import Any


def with_outcomes(events: Iterable[dict[str, Any]], outcomes: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Passes the events on, and adds to `outcomes` as it does."""
    random = Random(0)
    for event in events:
        if random.random() < (event["pools"][event["dispatch"]["pool"]]["eta_min"] / 100) ** 2:
            outcomes.append({"order_id": event["order"]["id"], "complaint": True})
        yield event
