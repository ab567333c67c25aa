"""Rules between columns: those that are found, those that are declared, and their text."""

import builtins
from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from release_steps import (
    in_own_order,
    payroll,
    pool_for,
    population_of,
    released_by,
)

from attrveil import InputError
from attrveil.releasing.population.columns import column_of_amounts
from attrveil.releasing.rules.expressions import Expression, parse_rule
from attrveil.releasing.rules.formulas import Precedence, SampledRows, _Search, _slopes

N = 600


def invoices(n=N):
    rng, table = np.random.default_rng(1), payroll(n)[["sex", "age", "outcome"]]
    table["price"], table["quantity"] = rng.lognormal(3.5, 0.6, n).round(2), 1 + rng.poisson(2, n)
    table["discount"], table["shipping"] = rng.choice([0, 0.1, 0.2], n), rng.choice([0, 4.99], n)
    return table.assign(total=invoice_total(table).round(2))


def invoice_total(rows):
    return rows.price * rows.quantity * (1 - rows.discount) + rows.shipping


def days(numbers, start="2023-01-01"):
    return pd.Timestamp(start) + pd.to_timedelta(numbers, unit="D")


def texts_of(table, **options):
    return [each.text for each in pool_for(population_of(table, **options)).notes.rules]


def test_a_long_formula_is_found_in_spite_of_typos():
    table = invoices()
    table.loc[:2, "total"] *= 10
    assert texts_of(table) == ["total = shipping + price * quantity - price * quantity * discount"]
    rows = released_by(table).rows
    assert np.allclose(rows.total, invoice_total(rows), atol=0.0051, rtol=0)


@pytest.mark.parametrize("seed", range(8))
def test_a_total_with_a_few_unrounded_values_is_still_a_plain_sum(seed):
    rng, people = np.random.default_rng(seed), np.arange(1_500)
    parts = rng.uniform(0, 11_500, (2, len(people))).round(2)
    noise = (rng.random(len(people)) < 0.04) * rng.uniform(-0.005, 0.005, len(people))
    amounts = [*parts, (parts.sum(0) + noise).round(9)]
    columns = [column_of_amounts(f"c{j}", "number", own) for j, own in enumerate(amounts)]
    search = _Search(SampledRows.of(columns, people, people), Precedence(3), ())
    np.testing.assert_allclose(search.formula_for(2).right(amounts), parts.sum(0), rtol=1e-14)


def test_a_known_total_is_kept_to_the_cent_and_its_parts_keep_their_means():
    table = invoices()[["sex", "price", "quantity"]]
    table["total"] = (table.price * table.quantity).round(2)
    rows = in_own_order(table, known="total")
    assert rows.total.equals(table.total)
    assert np.mean(np.abs(rows.total - rows.price * rows.quantity) < 0.0051) > 0.99
    assert abs(rows.quantity.mean() - table.quantity.mean()) < 0.25  # plain redrawing loses 0.6


@pytest.mark.parametrize("known", [(), "age"])
def test_an_age_follows_from_two_dates_by_the_calendar(known):
    def age(rows):
        before_birthday = rows.seen.dt.strftime("%m%d") < rows.born.dt.strftime("%m%d")
        return rows.seen.dt.year - rows.born.dt.year - before_birthday

    rng, table = np.random.default_rng(0), payroll(N)[["sex", "site"]]
    table["born"] = days(rng.integers(14_600, size=N), "1950-01-01")
    table["seen"] = days(rng.integers(5_400, size=N), "2010-01-01")
    rows = released_by(table.assign(age=age(table)), known=known).rows
    assert (rows.age == age(rows)).all()


def test_an_order_keeps_its_offset_and_a_smooth_tail_gives_none():
    rng, table = np.random.default_rng(0), payroll(N)[["sex", "age"]]
    table["tenure"] = ((table.age - 16) * rng.beta(3, 1.2, N)).astype(int)
    assert texts_of(table) == ["tenure <= age - 17"]
    rows = released_by(table).rows
    assert (rows.tenure <= rows.age - 17).all()
    assert not texts_of(table.assign(tenure=(table.age + rng.normal(0, 6, N)).round()))


