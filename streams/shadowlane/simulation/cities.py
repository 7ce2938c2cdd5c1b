"""Where the simulated orders come from, and when."""

from dataclasses import dataclass
from datetime import datetime, timedelta, timezone

CHINA = timezone(timedelta(hours=8))


@dataclass(frozen=True)
class City:
    name: str
    latin: str
    code: str
    share: float
    urban_villages: float
    districts: tuple[str, ...]


CITIES = (
    City("上海", "shanghai", "SH", 0.32, 0.03, ("浦东", "闵行", "嘉定", "宝山")),
    City("深圳", "shenzhen", "SZ", 0.27, 0.20, ("宝安", "龙岗", "南山", "福田")),
    City("广州", "guangzhou", "GZ", 0.21, 0.18, ("白云", "番禺", "天河", "海珠")),
    City("成都", "chengdu", "CD", 0.13, 0.05, ("武侯", "金牛", "双流", "成华")),
    City("杭州", "hangzhou", "HZ", 0.07, 0.06, ("萧山", "余杭", "滨江", "拱墅")),
)

# Each row sums to 240, so a day's mean is 10.
_WEEKDAY = (3, 2, 2, 2, 2, 3, 6, 12, 19, 20, 16, 13, 11, 12, 13, 14, 16, 20, 19, 12, 8, 6, 5, 4)
_WEEKEND = (4, 3, 2, 2, 2, 3, 4, 7, 11, 14, 16, 16, 15, 16, 16, 16, 16, 15, 15, 13, 11, 10, 7, 6)
PEAK_DEMAND = max(_WEEKDAY) / 10


def demand(local: datetime) -> float:
    """Orders at this local time, as a multiple of the daily mean."""
    hours = _WEEKDAY if local.weekday() < 5 else _WEEKEND
    this, following = hours[local.hour], hours[(local.hour + 1) % 24]
    return (this + (following - this) * local.minute / 60) / 10
