"""What the terminal shows of an answer. A database's summary is tested with its release."""

import pytest
import typer
from answers import assert_a_yes_fits_one_screen
from synthetic import table

import attrveil
from attrveil.cli.console import say
from attrveil.cli.summaries import finish

pytestmark = pytest.mark.usefixtures("quick_hiders_module")

TASK = {"keep": "y", "hide": "p", "max_advantage": 0.2}


@pytest.fixture(scope="module")
def release():
    return attrveil.release(table(800), **TASK)


def test_a_yes_to_a_release_fits_one_screen(release):
    assert_a_yes_fits_one_screen(release)


def test_a_yes_to_a_fit_and_to_an_audit_of_it_fits_one_screen():
    fitted = attrveil.fit(table(2500), **TASK)
    assert_a_yes_fits_one_screen(fitted)
    rows = table(2500, seed=5)
    released = fitted.transform(rows)
    assert_a_yes_fits_one_screen(
        attrveil.audit(rows[["y", "p"]], **TASK | {"max_advantage": 0.35}, released=released)
    )


def test_a_no_gives_every_reason_and_whole_commands_to_paste(release, capsys):
    reasons = [{"code": "any", "text": f"Cause {number}."} for number in range(3)]
    command = "attrveil release people.csv" + " --hide a-long-name" * 8
    way = {"when": "If so.", "in_file": "Less.", "command": command, "joined_back": {"y": 0.5}}
    way |= {"unchanged_cells": None, "still_undone_by": []}
    refused = release.to_dict() | {"decision": {"send": False, "reasons": reasons}}
    with pytest.raises(typer.Exit):
        finish(refused | {"ways_forward": [way]}, False)
    lines = [line.strip("- ") for line in capsys.readouterr().out.splitlines()]
    assert lines[0].startswith("No.") and lines[1:4] == [reason["text"] for reason in reasons]
    assert command in lines


def test_sampling_error_is_in_the_terminal_only_if_it_is_over_the_budget(release, capsys):
    error = release.scope.hidden[0].sampling_error
    for budget in (error / 2, error * 2):
        finish(release.to_dict() | {"budgets": {"p": budget}}, False)
        shown = " ".join(capsys.readouterr().out.split())
        assert (f"can add {error:.2f}" in shown) == (budget < error)


def test_a_flag_is_never_broken_across_lines(capsys):
    for length in range(55, 80):
        say("x" * length + " --knows-nothing-else")
        assert "--knows-nothing-else" in capsys.readouterr().out
