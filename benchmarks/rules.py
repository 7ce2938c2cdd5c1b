"""Twenty freight rules, written once for us and for zen-engine, and an agent that keeps them and declares an action."""

from benchmarks.workload import decide

# The condition, in the syntax that both share but for the case of its keywords; then what the fee becomes.
PRICES = [
    ("order.volume_m3 * 200 > order.weight_kg", "{} + (order.volume_m3 * 200 - order.weight_kg) * 0.05"),
    ('order.has_large_item == true AND location.type == "urban"', "{} * 1.5"),
    ('driver.level == "gold" AND order.distance_km > 40', "{} * 0.95"),
    ('order.type == "express"', "{} * 1.2"),
    ('order.type == "moving" AND order.weight_kg > 500', "{} + 80"),
    ('order.account IN ["corporate", "prepaid"] AND order.base_fee > 250', "{} * 0.9"),
    ("order.distance_km > 55", "{} + (order.distance_km - 55) * 2"),
    ('city IN ["深圳", "上海"] AND order.type == "standard"', "{} + 5"),
    ('order.type == "government"', "{} * 0.8"),
    ("location.lat > 39 AND location.lon < 110", "{} + 12"),
]
# The condition, and what the decision must then satisfy.
LIMITS = [
    ("order.weight_kg > 895", 'decision.pool != "pool_A"'),
    ("order.volume_m3 > 8.98", 'decision.pool != "pool_C"'),
    ("driver.orders_today >= 11", "order.distance_km < 59.5"),
    ("driver.gps_accuracy_m > 38", "decision.fee > 0"),
    ('order.account == "prepaid"', "decision.fee < 900"),
    ('driver.level == "bronze" AND order.has_large_item == true', "order.weight_kg < 890"),
    ('driver.app_version != "8.2.0"', 'decision.pool == "pool_A"'),
    ('city == "重庆" AND order.weight_kg > 880', 'decision.pool IN ["pool_B", "pool_C"]'),
    ('driver.status != "idle"', 'decision.pool == "pool_C"'),
]
MACHINE = """driver:
  states: [idle, accepting]
  transitions: [{from: idle, to: accepting, condition: "driver.orders_today < 12"}]
"""


def rule_files(prices=PRICES, limits=LIMITS):
    bodies = ["THEN fee = order.base_fee"]
    bodies += [f"WHEN {when} THEN fee = {fee.format('fee')}" for when, fee in prices]
    bodies += [f"WHEN {when} REQUIRE {required}" for when, required in limits]
    return {f"r{n:02}.v1.rule": f"RULE r{n:02} VERSION 1\n{body}\nEND RULE\n" for n, body in enumerate(bodies)}


def zen_expression():
    """All twenty fused into one expression, its fastest form. It gives whether the decision breaches any.

    Each price rule is linear in the fee, so the fee need not be written twice.
    """
    fee = "order.base_fee"
    for when, then in PRICES:
        operator, amount = then.removeprefix("{} ").split(" ", 1)
        fee = f"({fee} {operator} ({when} ? {amount} : {int(operator == '*')}))"
    tests = [f"abs({fee} - decision.fee) > 0.01", *(f"(({when}) and not ({required}))" for when, required in LIMITS)]
    return " or ".join(tests).replace(" AND ", " and ").replace(" IN ", " in ")


def fee_of(event):
    """The price rules by hand."""
    order, driver, location = event["order"], event["driver"], event["location"]
    fee = order["base_fee"] + max(order["volume_m3"] * 200 - order["weight_kg"], 0) * 0.05
    fee *= 1.5 if order["has_large_item"] and location["type"] == "urban" else 1
    fee *= 0.95 if driver["level"] == "gold" and order["distance_km"] > 40 else 1
    fee *= 1.2 if order["type"] == "express" else 1
    fee += 80 if order["type"] == "moving" and order["weight_kg"] > 500 else 0
    fee *= 0.9 if order["account"] != "personal" and order["base_fee"] > 250 else 1
    fee += max(order["distance_km"] - 55, 0) * 2
    fee += 5 if event["city"] in ("深圳", "上海") and order["type"] == "standard" else 0
    fee *= 0.8 if order["type"] == "government" else 1
    return round(fee + (12 if location["lat"] > 39 and location["lon"] < 110 else 0), 2)


def acting(event):
    """The trivial agent, with an action. It takes the fee as quoted, so that its own cost stays trivial."""
    answer = decide(event)
    answer["choice"] = {"pool": answer["choice"], "fee": event["quote"]}
    answer["actions"] = [{"entity": "driver", "id": event["driver"]["id"], "from": "idle", "to": "accepting"}]
    return answer
