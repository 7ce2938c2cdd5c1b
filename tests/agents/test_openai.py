import math

import pytest

from shadowlane.agents.openai import ModelAgent
from shadowlane.agents.slots import Slots
from shadowlane.config.scenario import Scenario
from tests.support.core import questions
from tests.support.orders import entropy_of
from tests.support.servers import json_server

FIELDS = {"time": "at", "production": "was"}


def completion(said, likely=None):
    top = [{"token": token, "logprob": math.log(p) if p else -9999} for token, p in (likely or {}).items()]
    return {"choices": [{"message": {"content": said}, "logprobs": likely and {"content": [{"top_logprobs": top}]}}]}


async def ask(answer, events, options=("van", "truck"), **model):
    with json_server(answer) as (url, requests):
        agent = {"openai": {"url": url, "model": "m", "prompt": "Send {{ order.kg }} kg."} | model}
        scenario = Scenario.model_validate({"fields": FIELDS, "options": options, "agent": agent})
        agent = ModelAgent(scenario.agent.openai, scenario, Slots(30, 1))
        answers = (await agent.ask(questions(events))).answers
        await agent.close()
    return answers, requests


def test_weights_come_from_log_probabilities_in_a_replay(project):
    likely = {"B": 0.5, " B": 0.1, "A": 0.2, "The": 0.2, "C": 0}
    with json_server(lambda body: completion(" B", likely if "1 kg" in str(body) else None)) as (url, requests):
        agent = {"openai": {"url": url, "model": "m", "prompt": "Send {{order.kg}} kg.", "api_key": "secret"}}
        project.configure({"fields": FIELDS, "options": ["van", "truck", "bike"], "agent": agent})
        project.replay([{"at": "2026-03-01T00:00:00Z", "was": "truck", "order": {"kg": kg}} for kg in (1, "{{event}}")])
    rows = project.sql("SELECT choice, entropy, agent_version FROM decisions ORDER BY order_id")
    assert [(row["choice"], row["entropy"]) for row in rows] == [
        ("truck", pytest.approx(entropy_of([0.6, 0.2], 3))),
        ("truck", None),
    ]
    prompts = {each["messages"][0]["content"] for each in requests}
    assert prompts == {
        f"Send {kg} kg.\n\nA. van\nB. truck\nC. bike\n\nAnswer with the letter alone." for kg in (1, "{{event}}")
    }
    assert rows[0]["agent_version"].startswith("m@")


async def test_candidates_are_lettered_and_another_prompt_is_another_version():
    event, options = {"near": [{"id": "d1", "eta": 9}, {"id": "d2", "eta": 2}]}, {"field": "near", "id": "id"}
    (first,), (request,) = await ask(lambda _: completion("B"), [event], options, prompt="{{options}}")
    (second,), _ = await ask(lambda _: completion("B"), [event], options, prompt="Pick: {{options}}")
    assert request["messages"][0]["content"] == 'A. {"id":"d1","eta":9}\nB. {"id":"d2","eta":2}'
    assert (first["choice"], first["version"] != second["version"]) == ("d2", True)


async def test_a_placeholder_that_the_event_lacks_is_an_error_unless_it_is_optional():
    answers, requests = await ask(lambda _: completion("A"), [{"kgs": 1}, {"kg": None}], prompt="{{kg}} {{note?}}")
    assert (answers[0].kind, "names kg," in answers[0].detail, answers[1]["choice"]) == ("malformed", True, "van")
    assert [each["messages"][0]["content"][:9] for each in requests] == ["null null"]


async def test_a_429_is_waited_out_and_retries_count_against_the_budget():
    replies = [429, 429, completion("A"), completion("I")]
    answers, requests = await ask(lambda _: replies.pop(0), [{"order": {"kg": 1}}] * 3, budget=4)
    assert (answers[0]["choice"], [each.kind for each in answers[1:]], len(requests)) == (
        "van",
        ["malformed", "budget"],
        4,
    )
