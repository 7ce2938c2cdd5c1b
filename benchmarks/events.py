"""Seeded, simulated events of about 600 bytes."""

import random
from datetime import UTC, datetime, timedelta

from benchmarks.workload import POOLS

CITIES = ("深圳", "上海", "广州", "成都", "杭州", "北京", "武汉", "南京", "西安", "重庆", "天津", "苏州")
TYPES = ("standard", "express", "moving", "bulky", "government")
# Recent, because they carry their time as their Kafka timestamp and the broker drops what is a week old.
START = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=3)
PER_SECOND = 100


def events(count, seed):
    """Sixty slices. About 2% diverge and 5% have high entropy, so about 9% get an audit."""
    rng = random.Random(seed)
    for n in range(count):
        free = [rng.randint(40, 90), rng.randint(0, 30 if rng.random() < 0.15 else 6), rng.randint(1, 5)]
        rng.shuffle(free)
        best = POOLS[free.index(max(free))]
        yield (
            {
                "meta": {"uuid": f"{rng.getrandbits(128):032x}", "source": "dispatch-7"},
                "decided_at": (START + timedelta(seconds=n / PER_SECOND)).isoformat(timespec="milliseconds"),
                "city": rng.choice(CITIES),
                "order": {
                    "id": f"O{n:010}",
                    "type": rng.choice(TYPES),
                    "weight_kg": round(rng.uniform(1, 900), 1),
                    "volume_m3": round(rng.uniform(0.1, 9), 2),
                    "distance_km": round(rng.uniform(1, 60), 1),
                    "base_fee": round(rng.uniform(20, 300), 2),
                    "has_large_item": rng.random() < 0.1,
                    "account": rng.choice(("personal", "corporate", "prepaid")),
                },
                "location": {
                    "type": "urban",
                    "lat": round(rng.uniform(22, 40), 5),
                    "lon": round(rng.uniform(104, 121), 5),
                },
                "driver": {
                    "id": f"d{rng.randrange(3000)}",
                    "status": "idle",
                    "level": rng.choice(("gold", "silver", "bronze")),
                    "app_version": "8.2.0",
                    "gps_accuracy_m": rng.randint(3, 40),
                    "orders_today": rng.randint(0, 11),
                },
                "pools": dict(zip(POOLS, free, strict=True)),
                "customer": {"phone": f"000{rng.randrange(10**8):08}"},
                "dispatch": {"pool": best if rng.random() > 0.03 else rng.choice(POOLS), "fee": rng.randint(20, 400)},
            }
        )
