"""Values that are drawn in parts keep what a recipient would look for in them."""

import business_tables as business
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from release_steps import in_own_order, released_by

import attrveil

WHOLE = {"group": "person"}


@pytest.mark.parametrize("options", [{}, {"rule": "settled >= billed + 1"}, {"known": "billed"}])
def test_an_optional_date_stays_as_often_blank_and_for_the_same_people(options):
    table = business.bills()
    rows = released_by(table, repeats="people", **options).rows
    real, drawn = (side.settled.isna().groupby(side.age < 40).mean() for side in (table, rows))
    np.testing.assert_allclose(drawn, real, atol=0.06)
    assert (rows.settled - rows.billed).dt.days.dropna().between(1, 30).all()
    assert rows.billed.dt.day_of_week.max() == 4


def test_a_rule_that_few_draws_obey_does_not_make_a_column_blank_more_often():
    rng = np.random.default_rng(0)
    table = business.people(rng, 1_500).assign(width=rng.integers(1, 60, 1_500))
    table["height"] = (rng.integers(900, 1_000, 1_500) // table.width).where(
        rng.random(1_500) < 0.5
    )
    rows = released_by(table, rule="800 <= width * height <= 1000", repeats="people").rows
    assert rows.height.isna().mean() == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("dropped", [None, "town"])
def test_people_live_where_real_people_do(dropped):
    table = business.places()
    rows, towns = (
        released_by(table, drop=dropped).rows,
        table.groupby("town")[["lat", "lon"]].mean(),
    )
    distances = np.linalg.norm(rows[["lat", "lon"]].to_numpy()[:, None] - towns.to_numpy(), axis=2)
    assert np.mean(distances.min(1) > 0.3) < (0.05 if dropped else 0.01)
    assert dropped or np.mean(towns.index[distances.argmin(1)] == rows.town) > 0.99
    assert not rows.lat.isin(table.lat).mean() > 0.05


def test_codes_exist_and_each_item_of_a_list_keeps_its_prevalence():
    table = business.claims()
    rows = released_by(table).rows
    assert list(rows) == ["age", "bought", "ills"]
    assert {*rows.bought} - {*table.bought.astype(str)} == {"(other)"}
    real, drawn = (side.ills.str.get_dummies("; ").mean() for side in (table, rows))
    pd.testing.assert_series_equal(drawn, real, atol=0.035)
    assert not rows.ills.str.contains("none;|; none").any()


def test_scores_and_prices_are_not_taken_for_codes_nor_addresses_for_lists():
    rng = np.random.default_rng(0)
    scale, prices = np.unique(rng.integers(300, 999, 120)), 100 * rng.integers(100, 999, 200)
    table = business.people(rng, 900).assign(
        score=scale[rng.binomial(len(scale) - 1, 0.5, 900)],
        price=rng.choice(prices, 900),
        town=[f"town {k}, land {k % 7}" for k in rng.zipf(1.5, 900) % 60],
    )
    rows = released_by(table).rows
    assert rows.score.dtype.kind == rows.price.dtype.kind == "i"
    assert {*rows.town} <= {*table.town, "(other)"}


@pytest.mark.parametrize("ending", [0, 0.99])
def test_amounts_stay_as_round_as_they_were(ending):
    rng = np.random.default_rng(0)
    exact = rng.lognormal(7, 1, 1_500).round(2)
    asked = np.where(rng.random(1_500) < 0.6, exact.round() + ending, exact)
    rows = released_by(business.people(rng, 1_500).assign(asked=asked)).rows
    real, drawn = (np.isclose(side % 1, ending).mean() for side in (asked, rows.asked))
    assert drawn == pytest.approx(real, abs=0.06)


def test_a_stray_fraction_does_not_bar_the_common_amount_that_it_rounds_to():
    rng = np.random.default_rng(0)
    table = business.people(rng, 900).assign(plan=rng.choice(["free", "paid"], 900))
    fees = np.where(table.plan == "paid", rng.lognormal(5, 0.3, 900).round(2), rng.poisson(1, 900))
    table["fee"] = np.append(0.001, fees[1:])
    rows = released_by(table).rows
    assert np.mean(rows.fee == 0) == pytest.approx(np.mean(table.fee == 0), abs=0.04)


