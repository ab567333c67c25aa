"""A whole database goes in, and the same schema comes out, with whole synthetic people."""

import hashlib
import itertools
import json
from collections import Counter
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from answers import assert_a_yes_fits_one_screen
from release_steps import job_of, payroll, pool_for, population_of

import attrveil
from attrveil import InputError
from attrveil.api.release.blocks import lost_events
from attrveil.api.release.drawing import approximate_columns, read_afresh
from attrveil.releasing.assignment.permutation import assign
from attrveil.releasing.assignment.rows import paired
from attrveil.releasing.faithfulness.siblings import sibling_flaws
from attrveil.releasing.output.linked import released_people
from attrveil.report.release_contents import contents

SCHEMA = """
CREATE TABLE shops (code VARCHAR(3) PRIMARY KEY);
CREATE TABLE products (id INTEGER PRIMARY KEY, shop VARCHAR(3) REFERENCES shops (code));
CREATE TABLE customers (
    id INTEGER PRIMARY KEY, sex TEXT NOT NULL, email TEXT NOT NULL UNIQUE CHECK (email LIKE '%@%'),
    age INTEGER CHECK (age >= 18), joined DATE NOT NULL, leaves INTEGER);
CREATE TABLE orders (
    customer INTEGER NOT NULL REFERENCES customers (id), number INTEGER, placed DATE NOT NULL,
    shop VARCHAR(3) NOT NULL REFERENCES shops (code), PRIMARY KEY (customer, number));
CREATE TABLE lines (
    customer INTEGER, number INTEGER, product INTEGER REFERENCES products (id),
    units INTEGER NOT NULL, returned INTEGER NOT NULL, CHECK (returned <= units),
    PRIMARY KEY (customer, number, product),
    FOREIGN KEY (customer, number) REFERENCES orders (customer, number));
"""
ROLES = {"people": "customers", "public": ["shops", "products"], "hide": "sex", "keep": "leaves"}


def shop(n=600, seed=0):
    """Women place more orders, and mostly in another shop. Those with few orders leave."""
    rng = np.random.default_rng(seed)
    woman = rng.random(n) < 0.5
    sizes = rng.poisson(1.5 + 2 * woman)
    customers = pd.DataFrame({"id": np.arange(n), "sex": np.where(woman, "F", "M")})
    customers["email"], customers["age"] = (
        [f"u{i}@x.test" for i in range(n)],
        rng.integers(18, 80, n),
    )
    customers["joined"] = pd.Timestamp("2022-01-01") + pd.to_timedelta(
        rng.integers(400, size=n), "D"
    )
    customers["leaves"] = (sizes - 2 * woman + rng.normal(0, 0.7, n) < 1).astype(int)
    orders = pd.DataFrame({"customer": np.repeat(np.arange(n), sizes)})
    orders["number"] = orders.groupby("customer").cumcount() + 1
    waits = pd.Series(rng.integers(1, 40, len(orders))).groupby(orders.customer).cumsum()
    orders["placed"] = customers.joined.to_numpy()[orders.customer] + pd.to_timedelta(waits, "D")
    orders["shop"] = np.where(
        rng.random(len(orders)) < 0.2 + 0.6 * woman[orders.customer], "n", "s"
    )
    products = pd.DataFrame({"id": np.arange(400), "shop": np.tile(["n", "s"], 200)})
    lines = orders.loc[orders.index.repeat(rng.integers(1, 4, len(orders)))]
    lines = lines.assign(product=2 * (rng.zipf(1.4, len(lines)) % 200) + (lines.shop == "s"))
    lines = lines[["customer", "number", "product"]].drop_duplicates()
    lines["units"] = rng.integers(1, 6, len(lines))
    lines["returned"] = rng.binomial(lines.units, 0.2)
    tables = {"shops": pd.DataFrame({"code": ["n", "s"]}), "products": products}
    return tables | {"customers": customers, "orders": orders, "lines": lines}


def declared(frames):
    keys = {"shops": "code", "products": "id", "customers": "id", "orders": ["customer", "number"]}
    references = {
        "products": {"shop": "shops"},
        "orders": {"customer": "customers", "shop": "shops"},
        "lines": {"customer,number": "orders", "product": "products"},
    }
    return {
        name: {"data": rows.reset_index(drop=True), "references": references.get(name, {})}
        | ({"key": keys[name]} if name in keys else {})
        for name, rows in frames.items()
    }


