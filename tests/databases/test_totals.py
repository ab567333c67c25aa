"""A parent's totals are computed from its synthetic rows, and all that is said of them is true."""

import numpy as np
import pandas as pd
import pytest
from release_steps import pool_for, population_of

from attrveil.releasing.synthesis.synthesiser import kind_for


def shop(n):
    rng = np.random.default_rng(0)
    members = pd.DataFrame({"id": range(n), "sex": rng.choice(["F", "M"], n)})
    members["age"] = rng.integers(18, 80, n)
    orders = pd.DataFrame({"member": np.repeat(range(n), rng.integers(1, 4, n))})
    orders["id"], orders["amount"] = orders.index, rng.integers(1, 60, len(orders))
    members["spent"] = orders.groupby("member").amount.sum()
    return rng, members, orders


def linked(members, orders, lines=None, **options):
    tables = {
        "members": {"data": members, "key": "id"},
        "orders": {"data": orders, "key": "id", "references": {"member": "members"}},
    }
    if lines is not None:
        tables["lines"] = {"data": lines, "references": {"order": "orders"}}
    return population_of(None, tables=tables, people="members", **options)


def cells(table, name):
    return table.column([column.name for column in table.types].index(name))


def with_sparse_lines(n):
    """Also each member's prices, and some members have none."""
    rng, members, orders = shop(n)
    lines = pd.DataFrame({"order": np.repeat(orders.id, rng.poisson(1.2, len(orders))).to_numpy()})
    lines["price"] = rng.integers(1, 60, len(lines))
    prices = lines.price.groupby(orders.member[lines.order].to_numpy())
    return rng, members.drop(columns="spent"), orders, lines, prices


def has_lines(pool):
    return np.isin(np.arange(len(pool.rows)), pool.children[1].person)


def test_totals_add_up_in_a_block_of_other_people_than_the_generator_learnt_from():
    rng, members, orders = shop(700)
    lines = pd.DataFrame({"order": np.repeat(orders.id, rng.integers(1, 5, len(orders)))})
    lines["price"] = rng.integers(1, 60, len(lines))
    orders["amount"] = lines.groupby("order").price.sum()
    members["spent"] = orders.groupby("member").amount.sum()
    whole = linked(members, orders, lines.reset_index(drop=True))
    sample, block = whole.take(np.arange(300)), whole.take(np.arange(300, 700))

    pool = next(kind_for(sample).fit(sample, rng).reseeded(rng).draw(block))

    orders, lines = pool.children
    amounts = cells(orders.table, "orders.amount").amounts
    prices = cells(lines.table, "lines.price").amounts
    assert (amounts == np.bincount(lines.parent_rows, prices, len(orders))).all()
    spent = cells(pool.rows, "spent").amounts
    assert (spent == np.bincount(orders.parent_rows, amounts, len(block))).all()


def test_one_person_s_remark_is_not_written_for_those_who_have_no_rows():
    _, members, orders = shop(600)
    orders = orders[orders.member >= 9]
    largest = orders.groupby("member").amount.max().reindex(members.id, fill_value=0)
    members = members.drop(columns="spent").assign(largest=largest.astype(str))
    members.loc[300, "largest"] = "ask the branch"
    pool = pool_for(linked(members, orders))
    assert "largest = max(orders.amount)" in [rule.text for rule in pool.notes.rules]
    assert (cells(pool.rows, "largest").words == -1).all()


@pytest.mark.parametrize(("placeholder", "n_strays"), [(None, 0), (None, 12), ("never", 0), (0, 0)])
def test_just_those_without_lines_get_the_placeholder_for_their_dearest_line(placeholder, n_strays):
    _, members, orders, lines, prices = with_sparse_lines(800)
    dearest = prices.max().iloc[n_strays:].astype(object).reindex(members.id)
    members["dearest"] = dearest.where(dearest.notna(), placeholder).astype("string")
    pool = pool_for(linked(members, orders, lines))
    has_price = cells(pool.rows, "dearest").amounts > 0
    assert not np.any(has_price & ~has_lines(pool))
    assert np.sum(has_lines(pool) & ~has_price) == pytest.approx(n_strays, rel=0.7)


