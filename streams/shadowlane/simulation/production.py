"""The simulated production system: which pool gets an order, and for what fee."""

from decimal import ROUND_HALF_UP, Decimal
from typing import Any

VANS, TRUCKS, PARTNERS = POOLS = ("pool_A", "pool_B", "pool_C")
_LOAD_MINUTES = 6.0
_FULL_MINUTES = 60.0
_REBOOKING_MINUTES = 4.0
_BARRED_MINUTES = 1000
_CHARGED_KG_PER_M3 = 200
_CENT = Decimal("0.01")


def handicaps(event: dict[str, Any]) -> dict[str, float]:
    """What counts against each pool besides its time to the pickup, in minutes."""
    order = event["order"]
    heavy = order["has_large_item"] or order["weight_kg"] > 500
    cared_for = order["type"] in ("express", "government")
    fit = {VANS: 12 if heavy else 0, TRUCKS: 0 if heavy else 5, PARTNERS: 10 if cared_for else 5}
    if order["account"] == "vip" or (event["weather"] == "storm" and order["distance_km"] > 20):
        fit[PARTNERS] = _BARRED_MINUTES
    return {
        name: fit[name] + (_LOAD_MINUTES * pool["load"] if pool["load"] < 1 else _FULL_MINUTES)
        for name, pool in event["pools"].items()
    }


def choose_pool(event: dict[str, Any], etas: dict[str, float], booked: str | None) -> str:
    """The cheapest pool. `etas` come from vehicle trackers; the event's come from phones."""
    costs = handicaps(event)
    if booked:
        costs[booked] -= _REBOOKING_MINUTES
    return min(POOLS, key=lambda pool: etas[pool] + costs[pool])


def price(event: dict[str, Any], local_hour: int, gold_discount: bool = True) -> float:
    order = event["order"]
    fee = Decimal(order["base_fee"])
    fee += max(Decimal(str(order["volume_m3"])) * _CHARGED_KG_PER_M3 - order["weight_kg"], Decimal()) / 20
    if order["has_large_item"] and event["location"]["type"] == "urban_village":
        fee *= Decimal("1.5")
        if gold_discount and event["driver"]["level"] == "gold":
            fee *= Decimal("0.8667")
    night = local_hour >= 22 or local_hour < 6
    if night and order["type"] == "standard" and order["account"] not in ("corporate", "prepaid"):
        fee += min(fee * Decimal("0.3"), Decimal(25))
    return float(fee.quantize(_CENT, ROUND_HALF_UP))