def drawn(tables):
    population = read_afresh(job_of(None, tables=tables, people="members")).population
    pool = pool_for(population)
    key = assign(paired(population, pool), np.random.default_rng(0).permutation)
    return released_people(population, pool, key).rows


def filled(place, frames):
    def inserted(name, rows):
        values = ", ".join(
            str(tuple(row)).replace(",)", ")") for row in rows.astype(str).to_numpy().tolist()
        )
        return f"INSERT INTO {name} VALUES {values};"

    return place.run(SCHEMA + "".join(itertools.starmap(inserted, frames.items())))


@pytest.fixture(scope="module")
def release():
    frames = shop(1_200)
    return frames, attrveil.release(tables=declared(frames), **ROLES)


def test_each_engine_gets_its_own_schema_back_with_every_constraint_met(
    engine, new_place, tmp_path
):
    frames, target = shop(300), new_place(engine)
    source, keys = filled(new_place(engine), frames), tmp_path / "keys.csv"
    attrveil.release(source.address, **ROLES, out=target.address, keys=keys, ignore_verdict=True)
    assert target.tables() == source.tables()
    assert target.ask("SELECT * FROM products ORDER BY id") == source.ask(
        "SELECT * FROM products ORDER BY id"
    )
    people = target.ask("SELECT * FROM customers")
    assert [type(cell) for cell in people[0]] == [
        type(cell) for cell in source.ask("SELECT id, email, age, joined, leaves FROM customers")[0]
    ]
    assert sorted(pd.read_csv(keys).released_id) == sorted(person[0] for person in people)
    assert not {person[1] for person in people} & {*frames["customers"].email}
    with closing(target.connect()) as connection, pytest.raises(Exception, match=r"(?i)constraint"):
        connection.execute("UPDATE lines SET returned = units + 1")


def test_a_database_file_has_the_digest_that_sha256sum_prints(release, tmp_path):
    (written,) = release[1].write(tmp_path / "out.sqlite").files
    assert written.sha256 == hashlib.sha256((tmp_path / "out.sqlite").read_bytes()).hexdigest()
    (written,) = release[1].write(tmp_path / "folder").files
    assert written.is_of_tables


def test_the_page_names_each_written_column_under_its_table(release):
    absent, *tables = contents(release[1].to_dict())
    tables = tables[: len(release[1].tables)]
    assert "sex" in absent and "sex" not in "".join(tables)
    for outline, sentence in zip(release[1].tables, tables, strict=True):
        assert all(name in sentence for name in release[1].released[outline.name])


def test_the_summary_of_a_yes_fits_one_screen(release):
    assert_a_yes_fits_one_screen(release[1])


def test_every_key_is_new_and_no_row_is_an_orphan(release):
    frames, result = release
    customers, orders, lines = (result.released[name] for name in ("customers", "orders", "lines"))
    assert "sex" not in customers and not customers.id.isin(frames["customers"].id).any()
    assert orders.customer.isin(customers.id).all()
    assert not orders.duplicated(["customer", "number"]).any()
    assert len(lines.merge(orders, validate="many_to_one")) == len(lines)
    assert result.keys.id.tolist() == frames["customers"].id.tolist()
    assert [table.released_rows for table in result.tables[:3]] == [
        *map(len, (customers, orders, lines))
    ]


def test_rows_keep_their_order_in_time_and_their_relation_to_their_parents(release):
    frames, result = release
    rows = result.released
    orders = rows["orders"].merge(rows["customers"], left_on="customer", right_on="id")
    assert (orders.number == orders.groupby("customer").cumcount() + 1).all()
    assert (orders.placed > orders.joined).all()
    assert (orders.groupby("customer").placed.diff().dropna().dt.days > 0).all()
    lines = rows["lines"].merge(rows["orders"])
    assert (lines.shop.to_numpy() == frames["products"].shop[lines["product"]].to_numpy()).all()
    keys = [rule for rule in result.scope.rules if rule.text.endswith("lines.product twice")]
    assert [rule.broken_rows for rule in keys] == [0]
    assert not rows["lines"].duplicated(["customer", "number", "product"]).any()
    for name in ("orders", "lines"):
        assert len(rows[name]) == pytest.approx(len(frames[name]), rel=0.08)


