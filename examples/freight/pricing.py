"""A pricing agent that asks a tool for the driver's level, and tries twice more when that fails."""

import json
import os
import urllib.request
from datetime import datetime
from typing import Any

from shadowlane.simulation.production import price


def quote(event: dict[str, Any]) -> dict[str, Any]:
    tools = event.get("tools_url") or os.environ["FREIGHT_TOOLS_URL"]  # a case gives the address of its stubs
    driver = driver_of(tools, event["driver"]["id"])
    return {"choice": {"fee": price(event | {"driver": driver}, datetime.fromisoformat(event["decided_at"]).hour)}}


def driver_of(tools: str, driver_id: str, retries: int = 2) -> dict[str, Any]:
    try:
        with urllib.request.urlopen(f"{tools}/get_driver", json.dumps({"id": driver_id}).encode(), timeout=4) as reply:
            return {"level": json.load(reply)["level"]}
    except (OSError, ValueError, TypeError):
        if not retries:
            raise
        return driver_of(tools, driver_id, retries - 1)
