"""Predicts the `extra` that a New York taxi's meter charges, from the published tariff."""

from calendar import MONDAY, SATURDAY, SUNDAY, THURSDAY
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cache
from typing import Any

# Column names differ between yellow and green trips, and between years.
PICKUP_COLUMNS = ("tpep_pickup_datetime", "lpep_pickup_datetime", "pickup_datetime")
RATE_COLUMNS = ("RatecodeID", "RateCodeID", "ratecodeid", "rate_code_id")

METERED_RATES = (1, 3, 4)  # standard, Newark, Nassau and Westchester
JFK_FLAT_RATE = 2


@dataclass(frozen=True)
class Tariff:
    night: float
    rush: float
    jfk_rush: float


OLD_TARIFF = Tariff(night=0.5, rush=1.0, jfk_rush=4.5)
NEW_TARIFF = Tariff(night=1.0, rush=2.5, jfk_rush=5.0)
NEW_TARIFF_FROM = date(2022, 12, 19)


def decide(trip: dict[str, Any]) -> dict[str, Any]:
    pickup = parse_time(first_present(trip, PICKUP_COLUMNS))
    rate = first_present(trip, RATE_COLUMNS)
    tariff = NEW_TARIFF if pickup.date() >= NEW_TARIFF_FROM else OLD_TARIFF

    if rate == JFK_FLAT_RATE and is_rush_hour(pickup):
        return {"choice": tariff.jfk_rush, "reasons": ["weekday rush hour on the JFK flat fare"]}
    if rate not in METERED_RATES:
        return {"choice": 0.0, "reasons": ["not a metered rate"]}
    if is_rush_hour(pickup):
        return {"choice": tariff.rush, "reasons": ["weekday rush hour"]}
    if pickup.hour >= 20 or pickup.hour < 6:
        return {"choice": tariff.night, "reasons": ["night"]}
    return {"choice": 0.0, "reasons": ["neither night nor a working day's rush hour"]}


def first_present(trip: dict[str, Any], columns: tuple[str, ...]) -> Any:
    return next((trip[column] for column in columns if trip.get(column) is not None), None)


def parse_time(text: str) -> datetime:
    """New York wall-clock time, in ISO 8601 or month first as the open-data portal writes it."""
    if "/" not in text:
        return datetime.fromisoformat(text)
    seconds = ":%S" if text.count(":") == 2 else ""
    clock = f"%I:%M{seconds} %p" if text.upper().endswith("M") else f"%H:%M{seconds}"
    return datetime.strptime(text, f"%m/%d/%Y {clock}")


def is_rush_hour(pickup: datetime) -> bool:
    return 16 <= pickup.hour < 20 and pickup.weekday() < SATURDAY and pickup.date() not in holidays(pickup.year)


@cache
def holidays(year: int) -> frozenset[date]:
    """US federal holidays, on the days when they are observed."""

    def first(weekday: int, month: int, from_day: int) -> date:
        day = date(year, month, from_day)
        return day + timedelta(days=(weekday - day.weekday()) % 7)

    def observed(day: date) -> date:
        return day + timedelta(days={SATURDAY: -1, SUNDAY: 1}.get(day.weekday(), 0))

    # Next New Year's Day may be observed on 31 December.
    fixed = [date(year, 1, 1), date(year, 7, 4), date(year, 11, 11), date(year, 12, 25), date(year + 1, 1, 1)]
    if year >= 2021:
        fixed.append(date(year, 6, 19))  # Juneteenth
    moving = [
        first(MONDAY, 1, 15),  # Martin Luther King Jr. Day
        first(MONDAY, 2, 15),  # Washington's Birthday
        first(MONDAY, 5, 25),  # Memorial Day
        first(MONDAY, 9, 1),  # Labor Day
        first(MONDAY, 10, 8),  # Columbus Day
        first(THURSDAY, 11, 22),  # Thanksgiving
    ]
    return frozenset([*map(observed, fixed), *moving])
