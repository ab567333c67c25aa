"""A release's page follows its decision, and has one number for the attacker."""

import numpy as np
import pytest
from release_steps import payroll

import attrveil
from attrveil.releasing.measures.fidelity import _distribution
from attrveil.releasing.population.columns import column_of_amounts
from attrveil.report.commands.release import decide
from attrveil.report.page import render_page

NOTHING = {"value": 0.0, "low": -0.1, "high": 0.1}
MUCH = {"value": 0.3, "low": 0.2, "high": 0.4}


@pytest.fixture
def release(results):
    """In which only someone who knows the true `b` gains."""
    result = results["release"]
    attacks = result["attacks"]
    for attack in (
        *attacks["matched_rows"],
        *attacks["linkage"]["searches"],
        *attacks["further_values"],
    ):
        attack["gain"] = NOTHING
    attacks["further_values"][0] |= {"knows": "b", "gain": MUCH, "p_value": 0.0}
    return result | {"given_away": [], "undone_by": ["b"]}


@pytest.mark.parametrize(
    ("recipient", "shown"),
    [
        ({}, 0.0),
        ({"identified": True, "identified_by": ["--identified"]}, 0.3),
        ({"identified": True, "identified_by": ["--carry"], "knows_nothing_else": True}, 0.0),
    ],
)
def test_the_one_number_is_that_of_the_assumed_recipient(release, recipient, shown):
    release["recipient"] |= recipient
    (gauge,) = decide(release).gauges
    assert gauge.length == shown


def test_people_who_are_given_away_count_in_that_number(release):
    (hidden,) = release["budgets"]
    release["recipient"] |= {"identified": True, "identified_by": ["--identified"]}
    release["given_away"] = [{"hidden": hidden, "knows": "status", "share": 0.6}]
    assert decide(release).gauges[0].length == 0.6


def test_the_banner_follows_the_decision_alone(release):
    release |= {"verdict": "certified"}
    for send in (True, False):
        release["decision"] = {"send": send, "reasons": [{"code": "any", "text": "The cause."}]}
        page = render_page(release)
        assert ('class="banner certified"' in page, "The cause." in page) == (send, not send)


def test_the_page_sorts_the_written_columns_into_synthetic_true_and_absent():
    table = payroll(400).assign(ref=lambda rows: rows.index + 9_000, spare=1.5, desk="a")
    options = {"carry": "desk", "drop": ["spare", "ref"], "ignore_verdict": True}
    result = attrveil.release(table, hide="sex", keep="outcome", **options)
    assert result.released_columns == tuple(result.released.columns)
    held, absent, *_ = decide(result.to_dict()).contents
    synthetic, true = held.split("True")
    for name in table:
        is_drawn = name in result.released and name != "desk"
        found = (name in synthetic, name in true, name in absent)
        assert found == (is_drawn, name == "desk", name not in result.released)


@pytest.mark.parametrize("bins", [[], ["b"]])
def test_the_page_does_not_say_of_a_known_column_that_it_reveals_nothing(release, bins):
    reassurance = decide(release).contents[-1]
    release["scope"] |= {"known": ["b"], "binned_known": bins}
    held, *rest = decide(release).contents
    assert reassurance not in rest
    assert " b." in held.split("True")[1]


@pytest.mark.parametrize("copied", [263, 430, 900])
def test_copying_is_not_ruled_out_where_more_rows_match_than_coincidence_explains(release, copied):
    release["attacks"]["linkage"] |= {"copied_rows": copied, "coincidences": 294}
    assert ("no sign of copying" in " ".join(decide(release).attacker)) == (copied <= 294)


def test_a_table_with_no_blank_label_gets_one_more_caution(release):
    release["scope"] |= {"blanks": [], "known": []}
    filled = decide(release).measures_in_words
    release["scope"]["blanks"] = [release["utility"][0]["name"]]
    assert set(decide(release).measures_in_words) < set(filled)


def test_an_amount_that_fills_one_person_s_many_rows_is_not_printed():
    people = np.concatenate([np.zeros(30, dtype=int), np.arange(1, 301)])
    amounts = np.concatenate([np.full(30, 1234.567), np.linspace(0, 2_000, 300).round()])
    column = column_of_amounts("paid", "number", amounts)
    shares = _distribution(column, np.full(len(people), column.codes[0]), people)
    assert [share.label for share in shares if share.after] == ["1230"]
