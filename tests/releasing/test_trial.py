"""What a release says of its own use and risks, and a pool that the user brings."""

import numpy as np
import pandas as pd
import pytest
from release_steps import (
    in_own_order,
    payroll,
    pool_for,
    population_of,
    released_by,
    target_for,
)

from attrveil import InputError
from attrveil.releasing.faithfulness.aspects import Side
from attrveil.releasing.faithfulness.detection import real_or_fake
from attrveil.releasing.measures.analyses import compare_analyses
from attrveil.releasing.measures.risks import measure_risks
from attrveil.releasing.measures.trial import run_trial
from attrveil.releasing.population.columns import Column, table_of


def typed(table):
    columns = [Column.read(table[name], name) for name in table if name != "sex"]
    return columns, table_of(columns)


def trial_of(table, **options):
    population = population_of(table, **options)
    pool = pool_for(population)
    return run_trial(population, target_for(population, pool), pool.name)


def test_a_label_that_nothing_predicts_is_not_predicted_through_the_matching():
    table = payroll(2_000).assign(outcome=np.random.default_rng(5).choice(["no", "yes"], 2_000))
    _, (kept,) = trial_of(table, keep="outcome")
    assert kept.joined_back.auc.low < 0.5 < kept.joined_back.auc.high
    assert kept.joined_back.utility is None


def test_a_label_that_is_the_secret_is_lost_when_joined_back_but_not_inside_the_release():
    table = payroll(2_000)
    trial, (kept,) = trial_of(table.assign(outcome=table.sex + "!"), keep="outcome")
    assert kept.joined_back.utility < 0.2 < 0.8 < kept.within_release.utility
    assert kept.on_raw_rows.utility > 0.9
    assert (trial.people, trial.left_out) == (2_000, pytest.approx(500, abs=2))


def test_an_amount_is_scored_as_an_amount():
    table = payroll(2_000)
    table["spend"] = (10 * table.age + np.random.default_rng(1).normal(0, 124, 2_000)).round(2)
    _, (kept,) = trial_of(table, keep="spend")
    assert kept.raw_r2.low < 0.47 < kept.raw_r2.high
    assert kept.joined_back.utility == pytest.approx(kept.joined_back.r2.value / kept.raw_r2.value)
    assert kept.joined_back.utility > 0.85


def test_copied_rows_raise_every_risk_and_fresh_ones_seldom_any():
    everyone, raised = typed(payroll(9_000))[1], []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        members, control, fresh = map(everyone.take, np.split(rng.permutation(9_000)[:900], 3))
        copied, unrelated = (
            measure_risks(file, members, control, np.arange(600), rng) for file in (members, fresh)
        )
        (copied, own_copy), (unrelated, own_unrelated) = copied, unrelated
        assert own_copy > 0.95 and own_unrelated < 0.03
        assert all(each.excess.low > 0.1 for each in copied)
        raised += [each.excess.low > 0 for each in unrelated]
    assert sum(raised) <= 2


def test_real_or_fake_tells_shuffled_columns_and_not_a_fresh_sample():
    table, people = payroll(2_000), np.arange(1_000)
    table["older"] = table.age + np.random.default_rng(0).integers(4, size=2_000)
    real, fresh = (typed(table)[1].take(each) for each in (people, people + 1_000))
    assert real_or_fake(Side.of_rows(real, people), Side.of_rows(fresh, people)).low < 0.5
    fresh.amounts[:, 0] = fresh.amounts[::-1, 0]
    assert real_or_fake(Side.of_rows(real, people), Side.of_rows(fresh, people)).low > 0.85


def test_the_analysis_that_moved_is_named():
    table, people = payroll(2_000), np.arange(2_000)
    columns, real = typed(table)
    same = compare_analyses(columns, real, real, people, [6])
    assert (same.overlap, same.within_three_errors) == (pytest.approx(1), 1)
    moved = typed(table.assign(hours=table.hours + 4 * (table.site == "q")))[1]
    most = compare_analyses(columns, real, moved, people, [6]).moved_most[0]
    hours = table.hours[table.site == "q"]
    assert most.what == "the mean of 'hours' where site is q"
    assert (most.before, most.after) == pytest.approx((hours.mean(), hours.mean() + 4))
    assert most.moved == pytest.approx(4 / hours.sem(), rel=0.05)


def test_closely_tied_amounts_stay_tied():
    rng, n = np.random.default_rng(0), 3_000
    length = rng.lognormal(2, 0.8, n)
    table = pd.DataFrame({"sex": np.arange(n) % 2, "length": length.round(3)})
    table["area"] = (length**2 * rng.lognormal(0, 0.01, n)).round(2)
    table["volume"] = (length**3 * rng.lognormal(0, 0.01, n)).round(2)
    assert pool_for(population_of(table)).notes.generator == "regressions"
    rows = released_by(table).rows
    assert np.log(rows.volume / rows.length**3).abs().median() < 0.015


@pytest.fixture(scope="module")
def pool():
    return payroll(1_500, seed=7)


def test_the_release_holds_rows_of_the_user_s_pool_and_no_others(pool, tmp_path):
    pool.rename(columns=str.upper).iloc[:, ::-1].to_csv(tmp_path / "pool.csv", index=False, sep=";")
    table = payroll(600)
    table["outcome"] = table.outcome.mask(np.arange(600) % 3 == 0)
    options = {"keep": "outcome", "known": "site", "rule": ["hours <= 62"]}
    rows = in_own_order(table, pool=tmp_path / "pool.csv", **options)
    assert rows.site.equals(table.site)
    assert rows.outcome.isna().equals(table.outcome.isna())
    assert not rows.duplicated().any()
    assert len(rows.drop(columns="outcome").merge(pool)) == 600
    assert len(rows.dropna().merge(pool)) == 400


def test_a_pool_s_risks_are_not_measured_and_its_rare_words_are_merged(pool):
    table = payroll(600)
    table.loc[0, "site"] = "prison"
    pool = pool.assign(site=pool.site.mask(pool.age < 25, "prison"))
    assert pool_for(population_of(table, pool=pool)).notes.merged == {"site": 1}
    assert "prison" not in set(in_own_order(table, pool=pool).site)
    assert trial_of(table, pool=pool)[0].risks == ()


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda pool: pool[:100], {}, "has 100 usable rows, and 600 are needed"),
        (lambda pool: pool.drop(columns="age"), {}, "does not fit.*'age'"),
        (lambda pool: pool.assign(site="moon"), {}, "'moon', and no real row does"),
        (lambda pool: pool.assign(age="2020-01-01"), {}, "holds dates there"),
        (lambda pool: pool.assign(site="p"), {"known": "site"}, "one combination"),
        (lambda pool: pool, {"known": "age"}, "needs 50 people"),
    ],
)
def test_a_pool_that_does_not_fit_is_refused(pool, change, options, cause):
    with pytest.raises(InputError, match=cause):
        pool_for(population_of(payroll(600), pool=change(pool), **options))