def test_two_rare_references_never_become_a_repeat_that_the_real_rows_lack():
    frames = shop(300)
    rng, orders = np.random.default_rng(0), frames["orders"][["customer", "number"]]
    baskets = [rng.choice(8, 2, replace=False) for _ in orders.index]
    for large in range(0, 300, 10):  # these hold only products that few people buy
        baskets[large] = 8 + rng.choice(90, 8, replace=False)
    lines = orders.assign(product=baskets, units=1, returned=0).explode("product")
    frames["lines"], frames["products"] = lines.astype(int), frames["products"][:98]
    result = attrveil.release(tables=declared(frames), **ROLES, ignore_verdict=True)
    assert not result.released["lines"].duplicated(["customer", "number", "product"]).any()


def test_neither_a_person_s_rows_nor_their_number_tell_the_secret_but_they_tell_the_label(release):
    frames, result = release
    truth = frames["customers"]

    def correlations(orders, ids):
        by_person = orders.assign(north=orders.shop == "n").groupby("customer").north
        seen = by_person.agg(["size", "sum"]).reindex(ids).fillna(0).astype(float)
        return [
            [np.corrcoef(seen[name], label)[0, 1] for name in seen]
            for label in (truth.sex == "F", truth.leaves)
        ]

    assert min(correlations(frames["orders"], truth.id)[0]) > 0.45
    secret, label = correlations(result.released["orders"], result.keys.released_id.tolist())
    assert np.abs(secret).max() < 0.1 and label[0] < -0.35
    assert result.holds and not result.scope.sizes_differ


def test_over_all_keys_each_synthetic_person_and_their_children_have_each_label_equally_often():
    frames = shop(120)
    population = population_of(None, tables=declared(frames), **ROLES)
    pool = pool_for(population)
    rows, behind = paired(population, pool), Counter()
    few = np.concatenate(
        [np.flatnonzero(population.permuted == k)[:n] for k, n in ((0, 2), (1, 2))]
    )
    for order in itertools.permutations(few):  # every way of dealing these four people's labels
        shuffle = np.arange(len(population))
        shuffle[few] = order
        key = assign(rows, lambda n, shuffle=shuffle: shuffle)
        released = released_people(population, pool, key)
        counts = released.rows["orders"].customer.value_counts()
        sent = counts.reindex(released.keys.released_id.tolist()).fillna(0).to_numpy()
        drawn = np.bincount(pool.children[0].person, minlength=len(population))
        assert (sent == drawn[key.match_of_row]).all()
        behind.update(zip(key.match_of_row.tolist(), population.permuted.tolist(), strict=True))
    assert [behind[row, 1] for row in few] == [12] * 4


def test_a_copy_of_the_secret_in_a_child_table_is_noticed():
    frames = shop(300)
    titles = np.where(frames["customers"].sex == "F", "Ms", "Mr")
    frames["orders"]["title"] = titles[frames["orders"].customer]
    result = attrveil.release(tables=declared(frames), **ROLES, dry_run=True)
    assert any("orders.title" in name for name in result.scope.copies)


def test_an_empty_table_a_bare_link_and_free_text_are_released_as_such(tmp_path):
    frames = shop(200)
    people = frames["customers"][["id", "sex"]]
    notes = [f"called about item {k} and was told to wait" for k in range(len(frames["orders"]))]
    tables = {
        "customers": {"data": people, "key": "id"},
        "calls": {
            "data": frames["orders"][["customer"]].assign(note=notes),
            "references": {"customer": "customers"},
        },
        "refunds": {
            "data": frames["lines"][["customer", "units"]][:0],
            "references": {"customer": "customers"},
        },
    }
    result = attrveil.release(
        tables=tables, people="customers", hide="sex", out=tmp_path / "out", ignore_verdict=True
    )
    assert {*result.released["calls"].note} == {"(withheld)"} and result.released["refunds"].empty
    assert len(pd.read_parquet(tmp_path / "out/calls.parquet")) == pytest.approx(
        len(notes), rel=0.2
    )
    assert "item 7 " not in result.to_html() + json.dumps(result.to_dict())


def test_after_a_no_no_table_and_no_keys_appear(new_place, tmp_path):
    frames, target = shop(300), new_place("sqlite")
    frames["customers"]["leaves"] = (
        frames["customers"].leaves.astype("Int64").mask(frames["customers"].sex == "F")
    )
    result = attrveil.release(
        tables=declared(frames), **ROLES, out=target.address, keys=tmp_path / "keys.csv"
    )
    assert "blank_labels_reveal_secret" in result.decision.codes
    assert not list(tmp_path.iterdir())


def reviews():
    table = payroll(700).assign(person=[f"E{i}" for i in range(700)])
    rng = np.random.default_rng(0)
    table = table.loc[table.index.repeat(1 + rng.binomial(4, np.where(table.sex == "F", 0.7, 0.3)))]
    return table.assign(rating=rng.integers(1, 6, len(table))).reset_index(drop=True)


