"""Normalised Shannon entropy and near ties, for a batch of weights at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import numpy.typing as npt

NEAR_TIE = 0.03
"""The top two weights, as shares of their sum, are a near tie when they are at most this far apart."""

_ROUNDING = 1e-12


@dataclass(frozen=True, slots=True)
class Spread:
    entropy: npt.NDArray[np.float64]
    """From 0 to 1; NaN where there is none."""
    near_tie: npt.NDArray[np.bool_]
    problems: dict[int, str]
    """By index, why a set of weights is invalid."""


def measure(weights: Sequence[dict[str, Any]], option_counts: npt.NDArray[np.int64] | None) -> Spread:
    """H / log k for each set of weights, where k counts the options, or else the weights."""
    entropy, near_tie = np.full(len(weights), np.nan), np.zeros(len(weights), np.bool_)
    sizes = np.fromiter(map(len, weights), np.int64, len(weights))
    rows = np.flatnonzero(sizes)
    if not len(rows):
        return Spread(entropy, near_tie, {})
    values = list(chain.from_iterable(map(dict.values, weights)))
    if not set(map(type, values)) <= {int, float}:
        values = [value if type(value) in (int, float) else np.nan for value in values]
    flat = np.array(values, np.float64)
    sizes = sizes[rows]
    starts = np.cumsum(sizes) - sizes
    k = sizes if option_counts is None else option_counts[rows]

    with np.errstate(all="ignore"):
        top = np.maximum.reduceat(flat, starts)
        scaled = flat / np.repeat(top, sizes)  # so that huge weights cannot overflow their sum
        total = np.add.reduceat(scaled, starts)
        shares = scaled / np.repeat(total, sizes)
        bits = -np.add.reduceat(shares * np.log2(np.where(shares > 0, shares, 1)), starts)
        leaders = np.add.reduceat(shares >= np.repeat(1 / total - NEAR_TIE - _ROUNDING, sizes), starts)
        entropy[rows] = np.where(k > 1, np.clip(bits / np.log2(k), 0, 1) + 0.0, np.nan)
        near_tie[rows] = leaders > 1
        checks = {
            "the weights name more choices than there are options": np.add.reduceat(flat > 0, starts) > k,
            "all weights are zero": top == 0,
            "a weight is negative or not a finite number": ~(np.minimum.reduceat(flat, starts) >= 0),
        }
    problems = {i: problem for problem, failed in checks.items() for i in rows[failed].tolist()}
    return Spread(entropy, near_tie, problems)
