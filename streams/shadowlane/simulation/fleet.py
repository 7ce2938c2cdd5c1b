"""A city's drivers, whose states follow their trips."""

from array import array
from random import Random
from typing import Any

DAILY_LIMIT = 12
_ORDERS_A_DAY = 8
_ACCEPTING_S = 300
_LEVELS = ("gold", "silver", "silver", "bronze", "bronze")
_APP_VERSIONS = ("8.1.4", "8.2.0", "8.2.0")


class Fleet:
    """Drivers are positions in flat arrays: 3,000 orders a second need thirty million of them."""

    def __init__(self, code: str, orders_per_day: float) -> None:
        self._code = code
        self._size = 10 + int(orders_per_day / _ORDERS_A_DAY)
        self._accepted_at = array("i", [0]) * self._size
        self._trip_minutes = bytearray(self._size)
        self.start_day()

    def start_day(self) -> None:
        self._orders_today = bytearray(self._size)

    def nearest(self, second: int, random: Random) -> int:
        """The first idle driver of the three nearest, or else the last of them."""
        for _ in range(3):
            driver = int(random.random() * self._size)
            if self._status(driver, second) == "idle":
                break
        return driver

    def offer(self, driver: int, second: int, trip_minutes: int) -> None:
        if self._status(driver, second) == "idle":
            self._accepted_at[driver] = second
            self._trip_minutes[driver] = trip_minutes
            self._orders_today[driver] += 1

    def describe(self, driver: int, second: int) -> dict[str, Any]:
        return {
            "id": f"{self._code}-d{driver}",
            "status": self._status(driver, second),
            "level": _LEVELS[driver % len(_LEVELS)],
            "app_version": _APP_VERSIONS[driver % len(_APP_VERSIONS)],
            "orders_today": self._orders_today[driver],
        }

    def _status(self, driver: int, second: int) -> str:
        elapsed = second - self._accepted_at[driver]
        if elapsed < self._trip_minutes[driver] * 60:
            return "accepting" if elapsed < _ACCEPTING_S else "on_trip"
        return "idle" if self._orders_today[driver] < DAILY_LIMIT else "offline"
