"""One city at work: it turns a request into an event, and books what production decided."""

from collections.abc import Set
from dataclasses import dataclass
from datetime import datetime
from random import Random
from typing import Any
from uuid import UUID

from shadowlane.simulation.candidate import REGRESSED_RANKER, STABLE_RANKER
from shadowlane.simulation.cities import PEAK_DEMAND, City, demand
from shadowlane.simulation.faults import ADDRESS_CHANGES, POOR_GPS, REGRESSED_AGENT, ROAD_CLOSURE
from shadowlane.simulation.fleet import Fleet
from shadowlane.simulation.orders import draw_goods, draw_route
from shadowlane.simulation.pools import Pool
from shadowlane.simulation.production import PARTNERS, TRUCKS, VANS, choose_pool, price

_USUAL_SHARE = {VANS: 0.55, TRUCKS: 0.27, PARTNERS: 0.18}
_MEAN_TRIP_MINUTES = 35
_WEATHER = ("clear",) * 20 + ("cloudy",) * 12 + ("rain",) * 7 + ("storm",)
_WEATHER_DELAY = {"rain": 2, "storm": 6}


@dataclass(frozen=True)
class Booking:
    """An order as production last decided it."""

    goods: dict[str, Any]
    phone: str
    driver: int
    revision: int = 0
    pool: str | None = None
    until: int = 0


class Market:
    def __init__(self, city: City, orders_per_minute: float, seed: int, start: datetime) -> None:
        self._city = city
        # Each city draws for itself, so a fault in one leaves the others' events as they were.
        self._random = Random(f"{seed} {city.code}")
        # Ids depend on the start too, or the same seed on another day would look like duplicates.
        self._ids = Random(f"{seed} {city.code} {start.timestamp()}")
        self._order_number = self._ids.randrange(10**11, 9 * 10**11)
        self._fleet = Fleet(city.code, orders_per_minute * 24 * 60)
        self._weather = "clear"
        self._pools: dict[str, Pool] = {}
        for name, share in _USUAL_SHARE.items():
            trips = orders_per_minute * share * _MEAN_TRIP_MINUTES
            self._pools[name] = Pool(10 + round(1.25 * PEAK_DEMAND * trips))
            # Trips already under way, or the first half hour would be unlike any other.
            under_way, span = round(trips * demand(start)), 2 * _MEAN_TRIP_MINUTES
            for minute in range(span):
                self._pools[name].book(minute + 1, (under_way + minute) // span)

    def start_minute(self, local: datetime, minute: int) -> None:
        """Call for every minute in turn, counting from 0."""
        self._congestion = round(demand(local) / PEAK_DEMAND, 2)
        for pool in self._pools.values():
            pool.release(minute)
        if local.minute == 0 and local.hour % 3 == 0:
            self._weather = self._random.choice(_WEATHER)
        if local.minute == 0 and local.hour == 0:
            self._fleet.start_day()

    def new_order(self, second: int) -> Booking:
        self._order_number += 1
        goods = draw_goods(f"{self._city.code}{self._order_number}", self._random)
        phone = f"000-0000-{self._random.randrange(10_000):04}"
        return Booking(goods, phone, self._fleet.nearest(second, self._random))

    def address_change(self, faults: Set[str]) -> float | None:
        """The seconds until a new order's address changes, if it does."""
        if ADDRESS_CHANGES in faults and self._random.random() < 0.3:
            return self._random.uniform(5, 89)
        return None

    def dispatch(
        self, booking: Booking, local: datetime, second: int, faults: Set[str]
    ) -> tuple[dict[str, Any], Booking]:
        random = self._random
        if booking.pool:
            self._pools[booking.pool].cancel(booking.until)
        order, location = draw_route(booking.goods, self._city, random)
        order["revision"] = booking.revision + 1
        location["road_closed"] = ROAD_CLOSURE in faults and location["district"] == self._city.districts[0]
        delay = 3 + 4 * self._congestion + _WEATHER_DELAY.get(self._weather, 0) + 8 * location["road_closed"]
        etas = phone_etas = {name: delay + 16 * random.random() for name in self._pools}
        driver = self._fleet.describe(booking.driver, second)
        driver["gps_accuracy_m"] = round(3 + random.expovariate(1 / (14 if location["type"] == "urban_village" else 5)))
        if POOR_GPS in faults and booking.driver % 4 == 0:
            driver.update(app_version="8.2.1", gps_accuracy_m=random.randint(10, 150))
            phone_etas = {name: max(eta + random.gauss(0, 5), 1) for name, eta in etas.items()}
        event = {
            "meta": {"uuid": str(UUID(int=self._ids.getrandbits(128), version=4))},
            "decided_at": local.isoformat(timespec="milliseconds"),
            "city": self._city.name,
            "order": order,
            "customer": {"phone": booking.phone},
            "location": location,
            "weather": self._weather,
            "congestion": self._congestion,
            "driver": driver,
            "pools": {
                name: {"load": pool.load, "eta_min": round(phone_etas[name], 1)} for name, pool in self._pools.items()
            },
            "flags": {"ranker": REGRESSED_RANKER if REGRESSED_AGENT in faults else STABLE_RANKER},
        }
        chosen = choose_pool(event, etas, booking.pool)
        event["dispatch"] = {"pool": chosen, "fee": price(event, local.hour)}

        trip_minutes = round(5 + etas[chosen] + 2 * order["distance_km"])
        until = second // 60 + trip_minutes
        self._pools[chosen].book(until)
        self._fleet.offer(booking.driver, second, trip_minutes)
        return event, Booking(booking.goods, booking.phone, booking.driver, order["revision"], chosen, until)
