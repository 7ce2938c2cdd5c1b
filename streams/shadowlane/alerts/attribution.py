"""Finds the narrowest node that explains an incident."""

from collections.abc import Callable

import numpy as np

from shadowlane.alerts.surprise import standard_error
from shadowlane.baselines.baseline import DECISIONS, EXCESS
from shadowlane.baselines.channels import Flags, Floats
from shadowlane.baselines.tree import SCENARIO, SLICE, Tree

_CLEARLY = 4.0
_PROBABLY = 2.5

Measure = Callable[[Flags, int], Floats]
"""The sums over the incident's span of some slices, under a node's noise, with the incident's direction as positive."""


def attribute(node: int, tree: Tree, measure: Measure, present: Flags, alerting: list[int]) -> int:
    """`present` marks the slices with traffic in the span, and `alerting` lists the nodes with an open alert."""
    taken = np.zeros(len(tree), np.bool_)
    for other in alerting:
        taken |= tree.under(other)

    def z(slices: Flags, under: int) -> float:
        sums = measure(slices, under)
        return float(sums[EXCESS] / standard_error(sums))

    def children(parent: int) -> list[int]:
        below: list[int] = np.unique(tree.lineage[tree.under(parent) & present, tree.level(parent) + 1]).tolist()
        return below

    def spreads(child: int, parent: int) -> bool:
        """Whether the incident is the parent's, and not just this child's."""
        guilty = [c for c in children(parent) if c == child or c in alerting or z(tree.under(c) & ~taken, c) > _CLEARLY]
        theirs = np.isin(tree.lineage[:, tree.level(child)], guilty)
        own, rest = measure(tree.under(child) & ~taken, child), measure(tree.under(parent) & ~theirs & ~taken, parent)
        # The excess that the rest would have, were they hit as hard.
        alike = own[EXCESS] / max(own[DECISIONS], 1) * rest[DECISIONS]
        if len(guilty) > 1:  # one incident, unless the rest are evidently spared
            return bool(rest[EXCESS] + _PROBABLY * standard_error(rest) > alike / 2 and rest[EXCESS] > alike / 8 - 1e-9)
        return bool(rest[EXCESS] > max(_PROBABLY * standard_error(rest), alike / 4))

    start = node
    while tree.level(node) < SLICE:
        child = max((c for c in children(node) if c not in alerting), key=lambda c: z(tree.under(c) & ~taken, c))
        if spreads(child, node):
            break
        node = child
    while tree.level(start) >= tree.level(node) > SCENARIO:
        parent = int(tree.lineage[node, tree.level(node) - 1])
        if not spreads(node, parent):
            break
        node = parent
    return node
