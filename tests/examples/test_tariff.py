import runpy
from datetime import date, timedelta
from pathlib import Path

import pytest

decide = runpy.run_path(str(Path(__file__).parents[2] / "examples/nyc-taxi/tariff.py"))["decide"]


def extra(pickup, rate=1):
    return decide({"tpep_pickup_datetime": pickup, "RatecodeID": rate})["choice"]


@pytest.mark.parametrize(
    ("clock", "wednesday", "saturday"),
    [
        ("05:59:59", 0.5, 0.5),
        ("06:00:00", 0, 0),
        ("15:59:59", 0, 0),
        ("16:00:00", 1, 0),
        ("19:59:59", 1, 0),
        ("20:00:00", 0.5, 0.5),
    ],
)
def test_surcharges_start_and_end_on_the_hour(clock, wednesday, saturday):
    assert (extra(f"2018-03-14 {clock}"), extra(f"2018-03-17 {clock}")) == (wednesday, saturday)


def test_the_tariff_rises_on_19_december_2022():
    assert (extra("2022-12-18 23:59:59"), extra("2022-12-19 00:00:00")) == (0.5, 1)
    assert (extra("2022-12-16 17:00:00"), extra("2022-12-19 17:00:00")) == (1, 2.5)
    assert (extra("2022-12-16 17:00:00", rate=2), extra("2022-12-19 17:00:00", rate=2)) == (4.5, 5)


@pytest.mark.parametrize(
    ("year", "holidays"),
    [
        (2018, "01-01 01-15 02-19 05-28 07-04 09-03 10-08 11-12 11-22 12-25"),
        (2021, "01-01 01-18 02-15 05-31 06-18 07-05 09-06 10-11 11-11 11-25 12-24 12-31"),
    ],
)
def test_only_observed_federal_holidays_lack_a_weekday_rush(year, holidays):
    days = [date(year, 1, 1) + timedelta(days=n) for n in range(365)]
    exempt = [f"{day:%m-%d}" for day in days if day.weekday() < 5 and extra(f"{day} 17:00:00") == 0]
    assert exempt == holidays.split()


def test_holidays_keep_the_night_surcharge():
    assert extra("2018-12-25 22:00:00") == 0.5


@pytest.mark.parametrize(
    ("rate", "rush", "night"),
    [(1.0, 2.5, 1), (2, 5, 0), (3, 2.5, 1), (4, 2.5, 1), (5, 0, 0), (6, 0, 0), (99, 0, 0), (None, 0, 0)],
)
def test_the_rate_code_decides_which_surcharges_apply(rate, rush, night):
    assert (extra("2023-12-01 17:00:00", rate), extra("2023-12-01 23:00:00", rate)) == (rush, night)


@pytest.mark.parametrize(
    ("pickup", "expected"),
    [
        ("2023-12-01T17:27:37.000", 2.5),
        ("12/01/2023 05:27:37 PM", 2.5),
        ("12/01/2023 12:10:00 AM", 1),
        ("12/01/2023 12:10:00 PM", 0),
        ("12/1/2023 17:27", 2.5),
    ],
)
def test_times_are_read_as_each_source_writes_them(pickup, expected):
    assert extra(pickup) == expected


@pytest.mark.parametrize("columns", [("lpep_pickup_datetime", "RateCodeID"), ("pickup_datetime", "rate_code_id")])
def test_other_layouts_name_their_columns_differently(columns):
    time, rate = columns
    assert decide({"tpep_pickup_datetime": None, time: "2018-03-14 17:00:00", rate: 1})["choice"] == 1
