"""The decision is a pure function of JSON, so these tests edit a stored result and fit nothing."""

import copy
import json
from pathlib import Path

import numpy as np
import pytest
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
from attrveil.report.decision import QUESTION, SECTIONS, bound, first_screen
from attrveil.report.page import render_page

STORED = json.loads((Path(__file__).parent / "result_format_1.json").read_text())


def estimate(value, margin=0.01):
    return {"value": value, "low": value - margin, "high": value + margin}


def judged(verdict, **hidden):
    result = copy.deepcopy(STORED) | {"verdict": verdict, "warnings": []}
    (finding,) = result["overall"]["hidden"]
    finding["certificate"]["advantage"] = 0.04
    finding |= {"verdict": verdict, "advantage": estimate(0.01)} | hidden
    return result


def opening(result):
    decision = decision_of(result)
    return " ".join((decision.headline, *decision.reasons))


@pytest.mark.parametrize("verdict", ["exceeded", "inconclusive", None])
def test_only_a_pass_is_told_to_go_ahead(verdict):
    decision = decision_of(judged(verdict))
    assert decision.headline.startswith("No")
    assert decision.next_steps and "transform" not in " ".join(decision.next_steps)
    assert "transform" in decision_of(judged("certified")).next_steps[0]


@pytest.mark.parametrize("view", ["overall", "beyond_target"])
@pytest.mark.parametrize("utility", [0.0, 0.9])
def test_certified_always_says_against_whom(view, utility):
    result = judged("certified") | {"view": view}
    result[view]["kept"][0]["utility"] = estimate(utility)
    assert "certified against any attacker" in opening(result)


@pytest.mark.parametrize("verdict", ["certified", "met", "inconclusive", "exceeded"])
def test_a_release_that_keeps_next_to_nothing_says_so_first_and_is_no_success(verdict):
    result = judged(verdict)
    result["overall"]["kept"][0]["utility"] = estimate(0.04)
    decision = decision_of(result)
    assert "next to nothing of y: 4%" in decision.reasons[0]
    assert decision.headline.startswith("No")
    assert decision.tone not in ("certified", "met")
    assert "transform" not in " ".join(decision.next_steps)


@pytest.mark.parametrize(("verdict", "pooled"), [("exceeded", 0.4), ("inconclusive", 0.045)])
def test_a_verdict_that_comes_from_pooling_is_explained(verdict, pooled):
    result = judged(verdict, pooled_advantage=estimate(pooled))
    result["run"]["arguments"]["budget_covers_pooling"] = True
    said = opening(result)
    assert "comes from pooling" in said
    assert "0.010 (0.000 to 0.020)" in said and f"{pooled:.3f}" in said


def test_a_certificate_for_people_is_claimed_only_where_there_is_one():
    result = judged("certified", pooled_advantage=estimate(0.02))
    result["run"]["arguments"]["budget_covers_pooling"] = True
    assert "one released row" in opening(result)
    result["overall"]["hidden"][0]["pooled_certificate"] = {"advantage": 0.0441}
    assert "all of a person's released rows" in opening(result)
    assert "at most 0.045" in " ".join(decision_of(result).attacker)


@pytest.mark.parametrize(
    ("field", "leak", "said"),
    [
        ("worst_class", {"name": "north", "advantage": estimate(0.9)}, "'north' of p is exposed"),
        ("side_information", {"alone": estimate(0.3), "with_release": estimate(0.8)}, "to 0.80"),
    ],
)
def test_a_leak_outside_the_budget_qualifies_a_pass(field, leak, said):
    result = judged("certified", **{field: leak})
    assert decision_of(result).tone == "qualified" and said in opening(result)


def test_the_audits_own_sentences_come_first():
    own = {"reasons": ["Why."], "not_covered": ["Rare classes."], "next_steps": ["Merge them."]}
    decision = decision_of(judged("inconclusive") | own)
    assert all(getattr(decision, name)[0] == first for name, (first,) in own.items())


