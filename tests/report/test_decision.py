"""The first screen is a pure function of JSON, so these tests edit one real result."""

import copy

import answers
import numpy as np
import pytest
from answers import estimate
from hypothesis import given
from hypothesis import strategies as st

from attrveil.auditing.usefulness import (
    amount_usefulness,
    column_usefulness,
    score_usefulness,
    vector_usefulness,
)
from attrveil.cli.summaries import summarise
from attrveil.core.records import jsonable
from attrveil.report.commands import decision_of
from attrveil.report.decision import SECTIONS, Detail, bound, first_screen
from attrveil.report.page import render_page


@pytest.fixture(scope="module")
def judged(real_results):
    return lambda *answer, **hidden: answers.judged(real_results["fit"], *answer, **hidden)


def opening(result):
    decision = decision_of(result)
    return " ".join((decision.headline, *decision.reasons))


@pytest.mark.parametrize(
    ("answer", "tone"),
    [
        (("certified",), "certified"),
        (("met",), "met"),
        (("exceeded",), "exceeded"),
        (("inconclusive",), "inconclusive"),
        (("certified", "keeps_too_little"), "inconclusive"),
        ((None,), "unjudged"),
    ],
)
def test_the_page_follows_the_decision_alone(judged, answer, tone):
    result = judged(*answer, pooled_advantage=estimate(0.9))
    result["overall"]["kept"][0]["utility"] = estimate(0.0)
    shown, is_yes = decision_of(result), tone in ("certified", "met")
    assert shown.tone == tone and shown.headline.startswith("Yes" if is_yes else "No")
    assert shown.next_steps and ("attrveil transform" in " ".join(shown.next_steps)) == is_yes
    if answer[0] and not is_yes:
        assert shown.reasons == ("Why.",)


@pytest.mark.parametrize("view", ["overall", "beyond_target"])
def test_certified_always_says_against_whom(judged, view):
    assert "certified against any attacker" in opening(judged("certified") | {"view": view})


def test_a_certificate_for_people_is_claimed_only_where_there_is_one(judged):
    result = judged("certified", pooled_advantage=estimate(0.02))
    result["run"]["arguments"]["budget_covers_pooling"] = True
    assert "one released row" in opening(result)
    result["overall"]["hidden"][0]["pooled_certificate"] = {"advantage": 0.0441}
    assert "all of a person's released rows" in opening(result)
    assert "at most 0.045" in " ".join(decision_of(result).attacker)


def test_the_audits_own_sentences_come_first(judged):
    own = {"not_covered": ["Rare classes."], "next_steps": ["Merge them."]}
    decision = decision_of(judged("inconclusive") | own)
    assert all(getattr(decision, name)[0] == first for name, (first,) in own.items())


def test_a_doubt_withholds_the_bound(judged):
    for doubts in ([], ["Rows repeat."]):
        said = " ".join(decision_of(judged("inconclusive", doubts=doubts)).attacker)
        assert ("no possible attacker" in said) == (not doubts)
    assert "possible attacker" not in " ".join(decision_of(judged("exceeded")).attacker)


@given(st.floats(0, 1))
def test_a_bound_is_never_rounded_down(value):
    assert value - 1e-9 <= float(bound(value)) <= value + 0.001


@given(st.lists(st.integers(1, 120), max_size=12))
def test_folding_keeps_every_sentence_in_order_and_the_first_of_each_in_view(judged, lengths):
    result = judged("certified")
    result["warnings"] = [f"{n} " + "word " * length for n, length in enumerate(lengths)]
    decision = decision_of(result)
    screen = first_screen(decision, result)
    for name in ("reasons", *SECTIONS):
        shown, folded = screen[name]
        assert (*shown, *folded) == getattr(decision, name) and (shown or not folded)
    shown, folded = screen["warnings"]
    assert shown + folded == result["warnings"] and bool(shown) == bool(lengths)


@pytest.mark.parametrize("verdict", ["certified", "met", "exceeded", "inconclusive", None])
def test_the_terminal_says_the_same_in_the_same_order_but_for_details(judged, verdict, capsys):
    result = judged(verdict) | {"not_covered": ["Rare classes."]}
    summarise(result)
    printed, decision = " ".join(capsys.readouterr().out.split()), decision_of(result)
    sentences = [decision.headline, *decision.reasons]
    sentences += [sentence for name in SECTIONS for sentence in getattr(decision, name)]
    places = [printed.index(text) for text in sentences if not isinstance(text, Detail)]
    assert places[0] == 0 and places == sorted(places) and "Rare classes." in printed


def test_wording_leaves_the_result_as_it_was(judged):
    result = judged("certified")
    before = copy.deepcopy(result)
    decision_of(result)
    assert result == before


def test_a_vector_of_a_few_values_is_said_with_the_budget_that_avoids_it(judged):
    forced = {"coarseness": {"distinct_values": 32, "budget_needed": 0.2}}
    said = " ".join(decision_of(judged("certified") | forced).recipient)
    assert "32 distinct values" in said and "about 0.2" in said


def test_scores_amounts_and_vectors_are_told_in_their_own_terms(judged):
    rng = np.random.default_rng(0)
    x, rows = rng.normal(size=(400, 4)), np.arange(400)
    labels, chances = (x[:, 0] + x[:, 1] > 0).astype(int), 1 / (1 + np.exp(-x[:, 0]))
    score = score_usefulness(chances, labels)
    amount = amount_usefulness(x[:, 0], x[:, 0] + x[:, 1])
    vector = vector_usefulness(x, x[:, :2], rows[:200], rows[200:])
    column = column_usefulness("age", x[:, 1], x, x[:, :2], rows[:200], rows[200:])
    measured = {"score": score, "raw_score": None, "amount": amount, "raw_amount": amount}
    measured |= {"vector": vector, "columns": [column]}
    result = judged("certified") | {"usefulness": jsonable(measured)}
    said = decision_of(result).recipient
    assert f"AUC of {score.auc.value:.3f}" in said[0] and f"R² of {amount.r2.value:.3f}" in said[1]
    assert f"{vector.neighbour_recall.value:.0%} of its ten" in said[2]
    assert "age" in said[3] and "balanced accuracy" not in " ".join(said)
    assert f"{score.brier.value:.3f}" in render_page(result)


def test_further_budgets_are_named_beside_the_first(judged):
    other = {"budget": 0.1, "verdict": "certified", "utility": estimate(0.9), "folder": "b-0.1"}
    result = judged("certified") | {"also_certified": [other | {"holds": False}]}
    assert "certified" not in decision_of(result).budget[-1]
    result = judged("certified") | {"also_certified": [other | {"holds": True}]}
    assert "0.1, the model in b-0.1/ is certified" in decision_of(result).budget[-1]
    assert "0.900" in render_page(result).partition('id="budgets"')[2].partition("</section>")[0]
