"""Calls the evaluation core directly."""

from shadowlane.agents.protocol import Questions, Replies, restore, snapshot
from shadowlane.config.scenario import Scenario
from shadowlane.evaluation.evaluator import Evaluator
from shadowlane.intake.batch import Batch
from shadowlane.sampling.policy import SamplingPolicy
from tests.support.project import as_lines

NOW_US = 1_800_000_000 * 10**6
TIME = "2026-03-02T04:00:00Z"
POLICY = SamplingPolicy.load(None)


def batch_of(events, source="test", first=0):
    payloads = as_lines(events).split(b"\n")[:-1]
    return Batch(payloads, [source] * len(payloads), list(range(first, first + len(payloads))))


def questions(events, traceparents=None):
    return Questions(iter([list(events)]), len(events), traceparents or {})


def evaluator(name="test", **scenario):
    defaults = {"fields": {"id": "id", "time": "at", "production": "was"}, "agent": {"python": "unused:unused"}}
    return Evaluator(name, Scenario.model_validate(defaults | scenario), POLICY, "node")


def evaluate(events, decide=lambda event: event["answer"], using=None, batch=None, now_us=NOW_US, **scenario):
    using = using or evaluator(**scenario)
    admitted, questions = using.prepare(batch or batch_of(events))
    answers = restore([snapshot(decide(event)) for event in questions.events()])
    return using.conclude(admitted, Replies(answers, [0.001] * len(answers)), now_us)


def event(number=1, **more):
    return {"id": f"o{number}", "at": TIME, "was": "A", "answer": {"choice": "A"}} | more


def decide_one(answer, was="A", **scenario):
    return evaluate([event(was=was)], lambda _: answer, **scenario).decisions.to_pylist()[0]
