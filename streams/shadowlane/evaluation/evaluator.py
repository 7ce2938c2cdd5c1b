"""One scenario's evaluation, in two steps: `prepare` before the agent is asked, and `conclude` after."""

from collections.abc import Sequence
from itertools import compress
from operator import ne
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from shadowlane.agents.protocol import Questions, Replies
from shadowlane.baselines.tree import Place
from shadowlane.config.scenario import Scenario
from shadowlane.evaluation.admission import Admission, Admitted
from shadowlane.evaluation.answers import Answers, as_texts, read_answers
from shadowlane.evaluation.audits import build_audits, build_dead_letters
from shadowlane.evaluation.chunk import DECISIONS, POSITIONS, Chunk, build_table
from shadowlane.evaluation.compare import Comparer, Difference
from shadowlane.evaluation.options import Options
from shadowlane.intake.batch import Batch
from shadowlane.intake.mapping import MAX_LABEL, Mapped, as_label
from shadowlane.rollout.steering import Plan, Route
from shadowlane.sampling.policy import SamplingPolicy
from shadowlane.sampling.sampler import draw_audits

_DIFF_FIELDS = 50


class Evaluator:
    def __init__(self, name: str, scenario: Scenario, policy: SamplingPolicy, node: str) -> None:
        self._scenario, self._policy, self._node = scenario, policy, node
        self._options = Options(scenario.options)
        self._comparer = Comparer(scenario.compare)
        self.admission = Admission(name, scenario, self._options)

    def prepare(self, batch: Batch, mapped: Mapped | None = None) -> tuple[Admitted, Questions]:
        """A single event that the caller has mapped already need not be mapped again."""
        admitted = Admitted(batch)
        return admitted, Questions(self.admission.events(admitted, mapped), len(batch), admitted.traceparents)

    def conclude(
        self, admitted: Admitted, replies: Replies, now_us: int, plans: Sequence[Plan] = (), high: Sequence[Place] = ()
    ) -> Chunk:
        """`plans` has one for each admitted event, or none when all are only observed. `high` are the high slices."""
        batch, rows, keys = admitted.batch, len(admitted.keys), np.array(admitted.keys, np.uint64)
        answers = read_answers(replies, self._scenario.agent.timeout, self._options, admitted.menus)
        production = as_texts(admitted.production)
        compared, diffs = self._compare(answers, admitted.production, production)
        diverged, failed = _flags(rows, diffs), _flags(rows, answers.failures)
        sample = draw_audits(
            self._policy, keys, answers.entropy, diverged | failed, admitted.cities, admitted.segments, high
        )
        plans = [plan.unless(Route.FAILED) if failed[i] else plan for i, plan in enumerate(plans)]
        seconds = replies.seconds
        columns = {
            "time": admitted.times,
            "key": keys,
            "evaluated_at": now_us,
            "order_id": admitted.order_ids,
            "city": admitted.cities,
            "segment": admitted.segments,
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
            "reasoned": answers.reasoned,
            "mode": [plan.mode.rank for plan in plans] or 0,
            "route": [plan.route for plan in plans] or 0,
            "audit": sample.classes,
            "agent_version": self._versions(answers.versions),
            "policy_version": self._policy.version,
            "node": self._node,
            "trace_id": _sparse(rows, {i: parent[3:35] for i, parent in admitted.traceparents.items()}),
        }
        decisions = build_table(DECISIONS, rows, columns)
        payloads = batch.payloads if rows == len(batch) else [batch.payloads[i] for i in admitted.indices]
        positions = {
            "source": batch.sources,
            "offset": batch.offsets,
            "logged": batch.logged or 0,
            "fate": admitted.fates,
        }
        return Chunk(
            build_table(POSITIONS, len(batch), positions),
            decisions,
            build_audits(decisions, sample, payloads, replies.answers, diffs, answers.failures),
            build_dead_letters(batch, admitted.rejected),
        )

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
        return [as_label(version) or default for version in stated] or default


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
