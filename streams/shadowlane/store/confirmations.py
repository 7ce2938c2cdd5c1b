"""What became known about a decision's execution after its row was written, and how that changes its route."""

from enum import StrEnum

import pyarrow as pa

from shadowlane.evaluation.chunk import STAMP, TIME
from shadowlane.store.scope import moment

CONFIRMATIONS = pa.schema(
    {"time": TIME, "key": pa.uint64(), "who": pa.string(), "executed": pa.string(), "confirmed_at": STAMP}
)


class Who(StrEnum):
    """Who confirms. The caller says what it did, and Shadowlane says what it answered."""

    CALLER = "caller"
    SHADOWLANE = "shadowlane"


class Side(StrEnum):
    """Whose decision was executed."""

    AGENT = "agent"
    PRODUCTION = "production"


def _confirmed(who: Who, executed: Side) -> str:
    return f"""(d.time, d.key) IN (
        SELECT time, key FROM confirmation_rows FINAL
        WHERE generation = {{generation:UInt64}} AND time >= {moment("start")} AND time < {moment("end")}
          AND who = '{who}' AND executed = '{executed}')"""


ROUTE = f"""multiIf(
    d.route IN ('executed', 'suggested') AND {_confirmed(Who.SHADOWLANE, Side.PRODUCTION)}, 'late',
    d.route != 'executed' AND NOT ({_confirmed(Who.SHADOWLANE, Side.AGENT)}), toString(d.route),
    {_confirmed(Who.CALLER, Side.PRODUCTION)}, 'fell_back',
    'executed')"""
"""The route of a row of `decision_rows AS d`, in a query of a scope. The view `decisions` says the same."""
