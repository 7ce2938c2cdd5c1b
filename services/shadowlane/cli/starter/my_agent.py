"""A starter agent: it chooses a pool of vehicles for a simulated freight order. Put your own logic in `decide`."""

import math
from typing import Any


def decide(event: dict[str, Any]) -> dict[str, Any]:
    """The event is production's, less its decision. `shadowlane simulate --events 1` prints one."""
    order = event["order"]
    heavy = order["has_large_item"] or order["weight_kg"] > 500
    urgent = order["type"] in ("express", "government")

    # What counts against vans, trucks and partners, in minutes.
    costs = {"pool_A": 12 if heavy else 0, "pool_B": 0 if heavy else 5, "pool_C": 10 if urgent else 5}
    if order["account"] == "vip":
        del costs["pool_C"]
    for name in costs:
        pool = event["pools"][name]
        costs[name] += pool["eta_min"] + 6 * pool["load"]

    best = min(costs, key=lambda name: costs[name])
    return {
        # Only the choice is required. It is compared with production's, and may be any JSON value.
        "choice": best,
        # How much the agent favours each option. The more even they are, the higher the entropy.
        "weights": {name: math.exp(costs[best] - cost) for name, cost in costs.items()},
        # Shown in traces and audits.
        "reasons": [f"{best} costs least, at {costs[best]:.1f} minutes"],
    }
