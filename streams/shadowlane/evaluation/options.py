"""The legal choices: fixed for a scenario, or listed by each event."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from shadowlane.config.scenario import EventOptions
from shadowlane.evaluation.compare import fingerprint
from shadowlane.intake.mapping import as_label
from shadowlane.intake.paths import ABSENT, column, lookup

Menu = dict[Hashable, Any]
"""One event's options, each with its group."""


@dataclass(frozen=True, slots=True)
class Checked:
    illegal: list[int]
    counts: npt.NDArray[np.int64] | None
    groups: list[str] | None


class Options:
    def __init__(self, config: Sequence[Any] | EventOptions | None) -> None:
        self._listed = config if isinstance(config, EventOptions) else None
        self._fixed = set(map(fingerprint, config)) if isinstance(config, Sequence) else None

    def menus(self, candidates: Sequence[list[Any]]) -> list[Menu]:
        if not (listed := self._listed):
            return []
        groups = [listed.group] if listed.group else []
        return [
            dict(
                zip(
                    map(fingerprint, column(each, [listed.id]) if listed.id else each),
                    column(each, groups),
                    strict=True,
                )
            )
            for each in candidates
        ]

    def check(self, choices: Sequence[Any], menus: Sequence[Menu]) -> Checked:
        """None, the choice of an agent that failed, is not illegal."""
        if self._listed:
            named = [fingerprint(self._named(choice)) for choice in choices]
            return Checked(
                [i for i, name in enumerate(named) if name is not None and name not in menus[i]],
                np.fromiter(map(len, menus), np.int64, len(menus)),
                [as_label(menu.get(name)) or "" for name, menu in zip(named, menus, strict=True)],
            )
        if self._fixed is None:
            return Checked([], None, None)
        fixed = self._fixed
        illegal = [
            i
            for i, choice in enumerate(choices)
            if not (type(choice) is str and choice in fixed) and choice is not None and fingerprint(choice) not in fixed
        ]
        return Checked(illegal, np.full(len(choices), len(fixed)), None)

    def _named(self, choice: Any) -> Any:
        """A choice that is an object names its candidate the way a candidate does."""
        if type(choice) is dict and self._listed and self._listed.id:
            name = lookup(choice, self._listed.id)
            return choice if name is ABSENT or name is None else name
        return choice