def test_pooling_is_not_blamed_when_one_row_leaks():
    result = judged("exceeded", advantage=estimate(0.3), pooled_advantage=estimate(0.4))
    result["run"]["arguments"]["budget_covers_pooling"] = True
    assert "pooling" not in opening(result)


def test_a_doubt_withholds_the_bound_and_is_the_reason_given():
    result = judged("inconclusive")
    assert "no possible attacker" in " ".join(decision_of(result).attacker)
    result["overall"]["doubts"] = ["Rows repeat."]
    assert decision_of(result).reasons == ("Rows repeat.",)
    assert "no possible attacker" not in " ".join(decision_of(result).attacker)


@given(st.floats(0, 1))
def test_a_bound_is_never_rounded_down(value):
    assert value - 1e-9 <= float(bound(value)) <= value + 0.001


@given(st.lists(st.integers(1, 120), max_size=12))
def test_folding_keeps_every_sentence_in_order_and_the_first_of_each_in_view(lengths):
    result = judged("certified")
    result["warnings"] = [f"{n} " + "word " * length for n, length in enumerate(lengths)]
    decision = decision_of(result)
    screen = first_screen(decision, result)
    for name in ("reasons", *SECTIONS):
        shown, folded = screen[name]
        assert shown and (*shown, *folded) == getattr(decision, name)
    shown, folded = screen["warnings"]
    assert shown + folded == result["warnings"] and bool(shown) == bool(lengths)


def test_the_terminal_says_the_same_in_the_same_order(capsys):
    result = judged("certified")
    summarise(result)
    printed, decision = capsys.readouterr().out, decision_of(result)
    expected = [QUESTION, decision.headline, *decision.reasons]
    for name, heading in SECTIONS.items():
        expected += [heading, *getattr(decision, name)]
    assert [line.strip() for line in printed.splitlines() if line][: len(expected)] == expected


def test_deciding_leaves_the_result_as_it_was():
    result = copy.deepcopy(STORED)
    decision_of(result)
    assert result == STORED


def test_a_vector_of_a_few_values_is_said_first_with_the_budget_that_avoids_it():
    forced = {"coarseness": {"distinct_values": 32, "budget_needed": 0.2}}
    decision = decision_of(judged("certified") | forced)
    assert (decision.tone, decision.headline[:3]) == ("qualified", "Not")
    assert "32 distinct values" in decision.reasons[0] and "0.2" in decision.reasons[0]


def test_scores_amounts_and_vectors_are_told_in_their_own_terms():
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
    assert f"{vector.neighbour_recall.value:.0%} of each row's ten" in said[2]
    assert "age" in said[3] and "balanced accuracy" not in " ".join(said)
    assert f"{score.brier.value:.3f}" in render_page(result)


def test_an_amount_is_judged_by_its_r2_and_not_by_its_bins():
    def amount(r2):
        return {"r2": estimate(r2)} | dict.fromkeys(
            ("mean_absolute_error", "constant_error"), estimate(5)
        )

    measured = {"amount": amount(0.01), "raw_amount": amount(0.5)}
    assert "next to nothing of y: 2%" in opening(judged("certified") | {"usefulness": measured})


def test_a_constant_release_and_one_at_chance_are_no_success_even_with_no_baseline():
    result = judged("certified")
    result["overall"]["kept"][0] |= {"utility": None, "baseline_accuracy": None}
    assert decision_of(result).tone == "certified"
    assert "keeps nothing" in opening(result | {"calibration": {"constant": True}})
    result["overall"]["kept"][0]["target_accuracy"] = estimate(0.505)
    assert "next to nothing" in opening(result)


def test_further_budgets_are_named_beside_the_first():
    other = {"budget": 0.1, "verdict": "certified", "utility": estimate(0.9), "folder": "b-0.1"}
    result = judged("certified") | {"also_certified": [other]}
    assert "At 0.1, the release in b-0.1/ is certified" in decision_of(result).budget[-1]
    assert "0.900" in render_page(result).partition('id="budgets"')[2].partition("</section>")[0]
