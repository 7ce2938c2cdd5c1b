"""Reads audits back: all of a run's, or a bounded sample that stands for a scope."""

from collections.abc import Iterator

from shadowlane.contracts.findings import Checks
from shadowlane.store.client import Client, Row
from shadowlane.store.fitness import has
from shadowlane.store.scope import Scope, within

_PAGE = 20_000
_CLUSTERS = 60
_FEW_AUDITS = 40_000

SIGNS = {
    "divergence": ("diverged", "error = '' AND production != ''"),
    "entropy": ("ifNull(entropy, 0) > 0.5", "entropy IS NOT NULL"),
    "errors": ("error != ''", "1"),
    "breaches": (has(Checks.AGENT_BREACH), has(Checks.RULED)),
    "violations": (has(Checks.VIOLATION), has(Checks.ACTED)),
}
"""For each signal: the decisions that show it, and those that could."""


def hot_audits(client: Client, run: str, scenario: str) -> Iterator[list[Row]]:
    """Those that still have their event, in pages."""
    after = ""
    while page := client.rows(
        f"""SELECT decision_id, order_id, weight, event FROM audits
            WHERE run = {{run:String}} AND scenario = {{scenario:String}} AND decision_id > {{after:String}}
              AND event IS NOT NULL ORDER BY decision_id LIMIT {_PAGE}""",
        run=run,
        scenario=scenario,
        after=after,
    ):
        yield page
        after = page[-1]["decision_id"]


def sample(scope: Scope, signal: str | None, most: int) -> list[Row]:
    """Events with `sign`, whether they show the signal, and weights that add up to the decisions they stand for.

    Each stratum gives about `most`. From many audits, they come in short runs spread evenly over the period, so that
    few blocks are read.
    """
    sign, among = SIGNS[signal] if signal else ("0", "1")
    # The hot tier of a plain audit ends first, and beyond it only the unusual ones have events.
    hot = f"""stored_at > (SELECT max(stored_at) FROM audit_rows
        WHERE {within("time")} AND NOT held AND stored_at + toIntervalDay(hot_days) <= now())"""
    chosen = f"{within('time')} AND {among} AND NOT dropped AND {hot}"
    stratum, size = f"toUInt8({sign}) * 2 + (weight > 1)", most // _CLUSTERS
    strata = scope.rows(
        f"""SELECT stratum, total, n, arrayMap(i -> times[i], starts) AS firsts,
                   arrayMap(i -> times[least(i + {size}, n)], starts) AS lasts
            FROM (SELECT {stratum} AS stratum, sum(weight) AS total, count() AS n,
                         arraySort(groupArray(toUnixTimestamp64Milli(time))) AS times,
                         arrayMap(i -> intDiv(i * n, {_CLUSTERS}) + 1, range({_CLUSTERS})) AS starts
                  FROM audit_rows WHERE {chosen} GROUP BY stratum)"""
    )
    if not strata:
        return []
    few = sum(each["n"] for each in strata) <= _FEW_AUDITS
    spans = " OR ".join(f"({stratum} = {int(each['stratum'])} AND ({_drawn(each, most, few)}))" for each in strata)
    drawn = scope.rows(
        f"""SELECT {stratum} AS stratum, toBool({sign}) AS sign, weight, toUnixTimestamp64Milli(time) AS at, city,
                   order_id, production, event
            FROM audit_rows PREWHERE {spans} WHERE {chosen} AND NOT truncated
            LIMIT {most + most // 4} BY stratum"""
    )
    drawn = list({(row["at"], row["event"]): row for row in drawn if row["event"]}.values())
    for each in strata:
        own = [row for row in drawn if row["stratum"] == each["stratum"]]
        scale = each["total"] / sum(row["weight"] for row in own) if own else 0
        for row in own:
            row["weight"] *= scale
    return drawn


def _drawn(stratum: Row, most: int, few: bool) -> str:
    if few or stratum["n"] <= most:
        return f"key % {int(stratum['n'])} < {most}"
    edges = ([f"fromUnixTimestamp64Milli({int(at)}, 'UTC')" for at in stratum[end]] for end in ("firsts", "lasts"))
    return " OR ".join(f"time BETWEEN {first} AND {last}" for first, last in zip(*edges, strict=True))
