"""An alert, and the sentence that explains it."""

from dataclasses import dataclass

from shadowlane.baselines.channels import Signal

_NAMES = {Signal.ENTROPY: "Mean entropy", Signal.DIVERGENCE: "Divergence", Signal.ERRORS: "The agent's error rate"}
_NAMES |= {Signal.BREACHES: "The agent's rate of breaches", Signal.VIOLATIONS: "The rate of state violations"}


@dataclass(frozen=True, slots=True)
class Alert:
    id: str
    signal: Signal
    city: str | None
    segment: str | None
    """None, here and in `city`, means all."""
    opened_at: int
    """In epoch minutes of event time, as are the other times: the end of the window that decided it."""
    onset: int
    changed_at: int
    severity: str
    observed: float
    expected: float
    decisions: int
    message: str
    node: int
    channel: int
    closed_at: int | None = None
    closed_because: str | None = None
    revision: int = 0


def sentence(
    signal: Signal, option: str, where: str, observed: float, expected: float, limit: bool, decisions: int, minutes: int
) -> str:
    def shown(value: float) -> str:
        return f"{value:.2f}" if signal == Signal.ENTROPY else f"{value:.1%}"

    what = _NAMES.get(signal, f"The share of {option}")
    against = f"above the limit of {shown(expected)}" if limit else f"where {shown(expected)} was expected"
    span = "1 minute" if minutes == 1 else f"{minutes} minutes"
    return f"{what} {where} was {shown(observed)} on {decisions:,} decisions in {span}, {against}."
