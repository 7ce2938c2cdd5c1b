"""The context fields and values that best explain a signal.

A value is scored by how much commoner it is among the decisions that show the signal than among the rest: the
Kullback-Leibler divergence between the two shares, after each has been moved against it by its sampling error.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shadowlane.analysis.context import Field, effective_size
from shadowlane.baselines.channels import Flags, Floats, Ints
from shadowlane.rollout.gates import wilson

_EDGES = 20
_CONFIDENCE = {False: 2.2, True: 2.8}
"""The z of each side's interval. A quantity has more ranges to be lucky with."""
_LEAST_LIFT = 1.2
_ALWAYS = 0.95


@dataclass(frozen=True, slots=True)
class Cause:
    field: str
    value: Any
    """For a quantity, its range in words, with `low` and `high` beside it. Both are included."""
    share: float
    """Of the decisions that show the signal, those with this value."""
    lift: float
    """The signal's rate with this value, over its rate overall."""
    rate: float
    rate_elsewhere: float | None
    decisions: int
    score: float
    restates: bool
    """It tells the outcome, and does not predict it."""
    low: float | None = None
    high: float | None = None


def find_causes(
    fields: Iterable[Field], sign: Flags, weights: Floats, production: Ints, is_outcome: Callable[[str], bool]
) -> list[Cause]:
    """The best value of each field, ranked. `production` numbers production's decisions."""
    if sign.all() or not sign.any():
        return []
    known, suspected, causes = set(), set(), []
    for field in fields:
        if (cause := _best_value(field, sign, weights)) and cause.lift >= _LEAST_LIFT:
            causes.append(cause)
            if is_outcome(field.name):
                known.add(field.name)
            elif min(cause.share, cause.rate) >= _ALWAYS or _decides(field, production):
                suspected.add(field.name)
    # A fault may also be certain to follow from its cause. So a suspect gives way only to a field that covers most of
    # the signal without being certain of it.
    rivals = (each for each in causes if each.field not in known | suspected and not each.field.startswith("local."))
    if any(each.share >= 0.7 and each.lift >= 1.5 and each.rate < _ALWAYS for each in rivals):
        known |= suspected
    causes = [replace(cause, restates=cause.field in known) for cause in causes]
    return sorted(causes, key=lambda cause: (cause.restates, -cause.score, cause.field))


def _best_value(field: Field, sign: Flags, weights: Floats) -> Cause | None:
    with_sign, without = weights * sign, weights * ~sign
    share, base = field.shares(with_sign), field.shares(without)
    first = last = np.arange(len(field.values))
    if field.quantity:
        first, last = _ranges(share + base)
        share, base = (np.cumsum(each)[last] - np.cumsum(each)[first] + each[first] for each in (share, base))
    share, base = np.clip(share, 0, 1), np.clip(base, 0, 1)

    def bound(shares: Floats, weights: Floats, side: int, z: float) -> Any:
        size = effective_size(weights)
        return wilson(shares * size, size, z)[side]

    z = _CONFIDENCE[field.quantity]
    real = bound(share, with_sign, 0, z) > bound(base, without, 1, z)
    if not real.any():
        return None
    p, q = (np.clip(each, 1e-9, 1 - 1e-9) for each in (bound(share, with_sign, 0, 1), bound(base, without, 1, 1)))
    # A range is the best of many, and a time says when rather than why.
    handicap = 0.5 if field.name.startswith("local.") else 0.95 if field.quantity else 1
    scores = real * handicap * (p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q)))
    best = int(scores.argmax())

    hits, rest = float(with_sign.sum()), float(without.sum())
    inside, outside = share[best] * hits + base[best] * rest, (1 - share[best]) * hits + (1 - base[best]) * rest
    rate = float(share[best] * hits / inside)
    elsewhere = float((1 - share[best]) * hits / outside) if outside > 1e-6 else None
    figures = float(share[best]), rate * (hits + rest) / hits, rate, elsewhere, round(share[best] * hits)
    cause = Cause(field.name, field.values[first[best]], *figures, float(scores[best]), False)
    if not field.quantity or cause.value is None:
        return cause
    low = field.values[first[best]] if first[best] > 1 else None
    high = field.values[last[best]] if last[best] < len(field.values) - 1 else None
    words = f"{low:.10g} to {high:.10g}" if None not in (low, high) else f"≥ {low:.10g}" if low is not None else None
    return replace(cause, value=words or (f"≤ {high:.10g}" if high is not None else "any"), low=low, high=high)


def _ranges(mass: Floats) -> tuple[Ints, Ints]:
    """The first and last code of each run of quantile bins; and absence, which is code 0."""
    running = np.cumsum(mass[1:])
    ends = np.unique(np.searchsorted(running, np.linspace(0, running[-1], _EDGES + 1)[1:-1])) + 1
    ends = np.union1d(ends, [len(mass) - 1])
    starts = np.concatenate([[1], ends[:-1] + 1])
    i, j = np.triu_indices(len(ends))
    return np.append(starts[i], 0), np.append(ends[j], 0)


def _decides(field: Field, production: Ints) -> bool:
    """Whether the field all but gives production's decision away."""
    codes = field.codes * _EDGES * 2 // len(field.values) if field.quantity else field.codes
    choices = int(production.max()) + 1
    if not 1 < choices <= 50 or codes.max() * 10 > len(codes):
        return False
    table = np.zeros((int(codes.max()) + 1, choices))
    np.add.at(table, (codes, production), 1)
    wrong, wrong_without = len(codes) - table.max(axis=1).sum(), len(codes) - table.sum(axis=0).max()
    return bool(wrong <= (1 - _ALWAYS) * 2 * wrong_without)
