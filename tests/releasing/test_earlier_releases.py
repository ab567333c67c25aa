"""The same people are noticed after their rows have changed, and other people are not."""

import stat

import numpy as np
import pytest
from release_steps import (
    payroll,
    population_of,
)

import attrveil
from attrveil.releasing.ledger.earlier_releases import Fingerprint


def fingerprint(table, **options):
    return Fingerprint(population_of(table, repeats="people", **options))


def staff(seed, with_ids):
    table = payroll(1_000, seed)
    return table.assign(staff_id=np.arange(1, 1_001)) if with_ids else table


CHANGES = {
    "reordered": lambda table: table.sample(frac=1, random_state=0),
    "everyone is older": lambda table: table.assign(age=table.age + 1),
    "older and better paid": lambda table: table.assign(age=table.age + 1, salary=table.salary + 9),
    "a tenth of them": lambda table: table[:100],
    "a column is gone": lambda table: table.drop(columns="site"),
    "in capitals": lambda table: table.assign(dept=table.dept.str.upper()).rename(
        columns=str.upper
    ),
}


@pytest.mark.parametrize("with_ids", [False, True])
@pytest.mark.parametrize("change", CHANGES)
def test_the_same_people_are_noticed(change, with_ids):
    fingerprint(staff(0, with_ids)).remember(None, [])
    assert len(fingerprint(CHANGES[change](staff(0, with_ids))).earlier(None)) == 1


@pytest.mark.parametrize("name", ["staff_id", "employee_id"])
def test_they_are_noticed_by_a_carried_id_of_any_name_when_most_columns_change(name):
    table = staff(0, True)
    fingerprint(table, carry="staff_id").remember(None, [])
    later = staff(1, True).assign(site=table.site).rename(columns={"staff_id": name})
    assert fingerprint(later, carry=name).earlier(None)


def test_they_are_noticed_when_another_column_is_hidden():
    fingerprint(staff(0, False)).remember(None, [])
    assert fingerprint(staff(0, False), hide="site").earlier(None)


@pytest.mark.parametrize("with_ids", [False, True])
def test_other_people_are_not_even_if_they_are_numbered_alike(with_ids):
    fingerprint(staff(0, with_ids)).remember(None, [])
    assert not any(fingerprint(staff(seed, with_ids)).earlier(None) for seed in range(1, 6))


def test_other_people_of_a_census_are_not_although_many_rows_recur():
    census = attrveil.adult().drop(columns="split").sample(frac=1, random_state=0)
    fingerprint(census[:3_000]).remember(None, [])
    assert not fingerprint(census[3_000:6_000]).earlier(None)
    assert not fingerprint(census[6_000:30_000]).earlier(None)
    assert fingerprint(census[2_000:5_000]).earlier(None)


def test_a_ledger_s_own_records_do_not_count_and_a_record_is_private():
    path = fingerprint(staff(0, True)).remember("this ledger", [])
    assert not fingerprint(staff(0, True)).earlier("this ledger")
    assert fingerprint(staff(0, True)).earlier("another ledger")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    for unreadable in (path.read_text().replace('"format": 1', '"format": 2'), "{"):
        path.write_text(unreadable)
        with pytest.raises(attrveil.InputError, match="damaged or from a later"):
            fingerprint(staff(0, True)).earlier(None)
