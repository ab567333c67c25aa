"""The searches must find people in a pool of real cells, and nobody in a generated one."""

import copy

import numpy as np
import pandas as pd
import pytest
from release_steps import (
    orders,
    payroll,
    population_of,
    target_for,
)

import attrveil
from attrveil.releasing.assignment.matching import match
from attrveil.releasing.attacks.linkage import attack_pool
from attrveil.releasing.evidence import FALSE_ALARMS


def blended_pool(target):
    """As in version 0.2.0: a row's revealing cells are borrowed from close rows, a few each."""
    rows, rng, synthetic = target.rows, np.random.default_rng(0), target.rows.items.copy()
    revealing, cells = np.argsort(-rows.powers)[:4], target.labels.cells
    for part in (revealing[turn::2] for turn in (1, 0)):
        permuted, order = rng.permutation(cells), rng.permutation(len(synthetic))
        donor = match(
            rows.space, synthetic, rows.items, cells, permuted, order, avoid_own=True, refine=False
        )
        synthetic[:, part] = rows.items[donor][:, part]
    return synthetic


def searches(target, synthetic):
    rows = copy.copy(target.rows)
    rows.synthetic = synthetic
    found = attack_pool(rows, "tried", target.sample).searches
    level = FALSE_ALARMS / len(found)
    return found, {e.knows for e in found if e.gain.low > 0.05 and e.p_value <= level}


@pytest.mark.parametrize(
    "table", [payroll(1_500), orders(), orders().drop(columns="customer_id")], ids=list("abc")
)
def test_a_pool_of_real_cells_is_caught_and_the_generated_one_is_not(table):
    target = target_for(population_of(table, keep="outcome"))
    found, caught = searches(target, blended_pool(target))
    assert "salary" in caught
    assert found[0].gain.value > 0.4
    assert not searches(target, target.rows.synthetic)[1]


def test_amounts_that_were_only_jittered_are_found_by_the_nearest():
    target = target_for(population_of(payroll(1_000)))
    (j,), synthetic = target.rows.places(["salary"]), target.rows.items.copy()
    synthetic[:, j] = np.minimum(
        synthetic[:, j] + 1, synthetic[:, j].max()
    )  # the next code, never a real one
    assert "salary" in searches(target, synthetic)[1]


def test_the_search_sees_through_a_pool_that_copies_some_people():
    """Only those who know nearly all of a row can pick its person out of this file."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(2, size=(600, 12))).add_prefix("c")
    target = target_for(population_of(table.assign(sex=table.c0)))
    synthetic = target.rows.items.copy()
    synthetic[300:, 0] = rng.permutation(synthetic[300:, 0])
    found, caught = searches(target, synthetic)
    assert found[0].knows == "every column but 'c0'"
    assert found[0].gain.low > 0.2
    assert "every column but 'c0'" in caught


def test_a_secret_in_an_interaction_is_read():
    table, rng = payroll(1_000).drop(columns=["dept", "hours"]), np.random.default_rng(1)
    table["night"] = rng.integers(2, size=1_000)
    table["north"] = table.night ^ (table.sex == "F")
    target = target_for(population_of(table))
    assert "salary" in searches(target, target.rows.items)[1]


def test_a_pool_that_gives_away_only_a_combination_is_caught():
    rng, n = np.random.default_rng(0), 1_000
    table = pd.DataFrame(rng.integers(2, size=(n, 2)), columns=["a", "b"])
    table = table.assign(night=table.a ^ table.b, salary=rng.lognormal(10, 1, n).round(2))
    target = target_for(population_of(table, hide=["a", "b"]))
    found, caught = searches(target, target.rows.items)
    assert caught == {"salary"} and found[0].hidden == "a + b"


def test_a_search_overrules_the_proof_of_a_combination_that_the_audit_cannot_score():
    rng, n = np.random.default_rng(0), 49 * 16
    a, b = np.divmod(rng.permutation(n) % 49, 7)
    table = pd.DataFrame({"a": a, "b": b, "night": (a + b) % 7}).map("w{}".format)
    table = table.assign(salary=rng.lognormal(10, 1, n).round(2))
    result = attrveil.release(table, hide=["a", "b"], pool=table, ignore_verdict=True)
    assert [attack.hidden for attack in result.attacks.matched_rows] == ["a", "b"]
    assert (result.verdict, result.certificate) == ("exceeded", None)
    assert result.decision.reasons[0].cause.hidden == "a + b"
