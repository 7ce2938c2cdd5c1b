"""The taxi example on real trips, against the tariff worked out in pandas."""

import shutil

import pandas as pd
import pytest
from pandas.tseries.holiday import USFederalHolidayCalendar

from tests.support.project import ROOT


@pytest.mark.parametrize(
    ("pattern", "pickup", "rate", "read"),
    [
        ("nyc-yellow-2018/*.csv.gz", "pickup_datetime", "rate_code_id", pd.read_csv),
        ("nyc-green-2023-12/*.parquet", "lpep_pickup_datetime", "RatecodeID", pd.read_parquet),
    ],
)
def test_counts_equal_an_independent_calculation(project, real_data, pattern, pickup, rate, read):
    files = sorted(real_data.glob(pattern))
    trips = pd.concat(map(read, files), ignore_index=True)
    at = pd.to_datetime(trips[pickup])
    holiday = at.dt.normalize().isin(USFederalHolidayCalendar().holidays("2000", "2030"))
    night = (at.dt.hour >= 20) | (at.dt.hour < 6)
    rush = at.dt.hour.between(16, 19) & (at.dt.day_of_week < 5) & ~holiday
    due = (night * 0.5 + rush * 1.0).where(at < "2022-12-19", night * 1.0 + rush * 2.5)
    standard = trips[rate] == 1

    shutil.copytree(ROOT / "examples/nyc-taxi", project.folder, dirs_exist_ok=True, ignore=lambda *_: ["data"])
    summary = project.json("replay", *files)
    figures = summary["scenarios"]["surcharge"]
    assert (summary["read"], figures["evaluated"], figures["agent_errors"]) == (len(trips), len(trips), 0)
    assert project.sql("SELECT count() AS trips, countIf(diverged) AS wrong FROM decisions WHERE segment = '1'") == [
        {"trips": standard.sum(), "wrong": (standard & (due != trips["extra"])).sum()}
    ]
    assert project.value("SELECT countIf(production_breach != diverged) FROM decisions") == 0
    assert (figures["rule_breaches"]["agent"], figures["rule_unknown"]) == (0, 0)
    if "2018" in pattern:  # Election Day's rush hour, and Veterans Day's, are the year's two incidents
        assert [alert["opened_at"][:10] for alert in figures["alerts"]] == ["2018-11-06", "2018-11-12"]