def test_a_year_a_month_a_day_and_years_worked_agree_with_their_date():
    def described(dates):
        worked = 2024 - dates.dt.year - (dates.dt.strftime("%m%d") > "0630")
        return {
            "year": dates.dt.year,
            "month": dates.dt.month,
            "day": dates.dt.day,
            "worked": worked,
        }

    rng = np.random.default_rng(0)
    hired = pd.Series(pd.Timestamp("2024-06-30") - business.days(rng.exponential(2_500, 900) // 1))
    table = business.people(rng, 900).assign(hired=hired, **described(hired))
    rows = released_by(table, repeats="people").rows
    agreement = {name: np.mean(rows[name] == own) for name, own in described(rows.hired).items()}
    assert agreement == pytest.approx(dict.fromkeys(agreement, 1), abs=0.01)


@pytest.mark.parametrize("irregular", [0, 0.2])
def test_a_statement_keeps_its_working_days_its_grids_and_its_balance(irregular):
    def follows(side):
        moves = np.where(side.kind == "salary", 1, -1) * side.amount
        steps = side.groupby("person").balance.diff()
        return np.isclose(steps, moves, atol=0.005)[steps.notna()].mean()

    table = business.statements(irregular=irregular)
    rows = released_by(table, **WHOLE).rows
    assert rows.posted.dt.day_of_week.max() == 4
    assert (rows.amount[rows.kind == "atm"] % 20 == 0).all()
    assert follows(rows) == pytest.approx(follows(table), abs=0.05 if irregular else 0.005)


def test_people_clock_in_and_out_on_working_days_in_office_hours():
    rows = released_by(business.shifts(), **WHOLE).rows
    assert rows.stamp.dt.day_of_week.max() == 4
    hours = rows.stamp.dt.hour - np.where(rows.event == "in", 8, 17)
    assert hours.between(-2, 2).mean() > 0.99


def test_people_keep_their_own_hour_from_their_first_visit_on():
    rng = np.random.default_rng(0)
    table = business.people(rng, 500).loc[lambda rows: rows.index.repeat(8)]
    table["person"] = table.index
    hours = rng.choice([7, 12, 18], 500)[table.person] + rng.normal(0, 0.7, len(table))
    days = pd.Series(rng.integers(1, 9, len(table))).groupby(table.person.to_numpy()).cumsum()
    table["came"] = pd.Timestamp("2025-01-01") + pd.to_timedelta(24 * days + hours, "h").to_numpy()
    table = table.assign(came=table.came.dt.round("s")).reset_index(drop=True)
    rows = released_by(table, **WHOLE).rows
    own = rows.came.dt.hour
    assert own.corr(own.groupby(rows.person).shift()) > 0.9
    assert np.mean(own < 9) == pytest.approx(np.mean(table.came.dt.hour < 9), abs=0.07)
    assert own.min() >= table.came.dt.hour.min()


@pytest.mark.parametrize("late_share", [0.03, 0.5])
def test_a_ride_that_runs_over_midnight_lasts_as_long_as_the_others(late_share):
    rng, n = np.random.default_rng(0), 2_000
    hours = np.where(rng.random(n) < late_share, rng.uniform(23.5, 24, n), rng.uniform(7, 22, n))
    starts = pd.Timestamp("2025-01-01") + pd.to_timedelta(
        24 * rng.integers(300, size=n) + hours, "h"
    )
    ends = starts + pd.to_timedelta(rng.gamma(4, 4, n), "min")
    table = business.people(rng, n).assign(starts=starts.round("s"), ends=ends.round("s"))
    rows = released_by(table, repeats="people").rows
    minutes = (rows.ends - rows.starts).dt.total_seconds() / 60
    assert minutes.between(0, 90).all()
    assert minutes.mean() == pytest.approx(16, abs=1)


def test_a_reply_on_the_same_afternoon_stays_so_although_later_ones_come_in_the_morning():
    rng, n = np.random.default_rng(0), 1_500
    days = pd.Timestamp("2025-01-01") + business.days(rng.integers(300, size=n))
    asked = days + pd.to_timedelta(rng.uniform(12, 16, n), "h")
    later = days + pd.to_timedelta(24 * rng.integers(1, 4, n) + rng.uniform(8, 9, n), "h")
    replied = later.where(
        rng.random(n) < 0.3, asked + pd.to_timedelta(rng.uniform(5, 60, n), "min")
    )
    table = business.people(rng, n).assign(asked=asked.round("s"), replied=replied.round("s"))
    rows = released_by(table, repeats="people").rows
    assert np.mean(rows.asked.dt.date == rows.replied.dt.date) == pytest.approx(0.7, abs=0.05)


def test_rows_stay_in_order_of_time_although_few_people_have_two():
    rng = np.random.default_rng(0)
    table = business.people(rng, 400).iloc[[*range(400), *range(14)]].reset_index(names="member")
    table["opened"] = pd.Timestamp("2025-01-01") + business.days(rng.integers(300, size=len(table)))
    rows = released_by(table, group="member").rows
    assert not (rows.groupby("member").opened.diff().dt.days < 0).any()


def test_everyone_rates_each_sample_once_and_keeps_a_level_of_their_own():
    table = business.tasting()
    rows = released_by(table, **WHOLE).rows
    assert (rows.groupby("person")["sample"].nunique() == 6).all()
    real, drawn = (side.groupby("person").sweet.mean().var() for side in (table, rows))
    assert drawn == pytest.approx(real, rel=0.25)


def test_purchases_stay_in_the_data_s_window_and_add_up():
    table = business.purchases()
    releases = [released_by(table, seed, **WHOLE).rows for seed in range(3)]
    assert all(rows.day.between(table.day.min(), table.day.max()).all() for rows in releases)
    by_person = table.groupby("person").spent.sum()
    error = np.mean([rows.spent.sum() for rows in releases]) - by_person.sum()
    assert abs(error) < by_person.std() * np.sqrt(len(by_person))
    late = [np.mean(side.day > "2024-03-01") for side in (table, pd.concat(releases))]
    assert late[1] == pytest.approx(late[0], abs=0.04)


@pytest.mark.parametrize("form", ["status", "date of death"])
def test_no_visit_follows_death(form):
    table = business.visits()
    if form == "date of death":
        died = table.seen.where(table.status == "died").groupby(table.person).transform("max")
        table = table.drop(columns="status").assign(died=died + business.days(table.age % 30))
    rows = released_by(table, **WHOLE).rows
    if form == "status":
        is_dead = rows.status == "died"
        assert not rows.person.duplicated(keep="last")[is_dead].any()
    else:
        is_dead = rows.died.notna()
        assert not (rows.seen > rows.died).any()
    assert rows.person[is_dead].nunique() == pytest.approx(80, abs=25)


@pytest.mark.parametrize("shuffled", [False, True])
def test_an_order_s_lines_share_its_new_number_its_day_and_its_channel(shuffled):
    table = business.order_lines()
    rows = released_by(table.sample(frac=1, random_state=0) if shuffled else table, **WHOLE).rows
    assert {*rows.order_id}.isdisjoint(table.order_id)
    orders = rows.groupby("order_id")
    assert (orders[["person", "day", "channel"]].nunique() == 1).all(axis=None)
    assert orders.ngroups == pytest.approx(table.order_id.nunique(), rel=0.08)


def test_a_ledger_goes_on_with_lists_codes_orders_and_dates_in_parts(tmp_path):
    def batch(seed):
        table = business.order_lines(seed)
        extras = business.claims(seed, len(table))[["bought", "ills"]]
        return table.assign(
            person=f"{seed}" + table.person, order_id=f"{seed}" + table.order_id, **extras
        )

    options = {"hide": "sex", "id": "person", "ledger": tmp_path / "ledger", **WHOLE}
    first = attrveil.release(batch(1), **options).released
    result = attrveil.release(pd.concat([batch(1), batch(2)]), **options)
    rows = result.released
    assert list(rows) == list(first) and len(rows.merge(first.drop_duplicates())) == len(first)
    new = rows[~rows.person.isin(first.person)]
    assert (new.groupby("order_id").day.nunique() == 1).all()
    assert new.ills.str.contains("gout").mean() == pytest.approx(0.3, abs=0.05)


COLUMNS = {
    "word": lambda rng, n: pd.Series(rng.choice(list("abcdef"), n)),
    "count": lambda rng, n: pd.Series(rng.poisson(3, n)).astype(float),
    "amount": lambda rng, n: pd.Series(rng.lognormal(4, 1, n).round(2)),
    "day": lambda rng, n: pd.Series(business.WORKDAYS[rng.integers(700, size=n)]),
    "moment": lambda rng, n: pd.Series(pd.to_datetime(rng.integers(-(10**8), 10**8, n), unit="s")),
}


@settings(max_examples=20)
@given(
    st.lists(
        st.tuples(st.sampled_from([*COLUMNS]), st.sampled_from([0, 0.1, 0.6])),
        min_size=2,
        max_size=5,
    ),
    st.booleans(),
    st.integers(0, 1_000),
)
def test_random_tables_keep_each_column_s_blanks_range_and_categories(columns, is_history, seed):
    rng = np.random.default_rng(seed)
    table = business.histories(rng, rng.integers(1, 6, 250) if is_history else np.ones(700, int))
    last = {}
    for at, (kind, blank) in enumerate(columns):
        values = COLUMNS[kind](rng, len(table))
        if kind in last and kind != "word":  # an end that follows its start
            step = 1 if values.dtype.kind == "f" else business.days(1)
            values = last[kind] + step * rng.integers(0, 20, len(table))
        last[kind], table[f"{kind} {at}"] = values, values.mask(rng.random(len(table)) < blank)
    rows = in_own_order(table, **WHOLE)
    for name in table.columns[3:]:
        real, drawn = table[name], rows[name]
        assert drawn.isna().mean() == pytest.approx(real.isna().mean(), abs=0.06)
        if name.startswith("word"):
            assert {*drawn.dropna()} == {*real.dropna()}
        else:
            assert drawn.dropna().between(real.min(), real.max()).all()