def test_nobody_leaves_on_a_date_before_the_moment_of_arriving():
    rng, table = np.random.default_rng(0), payroll(N)[["sex", "age"]]
    start, nights = rng.integers(90, size=N), np.append(-1, rng.integers(30, size=N - 1))
    table["admitted"] = days(start) + pd.to_timedelta(rng.integers(480, 1200, N), unit="min")
    rows = released_by(table.assign(left=days(start + nights))).rows
    assert (rows.left >= rows.admitted.dt.normalize()).all()
    assert (rows.left == rows.admitted.dt.normalize()).any()


def test_squares_and_logarithms_are_computed_from_their_column():
    table = payroll(N)[["sex", "age", "salary"]]
    table = table.assign(squared=table.age**2, logged=np.log(table.salary).round(6))
    assert {"squared = age ** 2", "logged = log(salary)"} <= set(texts_of(table))


def test_a_column_that_seems_derived_is_named_until_its_rule_is_declared():
    table = payroll(1_500)[["sex", "age", "salary"]]
    table["net pay"] = (table.salary - 0.3 * (table.salary - 30_000).clip(lower=0)).round(2)
    rule = "`net pay` = salary - 0.3 * max(salary - 30000, 0)"
    assert pool_for(population_of(table)).notes.derived == ("net pay",)
    assert pool_for(population_of(table, rule=[rule])).notes.derived == ()
    rows = released_by(table, rule=[rule]).rows
    assert np.allclose(rows["net pay"], rows.salary - 0.3 * (rows.salary - 30_000).clip(lower=0))
    assert pool_for(population_of(payroll(1_500))).notes.derived == ()


@pytest.mark.parametrize("known", [(), "age"])
def test_every_released_row_obeys_declared_comparisons(known):
    table = payroll(1_500).query("age * hours <= 1900 and hours != 40")
    rows = released_by(table, rule=["0 < age * hours <= 1900", "HOURS != 40"], known=known).rows
    assert ((rows.age * rows.hours <= 1900) & (rows.hours != 40)).all()
    unruled = released_by(table, known=known).rows
    assert (unruled.age * unruled.hours > 1900).any()


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("total = price * quantity", r"\d+ of the 600 rows break the rule"),
        ("totl = price", "Did you mean 'total'"),
        ("sex = 1", "cannot use hidden"),
        ("outcome = 1", "holds no numbers or dates"),
        ("price + 1", "cannot be read"),
        ("1 < 2", "cannot be read"),
        ("price > 'a'", "cannot be read"),
        ("(" * 140 + "price > 1", "cannot be read"),
        ("price > " + "1 + " * 100 + "1", "the limit is 300"),
    ],
)
def test_a_bad_rule_is_refused_with_its_cause(rule, cause):
    with pytest.raises(InputError, match=cause):
        population_of(invoices(), rule=[rule])


@pytest.mark.parametrize(
    "rule",
    [
        "a = __import__('pathlib').Path({path!r}).touch()",
        "a = open({path!r}, 'w')",
        "a = [open({path!r}, 'w') for b in (1,)]",
        "a = (lambda: open({path!r}, 'w'))()",
        "a = b.__class__",
        "a > b; open({path!r}, 'w')",
        "a = `b` + `open({path!r}, 'w')`",
    ],
)
def test_a_rule_s_text_is_never_executed(rule, tmp_path, monkeypatch):
    columns = [column_of_amounts(name, "number", np.arange(3.0)) for name in "ab"]
    with monkeypatch.context() as patch:
        patch.setattr(builtins, "eval", None)
        patch.setattr(builtins, "exec", None)
        with pytest.raises(InputError):
            parse_rule(rule.format(path=str(tmp_path / "touched")), columns)
        (huge,) = parse_rule("a < 9 ** 9 ** 9 ** 9", columns)  # Python would never finish
        assert np.isinf(huge.right({}))
    assert not list(tmp_path.iterdir())


