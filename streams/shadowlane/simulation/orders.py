"""What customers ask for: the goods, and where to fetch them."""

from random import Random
from typing import Any

from shadowlane.simulation.cities import City

_TYPES = ("standard",) * 34 + ("express",) * 10 + ("moving",) * 5 + ("government",)
_ACCOUNTS = ("personal",) * 13 + ("corporate",) * 4 + ("prepaid",) * 2 + ("vip",)
_PLACES = ("residential", "residential", "commercial", "industrial")


def draw_goods(order_id: str, random: Random) -> dict[str, Any]:
    kind = random.choice(_TYPES)
    weight = 5 + min(random.expovariate(1 / (450 if kind == "moving" else 140)), 1995)
    volume = weight / random.uniform(90, 500)
    return {
        "id": order_id,
        "type": kind,
        "account": "corporate" if kind == "government" else random.choice(_ACCOUNTS),
        "weight_kg": round(weight),
        "volume_m3": round(volume, 2),
        "has_large_item": random.random() < (0.6 if kind == "moving" else 0.07),
    }


def draw_route(goods: dict[str, Any], city: City, random: Random) -> tuple[dict[str, Any], dict[str, Any]]:
    """The order, now with a distance and a base fee, and its pickup location."""
    distance = round(1 + min(random.expovariate(1 / 9), 59), 1)
    base_fee = round(30 + 4 * max(distance - 5, 0) + 0.05 * goods["weight_kg"])
    place = "urban_village" if random.random() < city.urban_villages else random.choice(_PLACES)
    order = {**goods, "distance_km": distance, "base_fee": base_fee}
    return order, {"district": random.choice(city.districts), "type": place}
