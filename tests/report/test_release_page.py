"""The answer on a release's page, and that no other part of the page says otherwise."""

import shlex

import pytest
from release_steps import payroll

import attrveil
from attrveil.report.commands.release import decide

NOTHING = {"value": 0.0, "low": -0.1, "high": 0.1}
MUCH = {"value": 0.3, "low": 0.2, "high": 0.4}


@pytest.fixture
def release(results):
    """With no attack that gains, on a table that is large enough to show it."""
    result = results["release"]
    attacks = result["attacks"]
    for each in (*attacks["stand_ins"], *attacks["donors"]["searches"], *attacks["known_values"]):
        each["gain"] = NOTHING
    result["scope"]["hidden"][0]["least_shown_gain"] = 0.05
    result["given_away"] = []
    return result | {"verdict": "certified", "reasons": [], "trial": None, "utility": []}


def test_people_who_are_given_away_are_in_the_answer_and_the_gauge(release):
    (hidden,) = release["budgets"]
    release["given_away"] = [{"hidden": hidden, "knows": "status", "share": 0.6}]
    decision = decide(release)
    assert decision.tone == "qualified" and "true status" in decision.headline
    assert decision.gauges[0].length == 0.6


def test_a_small_table_s_yes_says_what_its_tests_could_miss(release):
    assert (decide(release).tone, decide(release).reasons) == ("certified", ())
    release["scope"]["hidden"][0]["least_shown_gain"] = 0.2
    assert decide(release).tone == "qualified"
    assert "could miss a gain of up to 0.20" in decide(release).reasons[0]


@pytest.mark.parametrize(("pool", "flag"), [({}, "--known"), ({"pool": "pool.csv"}, "--drop")])
def test_a_column_that_would_undo_it_is_in_the_answer_the_gauge_and_a_command(release, pool, flag):
    release["attacks"]["known_values"][0] |= {"knows": "b", "gain": MUCH, "p_value": 0.0}
    release["run"]["arguments"] |= pool
    decision = decide(release)
    words = shlex.split(decision.command)
    assert decision.headline.startswith("Only if the recipient cannot find out anyone's true b.")
    assert (decision.gauges[0].figure, words[words.index(flag) + 1]) == ("0.30", "b")


def test_a_binned_column_that_would_undo_it_becomes_known_exactly(release):
    release["attacks"]["known_values"][0] |= {"knows": "b", "gain": MUCH, "p_value": 0.0}
    release["run"]["arguments"] |= {"known": ["a", "b"], "bins": {"a": 3, "B": 4}}
    assert "--known a,b " in decide(release).command
    assert "--bins a=3 --out" in decide(release).command


def test_the_mending_command_repeats_the_flags_that_take_one_column(release):
    release["attacks"]["known_values"][0] |= {"knows": "b", "gain": MUCH, "p_value": 0.0}
    release["run"]["arguments"] |= {"hide": ["p", "q"], "keep": ["y", "z"]}
    command = decide(release).command
    assert "--hide p --hide q " in command and "--keep y --keep z " in command


def test_a_pool_of_the_real_rows_is_refused_in_the_answer_and_in_the_gauge():
    table = payroll(600)
    decision = decide(attrveil.release(table, hide="sex", pool=table).to_dict())
    assert decision.headline.startswith("No.") and "600 of the 600 people" in decision.reasons[-1]
    assert decision.gauges[0].length > 0.3 and "searches the file" in decision.gauges[0].label
    assert "made-up" not in decision.recipient[0]
