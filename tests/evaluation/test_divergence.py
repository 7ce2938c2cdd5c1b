import json
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.core import decide_one, evaluate, event

QUOTE = {"fee": 10.0, "km": 100, "quote_id": "q1", "stops": ["a", "b"], "leg": {"eta": 5, "road": "G4"}}


@pytest.mark.parametrize(
    ("choice", "was", "compare", "fields"),
    [
        (1, 1.0, {}, []),
        (0.1 + 0.2, 0.3, {}, []),
        (True, 1, {}, ["choice"]),
        ("1", 1, {}, ["choice"]),
        (False, False, {}, []),
        (2**62 + 1, 2**62, {}, ["choice"]),
        (1.01, 1.0, {"tolerance": 0.01}, []),
        (1.0101, 1.0, {"tolerance": 0.01}, ["choice"]),
        (dict(reversed(QUOTE.items())), QUOTE, {}, []),
        (QUOTE | {"fee": 10.01, "km": 102}, QUOTE, {"tolerance": {"fee": 0.01, "km": "2%"}}, []),
        (QUOTE | {"fee": 10.02, "km": 102.01}, QUOTE, {"tolerance": {"fee": 0.01, "km": "2%"}}, ["fee", "km"]),
        (QUOTE | {"leg": {"eta": 6, "road": "G5"}}, QUOTE, {"tolerance": {"leg": 1}}, ["leg.road"]),
        (QUOTE | {"quote_id": "q2", "leg": 1}, QUOTE, {"ignore": ["quote_id", "leg"]}, []),
        (QUOTE | {"fee": 1, "leg": {"eta": 6}}, QUOTE, {"only": ["leg.eta"]}, ["leg.eta"]),
        (QUOTE | {"stops": ["b", "a"]}, QUOTE, {}, ["stops"]),
        (QUOTE | {"stops": ["b", "a"]}, QUOTE, {"unordered": ["stops"]}, []),
        (QUOTE | {"stops": ["a", "a"]}, QUOTE, {"unordered": ["stops"]}, ["stops"]),
        ([2, 1], [1, 2], {"unordered": ["choice"]}, []),
        ([{"a": 1, "t": 1}], [{"a": 1, "t": 2}], {"ignore": ["t"]}, []),
        ({"fee": 1, "tip": None}, {"fee": 1}, {}, ["tip"]),
        ("A", QUOTE, {"only": ["fee"]}, ["choice"]),
    ],
)
def test_which_fields_differ(choice, was, compare, fields):
    decision = decide_one({"choice": choice}, was, compare=compare)
    assert (decision["compared"], decision["diverged"], decision["diff_fields"]) == (True, bool(fields), fields)


POINTS = st.fixed_dictionaries({"x": st.integers(0, 3), "y": st.integers(0, 3)})


@given(st.lists(st.tuples(POINTS, POINTS), min_size=1, max_size=5))
def test_unordered_items_agree_exactly_when_some_order_makes_them(pairs):
    ours, theirs = map(list, zip(*pairs, strict=True))
    some_order = any(
        all(abs(a["x"] - b["x"]) <= 1 and abs(a["y"] - b["y"]) <= 1 for a, b in zip(order, theirs, strict=True))
        for order in permutations(ours)
    )
    decision = decide_one({"choice": {"s": ours}}, {"s": theirs}, compare={"unordered": ["s"], "tolerance": 1})
    assert decision["diverged"] != some_order


def test_an_event_without_productions_decision_is_neither_agreement_nor_divergence():
    decision = decide_one({"choice": "A"}, was=None)
    assert (decision["compared"], decision["diverged"], decision["error"]) == (False, False, "")


def test_the_audit_keeps_both_values_of_each_difference():
    (audit,) = evaluate(
        [event(was=QUOTE, answer={"choice": QUOTE | {"fee": 12}, "rules": ["night"]})]
    ).audits.to_pylist()
    assert json.loads(audit["diff"]) == [{"field": "fee", "agent": 12, "production": 10.0}]
    assert audit["cited_rules"] == ["night"]
