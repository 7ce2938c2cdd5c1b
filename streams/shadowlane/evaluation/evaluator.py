"""One scenario's evaluation, in two steps: `prepare` before the agent is asked, and `conclude` after."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from operator import ne
from typing import Any, TypeVar

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from shadowlane.agents.protocol import Replies
from shadowlane.config.scenario import Scenario
from shadowlane.evaluation.answers import Answers, as_texts, read_answers
from shadowlane.evaluation.audits import build_audits, build_dead_letters
from shadowlane.evaluation.chunk import DECISIONS, POSITIONS, Chunk, Fate, build_table
from shadowlane.evaluation.compare import Comparer, Difference
from shadowlane.evaluation.options import Menu, Options
from shadowlane.intake.batch import Batch
from shadowlane.intake.duplicates import RecentKeys
from shadowlane.intake.mapping import MAX_LABEL, Mapper, as_label
from shadowlane.intake.paths import Event, remove
from shadowlane.sampling.policy import SamplingPolicy
from shadowlane.sampling.sampler import draw_audits, outside_share

T = TypeVar("T")
_DIFF_FIELDS = 50


@dataclass(frozen=True, slots=True)
class Prepared:
    """A batch that is ready for the agent. Past the first two, each field has one entry for each event to ask about."""

    positions: pa.Table
    dead_letters: pa.Table
    events: Sequence[Event]
    """The agent's to keep and to change: nothing is read from them afterwards."""
    traceparents: dict[int, str]
    payloads: Sequence[bytes]
    keys: npt.NDArray[np.uint64]
    times: npt.NDArray[np.int64]
    order_ids: Sequence[str]
    cities: Sequence[str]
    segments: Sequence[str]
    production: Sequence[Any]
    menus: list[Menu]


class Evaluator:
    def __init__(self, name: str, scenario: Scenario, policy: SamplingPolicy, node: str) -> None:
        self.mapper = Mapper(name, scenario)
        self.recent = RecentKeys()
        self._scenario, self._policy, self._node = scenario, policy, node
        self._options = Options(scenario.options)
        self._comparer = Comparer(scenario.compare)
        # A recorded answer was given before we saw the event, and may itself lie under a hidden path.
        self._hidden = () if scenario.agent.recorded else (*scenario.fields.production, *scenario.hide)

    def prepare(self, batch: Batch) -> Prepared:
        mapped = self.mapper.map(batch)
        fates = np.full(len(batch), Fate.EVALUATED, np.int8)
        for i in batch.skipped:
            mapped.rejected.pop(i, None)
        fates[list(batch.skipped)] = Fate.SKIPPED
        fates[list(mapped.rejected)] = Fate.REJECTED
        if self._scenario.agent.sample < 1:
            orders = mapped.order_ids if self._scenario.fields.id else None
            fates[outside_share(orders, mapped.keys, self._scenario.agent.sample) & (fates == Fate.EVALUATED)] = (
                Fate.SKIPPED
            )
        fresh = np.flatnonzero(fates == Fate.EVALUATED)
        fates[fresh[self.recent.repeats(mapped.keys[fresh].tolist())]] = Fate.DUPLICATE

        kept = fates == Fate.EVALUATED
        mask = None if kept.all() else kept.tolist()

        def keep(values: Sequence[T]) -> Sequence[T]:
            return values if mask is None else list(compress(values, mask))

        events, menus = keep(mapped.events), self._options.menus(keep(mapped.candidates))
        for path in self._hidden:
            remove(events, path)
        rows = enumerate(keep(range(len(batch)))) if batch.traceparents else ()
        return Prepared(
            build_table(POSITIONS, len(batch), {"source": batch.sources, "offset": batch.offsets, "fate": fates}),
            build_dead_letters(batch, mapped.rejected),
            events,
            {row: batch.traceparents[i] for row, i in rows if i in batch.traceparents},
            keep(batch.payloads),
            mapped.keys[kept],
            mapped.times[kept],
            keep(mapped.order_ids),
            keep(mapped.cities),
            keep(mapped.segments),
            keep(mapped.production),
            menus,
        )

    def conclude(self, prepared: Prepared, replies: Replies, now_us: int) -> Chunk:
        rows = len(prepared.keys)
        answers = read_answers(replies, self._scenario.agent.timeout, self._options, prepared.menus)
        production = as_texts(prepared.production)
        compared, diffs = self._compare(answers, prepared.production, production)
        diverged, failed = _flags(rows, diffs), _flags(rows, answers.failures)
        sample = draw_audits(self._policy, prepared.keys, answers.entropy, diverged | failed, prepared.segments)
        seconds = replies.seconds
        columns = {
            "time": prepared.times,
            "key": prepared.keys,
            "evaluated_at": now_us,
            "order_id": prepared.order_ids,
            "city": prepared.cities,
            "segment": prepared.segments,
            "choice": answers.choice_texts,
            "production": production,
            "choice_group": answers.groups or "",
            "entropy": answers.entropy,
            "near_tie": answers.near_tie,
            "compared": compared,
            "diverged": diverged,
            "diff_fields": _diff_fields(rows, diffs),
            "error": _sparse(rows, {i: failure.kind.value for i, failure in answers.failures.items()}),
            "latency_us": None if seconds is None else np.minimum(np.array(seconds) * 1e6 + 0.5, 4e9).astype(np.uint32),
            "audit": sample.classes,
            "agent_version": self._versions(answers.versions),
            "policy_version": self._policy.version,
            "node": self._node,
            "trace_id": _sparse(rows, {i: parent[3:35] for i, parent in prepared.traceparents.items()}),
        }
        decisions = build_table(DECISIONS, rows, columns)
        audits = build_audits(decisions, sample, prepared.payloads, replies.answers, diffs, answers.failures)
        return Chunk(prepared.positions, decisions, audits, prepared.dead_letters)

    def _compare(
        self, answers: Answers, production: Sequence[Any], texts: list[str]
    ) -> tuple[npt.NDArray[np.bool_], dict[int, list[Difference]]]:
        compared = ~_flags(len(texts), answers.failures)
        if "" in texts:
            compared &= np.array(list(map(bool, texts)))
        diffs = {}
        # The same JSON text is the same decision, so only the rest need a closer look.
        for i in compress(range(len(texts)), map(ne, answers.choice_texts, texts)):
            if compared[i] and (differences := self._comparer.differences(answers.choices[i], production[i])):
                diffs[i] = differences
        return compared, diffs

    def _versions(self, stated: list[Any]) -> str | list[str]:
        default = self._scenario.agent.version
        if stated.count(None) == len(stated):
            return default
        return [as_label(version) or default for version in stated]


def _flags(rows: int, indices: dict[int, Any]) -> npt.NDArray[np.bool_]:
    flags = np.zeros(rows, np.bool_)
    flags[list(indices)] = True
    return flags


def _sparse(rows: int, values: dict[int, str]) -> str | list[str]:
    return [values.get(i, "") for i in range(rows)] if values else ""


def _diff_fields(rows: int, diffs: dict[int, list[Difference]]) -> pa.Array:
    names = [list(dict.fromkeys(each.field[:MAX_LABEL] for each in diff))[:_DIFF_FIELDS] for diff in diffs.values()]
    offsets = np.zeros(rows + 1, np.int32)
    offsets[1:][list(diffs)] = list(map(len, names))
    flat = pa.array([name for listed in names for name in listed], pa.string())
    return pa.ListArray.from_arrays(offsets.cumsum(dtype=np.int32), flat)