ARITHMETIC = st.recursive(
    st.sampled_from(["b", "c", "2", "0.5", "-3"]),
    lambda inner: st.builds("({} {} {})".format, inner, st.sampled_from("+-*/"), inner),
    max_leaves=6,
)


@given(ARITHMETIC)
def test_a_rule_means_what_it_says_as_parsed_printed_and_solved(text):
    values = dict(zip("abc", np.random.default_rng(0).uniform(1, 2, (3, 5)), strict=True))
    columns = [column_of_amounts(name, "number", each) for name, each in values.items()]
    amounts, (rule,) = np.array(list(values.values())), parse_rule(f"a = {text}", columns)
    (again,) = parse_rule(rule.text("abc", 17), columns)
    amounts[0] = rule.right(amounts)
    if np.isfinite(amounts[0]).all():
        assert np.allclose(amounts[0], pd.eval(text, local_dict=values, engine="python"))
        assert np.allclose(amounts[0], again.right(amounts))
        solved = rule.solved_for(1)
        assert (
            solved is None
            or not rule.broken(np.array([amounts[0], solved(amounts), amounts[2]]), 1e-9).any()
        )


def test_an_input_that_varies_only_in_outlying_rows_does_not_stop_the_search():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        x = np.vstack([rng.normal(size=300), np.full(300, rng.uniform(0.1, 9))])
        y = 2 * x[0]
        x[1, y.argmax()] += 1
        assert _slopes(x, y) == pytest.approx([2, 0])


@pytest.mark.parametrize("term", [12, "months"])
@pytest.mark.parametrize("less", [0, 1])
def test_a_term_of_whole_months_ends_on_the_right_day(term, less):
    def ends(rows):
        months = rows.get(term, [term] * len(rows))
        terms = (pd.DateOffset(months=int(count)) for count in months)
        later = pd.Series([start + own for start, own in zip(rows.starts, terms, strict=True)])
        return later - pd.Timedelta(days=less)

    rng, table = np.random.default_rng(0), payroll(N)[["sex", "age"]]
    table = table.assign(starts=days(rng.integers(900, size=N)), months=rng.choice([1, 6, 24], N))
    rows = released_by(table.assign(ends=ends(table))).rows
    assert np.mean(rows.ends == ends(rows)) > 0.99


def test_a_fixed_number_of_days_is_not_taken_for_a_year():
    starts = days(np.random.default_rng(0).integers(900, size=N))
    table = payroll(N)[["sex", "age"]].assign(starts=starts, ends=starts + pd.Timedelta(days=365))
    rows = released_by(table).rows
    assert ((rows.ends - rows.starts).dt.days == 365).all()


@given(st.dates(date(1900, 1, 1), date(2100, 1, 1)), st.integers(-600, 600))
def test_months_are_added_as_a_calendar_does(start, months):
    def in_days(day):
        return np.array([(day - pd.Timestamp(0)).days], dtype=float)

    start = pd.Timestamp(start)
    later = Expression("column", number=1, place=0).then("add_months", months)
    assert later([in_days(start)]) == in_days(start + pd.DateOffset(months=months))


def test_a_bill_falls_on_the_day_of_the_month_on_which_its_customer_joined():
    rng, table = np.random.default_rng(0), payroll(N)[["sex", "age"]]
    table["joined"] = days(rng.integers(700, size=N))
    waits = (pd.DateOffset(months=int(count)) for count in rng.integers(1, 20, N))
    table["billed"] = [start + wait for start, wait in zip(table.joined, waits, strict=True)]
    rows = released_by(table).rows
    assert np.mean(rows.billed.dt.day.clip(1, 28) == rows.joined.dt.day.clip(1, 28)) > 0.99
    minutes = pd.to_timedelta(rng.integers(1, 600, N), "min")
    assert not any("day(" in text for text in texts_of(table.assign(billed=table.joined + minutes)))
    assert not any(
        "day(" in text for text in texts_of(table.assign(billed=table.joined[::-1].values))
    )