def test_new_row_counts_are_the_way_forward_when_the_number_of_rows_reveals_the_secret(tmp_path):
    table, options = reviews(), {"hide": "sex", "keep": "outcome", "group": "person"}
    result = attrveil.release(table, **options, new_row_counts=True, out=tmp_path / "rows.sqlite")
    rows, people = result.released, table.groupby("person").sex.first()
    assert list(rows) == [name for name in table if name != "sex"]
    assert (rows.groupby("person")[["age", "outcome"]].nunique() == 1).all(axis=None)
    sizes = rows.person.value_counts()[result.keys.released_person]
    assert abs(np.corrcoef(sizes, people[result.keys.person] == "F")[0, 1]) < 0.13
    assert sizes.mean() == pytest.approx(len(table) / 700, rel=0.05)


def test_new_row_counts_refuse_a_label_that_belongs_to_rows():
    with pytest.raises(InputError, match="rating"):
        attrveil.release(reviews(), hide="sex", keep="rating", group="person", new_row_counts=True)


def test_a_database_in_blocks_keeps_its_constraints_and_joins_back(new_place, repeatable_keys):
    repeatable_keys.restart(2)  # with the usual pool, a search raises an alarm
    frames, target = shop(1_700), new_place("sqlite")
    source = filled(new_place("sqlite"), frames)
    result = attrveil.release(source.address, **ROLES, out=target.address, block_size=400)
    assert result.holds and result.blocks.count == 5
    assert target.ask("SELECT count(*) FROM customers") == [(1_700,)]
    real, made = frames["customers"], result.released
    sizes = made["orders"].customer.value_counts().reindex(result.keys.released_id, fill_value=0)
    own = made["customers"].set_index("id").loc[result.keys.released_id]
    assert np.mean(own.leaves.to_numpy() == real.leaves) > 0.85
    assert np.corrcoef(own.age.astype(float), real.age)[0, 1] > 0.2  # 400 alone give 0.4
    assert len(made["lines"]) == pytest.approx(len(frames["lines"]), rel=0.15)
    assert abs(np.corrcoef(sizes.astype(float), real.sex == "F")[0, 1]) < 0.08
    placed = made["orders"].merge(made["customers"], left_on="customer", right_on="id")
    assert (placed.placed > placed.joined).all()


def test_a_table_that_too_few_sampled_people_have_rows_in_is_a_lost_event():
    tables = {
        "people": {"data": payroll(6_000).rename_axis("id").reset_index(), "key": "id"},
        "deaths": {"data": pd.DataFrame({"id": range(25)}), "references": {"id": "people"}},
    }
    sample, large = read_afresh(job_of(None, tables=tables, people="people", block_size=500))
    assert [(flaw.columns, flaw.real) for flaw in lost_events(large, sample)] == [
        (("number of deaths",), 25)
    ]


def lending(n=1_000):
    """A loan is due 21 days later for each term, and only a late one has a fine."""
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"id": range(n), "sex": rng.choice(["F", "M"], n)})
    people["age"] = rng.integers(18, 80, n)
    loans = pd.DataFrame({"person": np.repeat(range(n), rng.poisson(6, n))})
    days = pd.Series(rng.integers(365, size=len(loans))).groupby(loans.person).transform(np.sort)
    terms = rng.choice([1, 2, 3], len(loans), p=[0.7, 0.2, 0.1])
    late = np.where(rng.random(len(loans)) < 0.25, 1, -1) * rng.integers(1, 20, len(loans))
    dates = {"lent": days, "due": days + 21 * terms, "back": days + 21 * terms + late}
    for name, own in dates.items():
        loans[name] = pd.Timestamp("2024-01-01") + pd.to_timedelta(own, "D")
    loans = loans.assign(id=loans.index, terms=terms)
    fines = pd.DataFrame({"loan": loans.id, "amount": late / 4})[late > 0]
    return {
        "people": {"data": people, "key": "id"},
        "loans": {"data": loans, "key": "id", "references": {"person": "people"}},
        "fines": {"data": fines.reset_index(drop=True), "references": {"loan": "loans"}},
    }


@pytest.fixture(scope="module")
def lent():
    tables = lending()
    result = attrveil.release(
        tables=tables, people="people", hide="sex", rule="fines.amount > 0", ignore_verdict=True
    )
    return tables["loans"]["data"], result


