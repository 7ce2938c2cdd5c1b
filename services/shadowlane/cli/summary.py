"""A run's summary, for people."""

import logging
from typing import Any

from shadowlane.cli.output import plain_table, printable

log = logging.getLogger(__name__)

_STORY_LINES = 40
_FATES = ("evaluated", "rejected", "duplicates", "skipped")


def warn(summary: dict[str, Any]) -> None:
    for name, scenario in summary["scenarios"].items():
        for each in scenario["rejections"]:
            log.warning(
                "%s: %s rejected as %s, such as %s",
                name,
                f"{each['count']:,}",
                each["cause"],
                printable(each["example"]),
            )
        for each in scenario["errors"]:
            log.warning(
                "%s: %s agent errors of kind %s, such as: %s",
                name,
                f"{each['count']:,}",
                each["kind"],
                printable(each["example"] or ""),
            )
        if scenario["rejections"]:
            log.warning(
                "%s", f"to see them all: shadowlane sql \"SELECT * FROM dead_letters WHERE run = '{summary['run']}'\""
            )


def describe(summary: dict[str, Any]) -> str:
    return "\n\n".join(_scenario(summary["run"], name, figures) for name, figures in summary["scenarios"].items())


def _scenario(run: str, name: str, s: dict[str, Any]) -> str:
    facts = {
        "Events": f"{s['read']:,} read: " + ", ".join(f"{s[fate]:,} {fate}" for fate in _FATES),
        "Period": s["first_time"] and f"{s['first_time'][:16]} to {s['last_time'][:16]} UTC".replace("T", " ", 2),
        "Divergence": f"{_percent(s['divergence_rate'])}: {s['diverged']:,} of {s['compared']:,} compared"
        if s["compared"]
        else "unknown: nothing was compared",
        "Coverage": (s["without_production"] or s["orphans"])
        and "{coverage:.1%}: {without_production:,} events lack production's decision".format(**s)
        + ", and {orphans:,} of its decisions lack an order".format(**s) * bool(s["orphans"]),
        "Differing": ", ".join(
            f"{printable(each['field'])} {each['count']:,}" for each in s["diff_fields"] if each["field"] != "choice"
        ),
        "Entropy": "none: the agent gave no weights"
        if s["mean_entropy"] is None
        else f"{s['mean_entropy']:.3f} on average; {s['near_ties']:,} near ties",
        "Rules": s["ruled"]
        and "breached by the agent in {agent:,} decisions and by production in {production:,}".format(
            **s["rule_breaches"]
        )
        + "; {rule_unknown:,} unknown, {rule_conflicts:,} in conflict, {uncovered:,} uncovered".format(**s),
        "States": s["acted"]
        and "{state_violations:,} violations and {state_unknown:,} unknown, of {acted:,} with actions".format(**s),
        "Agent errors": ", ".join(f"{each['count']:,} {each['kind']}" for each in s["errors"]) or "none",
        "Latency": s["latency_p50_ms"] is not None
        and f"median {_milliseconds(s['latency_p50_ms'])}, p99 {_milliseconds(s['latency_p99_ms'])}",
        "Audits": "{anomalous:,} anomalous, {borderline:,} borderline, {routine:,} routine".format(**s["audited"]),
    }
    parts = [f"Run {run}, scenario {name}", "\n".join(f"  {label:<14}{text}" for label, text in facts.items() if text)]
    for title, rows in (("City", s["cities"]), ("Segment", s["segments"])):
        if any(row["name"] for row in rows):
            parts.append(plain_table([title, "Evaluated", "Diverged", "Divergence", "Entropy"], map(_row, rows), "  "))
    if s["findings"]:
        parts.append(
            plain_table(
                ["Finding", "Side", "Contract", "Count", "Difference", "Such as"], map(_finding, s["findings"]), "  "
            )
        )
    return "\n\n".join([*parts, _story(s), *(f"  Warning: {printable(each)}" for each in s["warnings"][:5])])


def _story(s: dict[str, Any]) -> str:
    """Alerts and mode changes, in order of time."""
    lines = [(alert["opened_at"], 0, f"ALERT  {printable(alert['message'])}") for alert in s["alerts"]]
    for alert in (alert for alert in s["alerts"] if alert["closed_at"]):
        place = (alert["city"] or "every city") + (f", segment {alert['segment']}" if alert["segment"] else "")
        lines.append((alert["closed_at"], 0, f"closed {alert['signal']} in {printable(place)}"))
    several = len({change["agent_version"] for change in s["mode_changes"]}) > 1
    for change in s["mode_changes"]:
        place = (change["city"] or "every city") + (f", version {change['agent_version']}" if several else "")
        text = f"mode   {printable(place)}: " + "{from} to {to} ({reason})".format(**change)
        lines.append((change["at"], 1, text))
    shown = [f"  {at[:16].replace('T', ' ')}  {text}" for at, _, text in sorted(lines)]
    if len(shown) > _STORY_LINES:
        shown[_STORY_LINES:] = [f"  and {len(shown) - _STORY_LINES:,} more, in the views alerts and mode_changes"]
    return "\n".join(["  Alerts and modes (UTC)", *shown] if shown else ["  No alerts."])


def _row(row: dict[str, Any]) -> list[str | None]:
    entropy = None if row["mean_entropy"] is None else f"{row['mean_entropy']:.3f}"
    return [row["name"], f"{row['evaluated']:,}", f"{row['diverged']:,}", _percent(row["divergence_rate"]), entropy]


def _finding(row: dict[str, Any]) -> list[str | None]:
    difference = None if row["difference"] is None else f"{row['difference']:+,.2f}"
    example = f"{row['example']}: {row['detail']}"[:80]
    return [row["kind"], row["side"], row["contract"], f"{row['count']:,}", difference, example]


def _milliseconds(value: float) -> str:
    return "under 0.01 ms" if value < 0.01 else f"{value:,.2f} ms"


def _percent(rate: float | None) -> str | None:
    return None if rate is None else f"{rate:.2%}"