@pytest.mark.parametrize("guests", [0.04, 0.25])
def test_totals_that_are_not_kept_for_guests_are_blank_just_for_them(guests):
    rng, members, orders, lines, prices = with_sparse_lines(1_000)
    members["is_guest"] = (rng.random(len(members)) < guests).astype(int)
    for name, totals in {"dearest": prices.max(), "cheapest": prices.min()}.items():
        members[name] = totals.reindex(members.id).mask(members.is_guest == 1)
    pool = pool_for(linked(members, orders, lines))
    is_guest = cells(pool.rows, "is_guest").amounts == 1
    for name in ("dearest", "cheapest"):
        is_blank = np.isnan(cells(pool.rows, name).amounts)
        assert np.sum(is_blank != (is_guest | ~has_lines(pool))) <= 0.1 * is_guest.sum()


def test_a_sum_of_nothing_stays_blank_and_so_does_what_is_computed_from_it():
    rng, members, orders, lines, prices = with_sparse_lines(1_000)
    members["spent"], members["fee"] = prices.sum(), rng.integers(1, 30, len(members))
    members["gross"] = members.spent + members.fee
    pool = pool_for(linked(members, orders, lines))
    spent, fee, gross = (cells(pool.rows, name).amounts for name in ("spent", "fee", "gross"))
    assert (np.isfinite(spent) == has_lines(pool)).all()
    np.testing.assert_array_equal(gross, spent + fee)


@pytest.mark.parametrize("statistic", ["sum", "max"])
def test_members_whose_orders_were_archived_keep_their_totals_and_break_no_rule(statistic):
    _, members, orders = shop(800)
    members["spent"] = orders.groupby("member").amount.agg(statistic)
    pool = pool_for(linked(members, orders[orders.member >= 120]))
    (rule,) = (rule for rule in pool.notes.rules if f"{statistic}(orders.amount)" in rule.text)
    is_archived = ~np.isin(np.arange(len(members)), pool.children[0].person)
    assert rule.broken_rows == 0 and (cells(pool.rows, "spent").amounts[is_archived] > 0).all()


def test_an_order_s_number_of_lines_is_not_mistaken_for_its_member_s():
    rng, members, orders = shop(500)
    orders["items"] = rng.integers(1, 6, len(orders))
    lines = pd.DataFrame({"order": np.repeat(orders.id, orders["items"]).to_numpy()})
    pool = pool_for(linked(members, orders, lines.assign(price=rng.integers(60, size=len(lines)))))
    counted = [rule.broken_rows for rule in pool.notes.rules if "items" in rule.text]
    assert counted and not any(counted)


@pytest.mark.parametrize("statistic", ["sum", "max"])
def test_a_total_keeps_its_few_blanks(statistic):
    rng, members, orders = shop(1_500)
    orders = orders[orders.member >= 3]
    spent = orders.groupby("member").amount.agg(statistic).reindex(members.id)
    members["spent"] = spent.mask(rng.random(len(members)) < 0.012)
    pool = pool_for(linked(members, orders))
    n_blank = np.isnan(cells(pool.rows, "spent").amounts).sum()
    assert n_blank == pytest.approx(members.spent.isna().sum(), rel=0.5)


@pytest.mark.parametrize("rule", ["cap >= spent", "spent < cap", "cap != spent"])
def test_a_rule_is_counted_after_the_totals_were_computed(rule):
    rng, members, orders = shop(600)
    members["cap"] = members.spent + rng.integers(1, 25, len(members))
    pool = pool_for(linked(members, orders, rule=rule))
    rows = pd.DataFrame({name: cells(pool.rows, name).amounts for name in ("cap", "spent")})
    (declared,) = (kept for kept in pool.notes.rules if kept.declared)
    assert declared.broken_rows == (~rows.eval(rule)).sum() > 0