def test_a_date_that_follows_a_person_s_clock_keeps_its_distance_from_it(lent):
    real, loans = lent[0], lent[1].released["loans"]
    assert loans.terms.mean() == pytest.approx(real.terms.mean(), abs=0.05)
    assert abs((pd.to_datetime(loans.lent).mean() - real.lent.mean()).days) < 7


def test_a_child_row_that_cannot_obey_a_declared_rule_is_left_out(lent):
    assert lent[1].released["fines"].amount.min() > 0
    assert not any(rule.broken_rows for rule in lent[1].scope.rules if rule.declared)


def test_an_end_date_follows_its_start_although_both_rise_from_row_to_row():
    tables, rng = lending(400), np.random.default_rng(1)
    stays = tables["loans"]["data"][["id", "person"]]
    days = pd.Series(rng.integers(10, 200, len(stays))).groupby(stays.person).cumsum()
    for name, own in {"left": days + 1 + rng.poisson(1.2, len(stays)), "came": days}.items():
        stays = stays.assign(**{name: pd.Timestamp("2020-01-01") + pd.to_timedelta(own, "D")})
    tables = {"people": tables["people"], "loans": tables["loans"] | {"data": stays}}
    rows = attrveil.release(tables=tables, people="people", hide="sex").released["loans"]
    nights = (pd.to_datetime(rows.left) - pd.to_datetime(rows.came)).dt.days
    assert nights.mean() == pytest.approx(2.2, abs=0.15) and nights.between(1, 9).all()


def test_a_column_that_its_rows_repeat_keeps_its_ties_to_the_parent_s_other_columns():
    rng, n = np.random.default_rng(0), 900
    members = pd.DataFrame({"id": range(n), "sex": rng.choice(["F", "M"], n)})
    members["age"] = (18 + rng.gamma(2, 9, n)).round(1)
    is_student = (members.age < 25) & (rng.random(n) < 0.7)
    members["plan"] = np.where(is_student, "student", rng.choice(["basic", "plus", "top"], n))
    bills = pd.DataFrame({"member": np.repeat(members.id, 5)})
    bills["plan"] = members.plan[bills.member].to_numpy()
    bills["fee"] = bills.plan.map({"student": 9, "basic": 20, "plus": 30, "top": 50})
    bills["how"] = rng.choice(["card", "debit", "cash", "voucher"], len(bills))
    tables = {
        "members": {"data": members, "key": "id"},
        "bills": {"data": bills.reset_index(drop=True), "references": {"member": "members"}},
    }
    assert drawn(tables)["members"].query("plan == 'student'").age.max() < 27


def test_renewals_stop_at_the_end_of_the_data():
    rng, end = np.random.default_rng(0), pd.Timestamp("2025-12-31")
    members = pd.DataFrame({"id": range(600), "sex": rng.choice(["F", "M"], 600)})
    members["age"] = rng.integers(18, 80, 600)
    terms = [
        (member, starts, months)
        for member, months in enumerate(rng.choice([3, 12], 600).tolist())
        for first in [end - pd.Timedelta(days=rng.integers(1_500))]
        for turn in range(rng.integers(1, 6))
        if (starts := first.replace(day=min(first.day, 28)) + pd.DateOffset(months=months * turn))
        <= end
    ]
    terms = pd.DataFrame(terms, columns=["member", "starts", "months"])
    tables = {
        "members": {"data": members, "key": "id"},
        "terms": {"data": terms, "references": {"member": "members"}},
    }
    rows = drawn(tables)["terms"]
    assert rows.starts.max() <= end
    assert len(rows) == pytest.approx(len(terms), rel=0.08)


def test_an_amount_keeps_each_plan_s_price_although_its_quantity_varies_far_more():
    rng, n, prices = np.random.default_rng(0), 800, {"night": 0.25, "flat": 0.3, "green": 0.36}
    members = pd.DataFrame({"id": range(n), "sex": rng.choice(["F", "M"], n)})
    members["plan"] = rng.choice(list(prices), n)
    bills = pd.DataFrame({"member": np.repeat(members.id, 4).to_numpy()})
    bills["units"] = rng.lognormal(6, 0.9, len(bills)).round()
    price = members.plan[bills.member].map(prices).to_numpy() * rng.normal(1, 0.02, len(bills))
    bills["amount"] = (bills.units * price).round(2)
    tables = {
        "members": {"data": members, "key": "id"},
        "bills": {"data": bills, "references": {"member": "members"}},
    }
    rows = drawn(tables)
    rows = rows["bills"].merge(rows["members"], left_on="member", right_on="id")
    errors = (rows.amount / rows.units / rows.plan.map(prices)).astype(float) - 1
    assert np.mean(errors.abs() < 0.1) > 0.95


@pytest.mark.parametrize(
    ("rule", "cause"),
    [("lines.units <= age", "several tables"), ("lines.unit > 0", "lines.units")],
)
def test_a_wrong_rule_is_refused_with_its_own_cause(rule, cause):
    with pytest.raises(InputError, match=cause):
        read_afresh(job_of(None, tables=declared(shop(200)), rule=rule, **ROLES))


def test_a_person_s_last_moment_two_tables_down_is_computed_from_the_drawn_rows():
    rng, n = np.random.default_rng(0), 500
    members = pd.DataFrame({"id": range(n), "sex": rng.choice(["F", "M"], n)})
    courses = pd.DataFrame({"member": np.repeat(members.id, rng.integers(1, 4, n)).to_numpy()})
    courses["id"] = courses.index
    courses["began"] = pd.Timestamp("2025-01-01") + pd.to_timedelta(
        rng.integers(200, size=len(courses)), "D"
    )
    quizzes = pd.DataFrame({"course": np.repeat(courses.id, rng.poisson(1.5, len(courses)))})
    waits = pd.to_timedelta(rng.integers(3_600, 5_000_000, len(quizzes)), "s")
    quizzes = quizzes.assign(taken=courses.began[quizzes.course] + waits).reset_index(drop=True)

    def last_quiz(people, courses, quizzes):
        rows = quizzes.merge(courses, left_on="course", right_on="id")
        return people.id.map(pd.to_datetime(rows.taken).groupby(rows.member).max())

    members["last"] = last_quiz(members, courses, quizzes)
    rows = drawn(
        {
            "members": {"data": members, "key": "id"},
            "courses": {"data": courses, "key": "id", "references": {"member": "members"}},
            "quizzes": {"data": quizzes, "references": {"course": "courses"}},
        }
    )
    expected = last_quiz(rows["members"], rows["courses"], rows["quizzes"])
    own = pd.to_datetime(rows["members"]["last"])
    assert own.isna().any() and ((own == expected) | (own.isna() & expected.isna())).all()
    assert rows["quizzes"].taken.duplicated().mean() < 0.01


def charity(answers):
    """A gift goes to a campaign of one of the donor's appeals, if it `answers` one."""
    rng, n = np.random.default_rng(0), 400
    donors = pd.DataFrame({"id": range(n), "sex": rng.choice(["F", "M"], n)})
    appeals, gifts = (pd.DataFrame({"member": np.repeat(range(n), 3)}) for _ in range(2))
    appeals["campaign"] = rng.integers(20, size=len(appeals))
    gifts["campaign"] = appeals.campaign if answers else rng.integers(20, size=len(gifts))
    first = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(500, size=n), "D")
    for rows in (appeals, gifts):
        rows["day"] = first[rows.member] + pd.to_timedelta(rng.integers(90, size=len(rows)), "D")
    donors["joined"] = gifts.groupby("member").day.min()
    appeals["day"] = appeals.day.clip(lower=donors.joined[appeals.member].to_numpy())
    references = {"member": "members", "campaign": "campaigns"}
    tables = {
        "members": {"data": donors, "key": "id"},
        "campaigns": {"data": pd.DataFrame({"id": range(20)}), "key": "id"},
        "appeals": {"data": appeals, "references": references},
        "gifts": {"data": gifts, "references": references},
    }
    return read_afresh(job_of(None, tables=tables, people="members", public="campaigns")).population


@pytest.mark.parametrize("answers", [True, False])
def test_a_lost_tie_between_two_tables_of_one_person_is_a_flaw(answers):
    population = charity(answers)
    pool = pool_for(population)
    flaws = list(sibling_flaws(population.linking, pool.children, ()))
    assert [flaw.real for flaw in flaws] == [1.0] * answers
    assert not list(sibling_flaws(population.linking, pool.children, ["gifts.campaign"]))


@pytest.mark.parametrize("age", ["age", "customers.age", "`Customers.age`"])
def test_a_column_of_the_people_may_be_named_with_its_table(age):
    options = {"rule": f"{age} >= 18", "approximate": age.strip("`")}
    job = job_of(None, tables=declared(shop(200)), **ROLES, **options)
    population = read_afresh(job).population
    assert [population.pooled[j] for j in population.rules[0].inputs] == ["age"]
    assert approximate_columns(job, population) == ["age"]
